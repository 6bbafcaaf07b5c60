//! A task's row of the classic table, and what the columns have no room for.

use mpitask_analysis::{State, Task};
use mpitask_protocol::snapshot::{Activity, Call, PastCall};

use crate::cells::{self, Cells, blank_if_none};
use crate::labels::JobLabels;
use crate::line::Line;

/// The columns after the task's, with LAM's widths.
pub const CLASSIC_TITLES: [(&str, usize); 6] =
    [("FUNCTION", 13), ("PEER|ROOT", 10), ("TAG", 6), ("COMM", 6), ("COUNT", 7), ("DATATYPE", 0)];
/// How many lines of one kind are listed for a task.
const MOST_DETAILS: usize = 32;

/// What the FUNCTION column shows.
pub fn state_label(task: &Task) -> &'static str {
    match task.state() {
        State::Blocked => task.call().map_or("?", |call| call.function.short_name()),
        State::Polling => "<polling>",
        State::Running => "<running>",
        State::Stopped => "<stopped>",
        State::Exited => "<exited>",
        State::Unmonitored => "<unmonitored>",
    }
}

impl Cells<'_> {
    /// Peer or root, tag, communicator, count and datatype.
    pub fn arguments(&self, task: &Task, call: &Call) -> [String; 5] {
        let transfer = &call.transfer;
        [
            blank_if_none(self.peer(task, call, transfer)),
            blank_if_none(cells::tag_of(task, call, transfer)),
            blank_if_none(cells::comm(task, call)),
            blank_if_none(cells::count_of(task, call, transfer)),
            blank_if_none(transfer.datatype.map(|datatype| task.job.short_type_label(task.books(), datatype))),
        ]
    }

    /// The probes and requests that the task's thread waits or polls for.
    pub fn awaited<'a>(&self, task: &Task<'a>) -> Vec<Line<'a>> {
        let activity = task.thread.map(|thread| &*thread.activity);
        let verb = if matches!(activity, Some(Activity::Polling { .. })) { "polls" } else { "waits" };
        let line = |call| (format!("{verb} for {}", self.sentence(task, call)), call);
        let mut lines = at_most(task, task.still_awaited().into_iter(), line);
        if matches!(activity, Some(Activity::Polling { more: true, .. })) {
            lines.push("polls for more than these".to_owned().into());
        }
        lines
    }

    /// The process's other requests, open epochs and unflushed operations.
    pub fn holdings<'a>(&self, task: &Task<'a>) -> Vec<Line<'a>> {
        let (books, requests) = (task.books(), task.other_requests().into_iter());
        [
            at_most(task, requests, |(request, is_matched)| (self.held(task, request, is_matched), &request.call)),
            at_most(task, books.epochs.iter(), |epoch| (self.epoch(task, epoch), &epoch.call)),
            at_most(task, books.unflushed.iter(), |unflushed| (self.unflushed(task, unflushed), &unflushed.latest)),
        ]
        .concat()
    }

    pub fn past_call(&self, task: &Task, past: &PastCall) -> String {
        let remark = match past.failures {
            0 if past.inside => "  (has not returned)".to_owned(),
            0 => String::new(),
            1 => "  (failed once)".to_owned(),
            failures => format!("  (failed {failures} times)"),
        };
        self.sentence(task, &past.call) + &remark
    }
}

fn at_most<'a, T>(
    task: &Task<'a>,
    items: impl ExactSizeIterator<Item = T>,
    describe: impl FnMut(T) -> (String, &'a Call),
) -> Vec<Line<'a>> {
    let more = items.len().checked_sub(MOST_DETAILS).filter(|more| *more > 0);
    let lines = items.take(MOST_DETAILS).map(describe).map(|(text, call)| Line::of_call(text, task.at, call));
    lines.chain(more.map(|more| format!("and {more} more; --json lists them").into())).collect()
}
