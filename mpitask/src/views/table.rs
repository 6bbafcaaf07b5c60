//! The classic table.

use std::io::{self, Write};

use mpitask_analysis::text::join;
use mpitask_analysis::{State, Task};
use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::snapshot::{Activity, Call, Transfer};

use super::cells::{self, Cells, blank_if_none};
use super::columns::{self, Row};

const CLASSIC: [(&str, usize); 6] =
    [("FUNCTION", 13), ("PEER|ROOT", 10), ("TAG", 6), ("COMM", 6), ("COUNT", 7), ("DATATYPE", 0)];
const LONG: [(&str, usize); 4] = [("HOST", 0), ("PID", 0), ("TIME", 6), ("SOURCE", 0)];
/// How many of a call's requests `-l` lists.
const MOST_DETAILS: usize = 64;

pub fn print(tasks: &[Task], cells: &mut Cells, out: &mut impl Write) -> io::Result<()> {
    let mut titles = vec![(cells.task_title(), 20)];
    titles.extend(CLASSIC);
    titles.extend(LONG.iter().filter(|_| cells.layout.long));
    let rows: Vec<Row> = tasks.iter().map(|task| row(task, cells)).collect();
    columns::print(&titles, &rows, out)
}

fn row(task: &Task, cells: &mut Cells) -> Row {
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
        row.details = details(task, cells);
    }
    row
}

/// What the columns have no room for.
fn details(task: &Task, cells: &mut Cells) -> Vec<String> {
    let (Some(thread), Some(call)) = (task.thread, task.call()) else { return Vec::new() };
    let mut lines = Vec::new();
    if task.books().threads.len() > 1 {
        lines.push(format!("thread {}", thread.tid));
    }
    let is_polling = matches!(thread.activity, Activity::Polling { .. });
    if let (Activity::Inside(_), State::Stopped | State::Exited) = (&thread.activity, task.state()) {
        lines.push(format!("in {}", sentence(task, call, cells)));
    } else if !is_polling && call.second.is_some() {
        lines.push(sentence(task, call, cells));
    }
    let awaited: Vec<&Call> =
        if is_polling { task.awaited().collect() } else { task.requests().map(|it| &it.call).collect() };
    for call in awaited.iter().take(MOST_DETAILS) {
        let source = cells.symbols.source(task.books(), call.site);
        lines.push(format!(
            "{} for {}  {source}",
            if is_polling { "polls" } else { "waits" },
            sentence(task, call, cells)
        ));
    }
    if awaited.len() > MOST_DETAILS {
        lines.push(format!("and {} more; --json lists them", awaited.len() - MOST_DETAILS));
    } else if matches!(thread.activity, Activity::Polling { more: true, .. }) {
        lines.push("and more".to_owned());
    }
    lines
}

/// A call with all its arguments, such as `Irecv from 1/1 tag 7, 4 x INT, on WORLD`.
pub fn sentence(task: &Task, call: &Call, cells: &Cells) -> String {
    let spec = call.function.spec();
    let half = |direction: &str, transfer: &Transfer| {
        let peer = cells.peer(task, call, transfer).map(|peer| format!("{direction} {peer}"));
        let envelope = join(peer.into_iter().chain(transfer.tag.map(|tag| format!("tag {}", cells::tag(tag)))), " ");
        let datatype = transfer.datatype.map(|datatype| task.job.short_type_label(task.books(), datatype));
        let data = join(transfer.count.map(|count| count.to_string()).into_iter().chain(datatype), " x ");
        join([envelope, data].iter().filter(|part| !part.is_empty()), ", ")
    };
    let arguments = match (spec.kind, &call.second) {
        (Kind::Sendrecv, Some(send)) => format!("{} and {}", half("to", send), half("from", &call.transfer)),
        (Kind::Rma, Some(target)) => format!("{} as {}", half("at", &call.transfer), half("", target)),
        (_, Some(leader)) => half("with leader", leader),
        (Kind::Send | Kind::PartitionedSend, _) => half("to", &call.transfer),
        (Kind::Recv | Kind::Probe | Kind::Mrecv | Kind::PartitionedRecv, _) => half("from", &call.transfer),
        _ => half(if spec.has(Role::Root) { "root" } else { "at" }, &call.transfer),
    };
    let comm = cells::comm(task, call).map(|comm| format!("on {comm}"));
    let rest = join(Some(arguments).filter(|arguments| !arguments.is_empty()).into_iter().chain(comm), ", ");
    format!("{} {rest}", call.function.short_name()).trim_end().to_owned()
}
