//! The classic table.

use std::io::{self, Write};

use mpitask_analysis::{State, Task};
use mpitask_protocol::snapshot::Activity;

use crate::cells::Cells;
use crate::columns::{self, Row};
use crate::task::{CLASSIC_TITLES, state_label};

const LONG: [(&str, usize); 4] = [("HOST", 0), ("PID", 0), ("TIME", 6), ("SOURCE", 0)];

pub fn print(tasks: &[Task], cells: &Cells, out: &mut impl Write) -> io::Result<()> {
    let mut titles = vec![(cells.task_title(), 20)];
    titles.extend(CLASSIC_TITLES);
    let has_marks = tasks.iter().any(Task::is_recovered);
    titles.extend(has_marks.then_some(("", 0)));
    titles.extend(LONG.iter().filter(|_| cells.long));
    let rows = tasks.chunk_by(|a, b| a.at.gps() == b.at.gps()).flat_map(|threads| {
        (1..).zip(threads).map(|(number, task)| row(task, number == threads.len(), has_marks, cells))
    });
    columns::print(&titles, rows, out)
}

fn row(task: &Task, is_last: bool, has_marks: bool, cells: &Cells) -> Row {
    let subject = task.subject().filter(|_| matches!(task.state(), State::Blocked | State::Polling));
    let mut row = Row::from(vec![cells.task(task), state_label(task).to_owned()]);
    row.cells.extend(subject.map(|call| cells.arguments(task, call)).unwrap_or_default());
    row.cells.extend(has_marks.then(|| if task.is_recovered() { "(recovered)" } else { "" }.to_owned()));
    if cells.long {
        row.cells.extend(cells.whereabouts(task));
        row.details = details(task, is_last, cells);
    }
    row
}

/// `is_last` says that this is its process's last row.
fn details(task: &Task, is_last: bool, cells: &Cells) -> Vec<String> {
    let mut lines = Vec::new();
    if let (Some(thread), Some(call)) = (task.thread, task.call()) {
        if task.books().threads.len() > 1 {
            lines.push(format!("thread {}", thread.tid));
        }
        let is_polling = matches!(*thread.activity, Activity::Polling { .. });
        if !is_polling && (task.state() != State::Blocked || call.second.is_some()) {
            lines.push(format!("in {}", cells.sentence(task, call)));
        }
        lines.extend(cells.awaited(task).into_iter().map(|line| line.text));
    }
    if is_last {
        lines.extend(cells.holdings(task).into_iter().map(|line| line.text));
    }
    lines
}
