//! `mpitask stack`.

use std::io::Write;

use anyhow::Result;
use mpitask_analysis::sources::Sources;
use mpitask_client::{JobSource, Purpose};
use mpitask_report::json;
use mpitask_report::views::stack::Stacks;

use super::{conclude, offer_slurm_jobs, selected_jobs, selection};
use crate::cli::Stack;
use crate::{FAILED, note};

pub fn show(source: &mut dyn JobSource, Stack { long, scope }: &Stack, out: &mut impl Write) -> Result<u8> {
    let (snapshot, symbols) = source.read(Purpose::Stacks { selectors: &scope.selectors })?;
    let passed_over = &snapshot.passed_over;
    (!scope.json).then(|| crate::ended::introduce(&snapshot));
    let system = snapshot.system();
    let jobs = &system.jobs;
    let mut selection = selection(&snapshot, jobs, scope);
    selection.processes.retain(|(job, _)| !passed_over.contains(&job.id));
    let shown = selected_jobs(jobs, &selection);
    let of_job = shown.iter().map(|job| {
        let processes: Vec<_> =
            selection.processes.iter().filter(|(of, _)| of.id == job.id).map(|(_, at)| *at).collect();
        Stacks::new(job, processes, *long, &symbols)
    });
    let all: Vec<Stacks> = of_job.collect();

    if scope.json {
        json::print(&snapshot.silent, all.iter().map(json::job_with_stacks), out)?;
    } else if all.is_empty() && passed_over.is_empty() && !offer_slurm_jobs(&snapshot, scope) {
        note(if jobs.is_empty() { "no MPI process was found" } else { "no process is selected" });
    }
    let drawn = all.iter().filter(|it| !scope.json && it.processes.iter().any(|at| !at.process.stacks().is_empty()));
    for (position, stacks) in drawn.enumerate() {
        write!(out, "{}", if position > 0 { "\n" } else { "" })?;
        stacks.print(jobs.len() > 1, *long, out)?;
    }
    out.flush()?;

    symbols.take_notes().iter().for_each(note);
    all.iter().flat_map(|stacks| stacks.notes(snapshot.is_live())).for_each(note);
    let is_partial = all.is_empty() && !passed_over.is_empty() || all.iter().any(Stacks::is_partial);
    let status = conclude(&snapshot, &selection, &shown);
    Ok(if is_partial { FAILED } else { status })
}
