//! The classic table.

use std::io::{self, Write};

use mpitask_analysis::{State, Task};
use mpitask_protocol::snapshot::Activity;

use super::cells::{self, Cells, blank_if_none};
use super::columns::{self, Row};

const CLASSIC: [(&str, usize); 6] =
    [("FUNCTION", 13), ("PEER|ROOT", 10), ("TAG", 6), ("COMM", 6), ("COUNT", 7), ("DATATYPE", 0)];
const LONG: [(&str, usize); 4] = [("HOST", 0), ("PID", 0), ("TIME", 6), ("SOURCE", 0)];
/// How many lines of one kind `-l` puts under a row.
const MOST_DETAILS: usize = 32;

pub fn print(tasks: &[Task], cells: &mut Cells, out: &mut impl Write) -> io::Result<()> {
    let mut titles = vec![(cells.task_title(), 20)];
    titles.extend(CLASSIC);
    titles.extend(LONG.iter().filter(|_| cells.layout.long));
    let mut rows = Vec::new();
    for threads in tasks.chunk_by(|a, b| a.at.gps == b.at.gps) {
        rows.extend((1..).zip(threads).map(|(number, task)| row(task, number == threads.len(), cells)));
    }
    columns::print(&titles, &rows, out)
}

fn row(task: &Task, is_last: bool, cells: &mut Cells) -> Row {
    let function = match task.state() {
        State::Blocked => task.call().map_or("?", |call| call.function.short_name()),
        State::Polling => "<polling>",
        State::Running => "<running>",
        State::Stopped => "<stopped>",
        State::Exited => "<exited>",
        State::Unmonitored => "<unmonitored>",
    };
    let subject = task.subject().filter(|_| matches!(task.state(), State::Blocked | State::Polling));
    let arguments = subject.map(|call| {
        let transfer = &call.transfer;
        [
            blank_if_none(cells.peer(task, call, transfer)),
            blank_if_none(transfer.tag.map(cells::tag)),
            blank_if_none(cells::comm(task, call)),
            blank_if_none(transfer.count),
            blank_if_none(transfer.datatype.map(|datatype| task.job.short_type_label(task.books(), datatype))),
        ]
    });
    let mut row = Row::from(vec![cells.task(task), function.to_owned()]);
    row.cells.extend(arguments.unwrap_or_default());
    if cells.layout.long {
        row.cells.extend(cells.whereabouts(task));
        row.details = details(task, is_last, cells);
    }
    row
}

/// What the columns have no room for. `is_last` says that this is its process's last row.
fn details(task: &Task, is_last: bool, cells: &mut Cells) -> Vec<String> {
    let mut lines = Vec::new();
    if let (Some(thread), Some(call)) = (task.thread, task.call()) {
        if task.books().threads.len() > 1 {
            lines.push(format!("thread {}", thread.tid));
        }
        let is_polling = matches!(thread.activity, Activity::Polling { .. });
        if !is_polling && (task.state() != State::Blocked || call.second.is_some()) {
            lines.push(format!("in {}", cells.sentence(task, call)));
        }
        let verb = if is_polling { "polls" } else { "waits" };
        lines.extend(at_most(task.still_awaited(), |call| format!("{verb} for {}", cells.sentence(task, call))));
        if matches!(thread.activity, Activity::Polling { more: true, .. }) {
            lines.push("polls for more than these".to_owned());
        }
    }
    if is_last {
        lines.extend(at_most(task.other_requests(), |(request, is_matched)| cells.held(task, request, is_matched)));
        lines.extend(at_most(task.books().epochs.iter().collect(), |epoch| cells.epoch(task, epoch)));
        lines.extend(at_most(task.books().unflushed.iter().collect(), |unflushed| cells.unflushed(task, unflushed)));
    }
    lines
}

fn at_most<T>(items: Vec<T>, line: impl FnMut(T) -> String) -> Vec<String> {
    let more = items.len().checked_sub(MOST_DETAILS).filter(|more| *more > 0);
    items
        .into_iter()
        .take(MOST_DETAILS)
        .map(line)
        .chain(more.map(|more| format!("and {more} more; --json lists them")))
        .collect()
}
