//! The pieces of text that the classic views share.

use std::io::{self, Write};

use mpitask_analysis::text::{duration, printable};
use mpitask_analysis::{Job, Party, State, Task};
use mpitask_protocol::ids::{Tag, WorldRank};
use mpitask_protocol::snapshot::{Call, Origin, Transfer};

use crate::cli::Layout;
use crate::symbols::Symbols;

pub struct Cells<'s> {
    pub layout: Layout,
    pub symbols: &'s mut Symbols,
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

/// The communicator of `call`, with a star in a collective.
pub fn comm(task: &Task, call: &Call) -> Option<String> {
    let star = if task.is_collective(call) { "*" } else { "" };
    call.comm.map(|_| task.job.comm_label(task.communicator(call)) + star)
}

impl Cells<'_> {
    pub fn task_title(&self) -> &'static str {
        if self.layout.gps { "TASK (GPS/L)" } else { "TASK (G/L)" }
    }

    /// A world rank, or its GPS. One whose GPS is not known keeps its rank, as a selector would name it.
    pub fn global(&self, job: &Job, rank: Option<WorldRank>) -> String {
        match rank {
            None => "?".to_owned(),
            Some(rank) if self.layout.gps => job.gps(rank).map_or_else(|| format!("r{rank}"), |gps| gps.to_string()),
            Some(rank) => rank.to_string(),
        }
    }

    pub fn task(&self, task: &Task) -> String {
        let global = if self.layout.gps { task.at.gps.to_string() } else { self.global(task.job, task.rank()) };
        let local = task.local_rank().filter(|_| matches!(task.state(), State::Blocked | State::Polling));
        let name = printable(&task.at.process.identity.name);
        format!("{global}{} {name}", blank_if_none(local.map(|local| format!("/{local}"))))
    }

    pub fn peer(&self, task: &Task, call: &Call, transfer: &Transfer) -> Option<String> {
        Some(self.party(task, task.party(call, transfer.peer?)))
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
    pub fn whereabouts(&mut self, task: &Task) -> [String; 4] {
        [
            printable(task.at.host),
            task.at.process.pid.to_string(),
            blank_if_none(task.seconds().map(duration)),
            blank_if_none(task.call().map(|call| self.symbols.location(task.books(), call.site))),
        ]
    }

    pub fn origin(&mut self, task: &Task, origin: Origin) -> String {
        format!("ORIGIN:\t\t{} at {}", origin.function.name(), self.symbols.location(task.books(), origin.site))
    }

    /// One process's block of `-c` or `-d`.
    pub fn block(&mut self, task: &Task, lines: &[String], out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}:\t{}", self.task_title(), self.task(task))?;
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        if let Some(call) = task.call().filter(|_| self.layout.long) {
            let [host, pid, time, source] = self.whereabouts(task);
            writeln!(out, "CALL:\t\t{} at {source}, for {time}\nPROCESS:\tpid {pid} on {host}", call.function.name())?;
        }
        writeln!(out)
    }
}
