//! The pieces of text that the classic views share.

use mpitask_analysis::sources::Sources;
use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, Located, Party, State, Task};
use mpitask_protocol::calls::Role;
use mpitask_protocol::ids::{Tag, WorldRank};
use mpitask_protocol::snapshot::{Call, Origin, Transfer};

use crate::labels::{JobLabels, SourceLabels};
use crate::line::Line;
use crate::text::duration;

#[derive(Clone, Copy)]
pub struct Cells<'s> {
    /// Processes are named by node and index.
    pub gps: bool,
    pub long: bool,
    pub sources: &'s dyn Sources,
}

/// How many of a communicator's latest collectives `-c` lists.
pub const RECENT_COLLECTIVES: usize = 8;

pub fn blank_if_none(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn tag(tag: Tag) -> String {
    match tag {
        Tag::Value(value) => value.to_string(),
        Tag::Any => "ANY".to_owned(),
    }
}

/// A question mark for an argument that `call` has in one of `roles`, and that could not be recovered.
pub fn unrecovered(at: Located, call: &Call, roles: &[Role]) -> Option<String> {
    (at.process.is_unmonitored() && roles.iter().any(|role| call.function.spec().has(*role))).then(|| "?".to_owned())
}

pub fn tag_of(task: &Task, call: &Call, transfer: &Transfer) -> Option<String> {
    transfer.tag.map(tag).or_else(|| unrecovered(task.at, call, &[Role::Tag]))
}

pub fn count_of(task: &Task, call: &Call, transfer: &Transfer) -> Option<String> {
    transfer.count.map(|count| count.to_string()).or_else(|| unrecovered(task.at, call, &[Role::Count]))
}

/// The communicator of `call`, with a star in a collective.
pub fn comm(task: &Task, call: &Call) -> Option<String> {
    let star = if task.is_collective(call) { "*" } else { "" };
    call.comm.map(|_| task.job.comm_label(task.communicator(call)) + star)
}

impl<'s> Cells<'s> {
    pub fn new(sources: &'s dyn Sources) -> Self {
        Self { gps: false, long: false, sources }
    }

    pub fn task_title(&self) -> &'static str {
        if self.gps { "TASK (GPS/L)" } else { "TASK (G/L)" }
    }

    /// A world rank, or its GPS. One whose GPS is not known keeps its rank, as a selector would name it.
    pub fn global(&self, job: &Job, rank: Option<WorldRank>) -> String {
        match rank {
            None => "?".to_owned(),
            Some(rank) if self.gps => job.gps(rank).map_or_else(|| format!("r{rank}"), |gps| gps.to_string()),
            Some(rank) => rank.to_string(),
        }
    }

    pub fn task(&self, task: &Task) -> String {
        let global = if self.gps { task.at.gps().to_string() } else { self.global(task.job, task.rank()) };
        let local = task.local_rank().filter(|_| matches!(task.state(), State::Blocked | State::Polling));
        let name = printable(&task.at.process.identity.name);
        format!("{global}{} {name}", blank_if_none(local.map(|local| format!("/{local}"))))
    }

    pub fn peer(&self, task: &Task, call: &Call, transfer: &Transfer) -> Option<String> {
        let known = transfer.peer.map(|peer| self.party(task, task.party(call, peer)));
        known.or_else(|| unrecovered(task.at, call, &[Role::Peer, Role::Root]))
    }

    pub fn party(&self, task: &Task, party: Party) -> String {
        match party {
            Party::Rank { world, local } => format!("{}/{local}", self.global(task.job, world)),
            Party::Any => "ANY".to_owned(),
            Party::Null => "NULL".to_owned(),
            Party::Invalid(number) => format!("?/{number}"),
        }
    }

    /// Host, pid, time in the call and source line.
    pub fn whereabouts(&self, task: &Task) -> [String; 4] {
        [
            printable(task.at.host()),
            task.at.process.pid.to_string(),
            blank_if_none(task.seconds().map(duration)),
            blank_if_none(task.call().map(|call| self.sources.location(task.books(), call.site))),
        ]
    }

    pub(crate) fn origin<'a>(&self, task: &Task<'a>, Origin { function, site }: Origin) -> Line<'a> {
        let place = self.sources.location(task.books(), site);
        Line::about(format!("ORIGIN:\t\t{} at {place}", function.name()), task.at, site)
    }
}
