//! `mpitask stack`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use mpitask_analysis::describe::columns::{self, Row};
use mpitask_analysis::describe::{Sources, job_title, stacks};
use mpitask_analysis::stacks::{Branch, Tree};
use mpitask_analysis::{Job, Located, ranges};
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::stack::Refusal;
use mpitask_protocol::wire::Query;

use super::{conclude, json, selected_jobs, selection};
use crate::cli::Stack;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::unmonitored::Wanted;
use crate::{FAILED, note};

/// Of a list of ranks, without `-l`.
const MOST_RANGES: usize = 5;

pub struct Stacks<'a> {
    pub job: &'a Job<'a>,
    pub processes: Vec<Located<'a>>,
    pub tree: Tree<'a>,
}

pub fn show(cluster: &mut Cluster, Stack { long, scope }: &Stack, out: &mut impl Write) -> Result<u8> {
    let mut passed_over = BTreeSet::new();
    let look = |cluster: &mut Cluster| {
        let mut picture = cluster.gather(Query { modules: true, ..Query::default() }, &|_| true)?;
        cluster.add_unmonitored(&mut picture, Wanted::All);
        let in_question = cluster.in_question(&picture, &scope.selectors);
        cluster.trace(&mut picture, |gps| in_question.selected.contains(&gps));
        (picture.passed_over, passed_over) = (in_question.note(), in_question.passed_over);
        Ok(picture)
    };
    let (picture, symbols) = Picture::obtain(&scope.origin, cluster, look)?;
    let jobs = Job::all(&picture.nodes);
    let mut selection = selection(&picture, &jobs, scope);
    selection.processes.retain(|(job, _)| !passed_over.contains(&job.id));
    let shown = selected_jobs(&jobs, &selection);
    let of_job = shown.iter().map(|job| {
        let processes: Vec<_> =
            selection.processes.iter().filter(|(of, _)| of.id == job.id).map(|(_, at)| *at).collect();
        Stacks { job, tree: Tree::new(processes.iter().copied(), *long, &symbols), processes }
    });
    let all: Vec<Stacks> = of_job.collect();

    if scope.json {
        json::print(&picture.silent, all.iter().map(json::job_with_stacks), out)?;
    } else if all.is_empty() && passed_over.is_empty() {
        note(if jobs.is_empty() { "no MPI process was found" } else { "no process is selected" });
    }
    let drawn = all.iter().filter(|it| !scope.json && it.processes.iter().any(|at| !at.process.stacks().is_empty()));
    for (position, stacks) in drawn.enumerate() {
        write!(out, "{}", if position > 0 { "\n" } else { "" })?;
        stacks.print(jobs.len() > 1, *long, out)?;
    }
    out.flush()?;

    symbols.take_notes().iter().for_each(note);
    let mut is_partial = all.is_empty() && !passed_over.is_empty();
    for stacks in &all {
        is_partial |= stacks.explain_gaps(picture.is_live);
    }
    let status = conclude(&cluster.directory, &picture, &selection, &shown);
    Ok(if is_partial { FAILED } else { status })
}

impl Stacks<'_> {
    fn print(&self, names_job: bool, is_whole: bool, out: &mut impl Write) -> io::Result<()> {
        let traced: Vec<Located> =
            self.processes.iter().copied().filter(|at| !at.process.stacks().is_empty()).collect();
        writeln!(out, "{}", job_title(self.job, &traced, names_job))?;
        let row = |Branch { ranks, indent, step, .. }: Branch| {
            let ranks = ranks.map(|ranks| list(ranks, is_whole)).unwrap_or_default();
            Row::from(vec![ranks, indent + &step.name(), step.location()])
        };
        let rows: Vec<Row> = self.tree.branches().into_iter().map(row).collect();
        columns::print(&[("RANKS", 9), ("FUNCTION", 24), ("SOURCE", 0)], &rows, out)
    }

    /// Says whether the stack of a process that was alive is missing.
    fn explain_gaps(&self, is_live: bool) -> bool {
        let id = self.job.id;
        stacks::refusals(self.processes.iter().copied()).iter().for_each(|text| note(format_args!("job {id}: {text}")));
        let untraced: Vec<&Located> = self.processes.iter().filter(|at| at.process.vitals.trace.is_none()).collect();
        if !untraced.is_empty() && !is_live {
            let ranks = ranges::briefly(untraced.iter().map(|at| at.rank().0));
            note(format_args!("job {id}: no stack of {ranks} was kept; `mpitask save` keeps those of a live job"));
        }
        untraced.iter().any(|at| at.process.liveness != Liveness::Exited)
            || stacks::refused(self.processes.iter().copied()).keys().any(|why| **why != Refusal::Ended)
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
