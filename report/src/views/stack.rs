//! `mpitask stack`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::StackTree;
use mpitask_analysis::{Job, Located};
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::stack::Refusal;

use crate::columns::{self, Row};
use crate::labels::{frame_label, frame_name, job_title};
use crate::ranges;
use crate::stacks::{Branch, branches, refusals, refused};

/// Of a list of ranks, without `-l`.
const MOST_RANGES: usize = 5;

pub struct Stacks<'a> {
    pub job: &'a Job<'a>,
    pub processes: Vec<Located<'a>>,
    pub tree: StackTree,
}

impl<'a> Stacks<'a> {
    /// Unless `is_whole`, library frames are folded.
    pub fn new(job: &'a Job<'a>, processes: Vec<Located<'a>>, is_whole: bool, sources: &dyn Sources) -> Self {
        Self { job, tree: StackTree::new(processes.iter().copied(), is_whole, sources), processes }
    }

    pub fn print(&self, names_job: bool, is_whole: bool, out: &mut impl Write) -> io::Result<()> {
        let traced: Vec<Located> =
            self.processes.iter().copied().filter(|at| !at.process.stacks().is_empty()).collect();
        writeln!(out, "{}", job_title(self.job, &traced, names_job))?;
        let row = |Branch { ranks, indent, step }: Branch| {
            let ranks = ranks.map(|ranks| list(ranks, is_whole)).unwrap_or_default();
            Row::from(vec![ranks, indent + &frame_name(step), frame_label(step)])
        };
        let rows: Vec<Row> = branches(&self.tree).into_iter().map(row).collect();
        columns::print(&[("RANKS", 9), ("FUNCTION", 24), ("SOURCE", 0)], &rows, out)
    }

    /// Why stacks are missing.
    pub fn notes(&self, is_live: bool) -> Vec<String> {
        let mut notes = refusals(self.processes.iter().copied());
        if !is_live && self.untraced().next().is_some() {
            let ranks = ranges::briefly(self.untraced().map(|at| at.rank().0));
            notes.push(format!("no stack of {ranks} was kept"));
        }
        notes.into_iter().map(|note| format!("job {}: {note}", self.job.id)).collect()
    }

    /// Whether the stack of a process that was alive is missing.
    pub fn is_partial(&self) -> bool {
        self.untraced().any(|at| at.process.liveness != Liveness::Exited)
            || refused(self.processes.iter().copied()).keys().any(|why| **why != Refusal::Ended)
    }

    fn untraced(&self) -> impl Iterator<Item = &Located<'a>> {
        self.processes.iter().filter(|at| at.process.trace.is_none())
    }
}

/// Such as `0-4,6-15`, or `0,3,4,9,11,... (40)`.
fn list(ranks: &BTreeSet<u32>, is_whole: bool) -> String {
    let (plain, strided) = (ranges::list(&ranges::fold(ranks.iter().copied())), ranges::strided(ranks.iter().copied()));
    let all = if plain.split(',').count() > MOST_RANGES && strided.len() < plain.len() { strided } else { plain };
    match all.match_indices(',').nth(MOST_RANGES - 1).filter(|_| !is_whole) {
        Some((end, _)) => format!("{},... ({})", &all[..end], ranks.len()),
        None => all,
    }
}
