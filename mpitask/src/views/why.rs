//! `mpitask why`.

use std::borrow::Cow;
use std::io::Write;
use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::Result;
use mpitask_analysis::profile::JobProfile;
use mpitask_analysis::why::{Diagnosis, diagnose};
use mpitask_analysis::{Job, System, join_worlds};
use mpitask_client::{ClusterSnapshot, Details, JobSource, Purpose, Symbols};
use mpitask_report::cells::Cells;
use mpitask_report::json;
use mpitask_report::why::{Report, dot};

use super::{conclude, offer_slurm_jobs, selected_jobs, selection, take_selected};
use crate::cli::Why;
use crate::{HUNG, note};

pub fn show(source: &mut dyn JobSource, options: &Why, out: &mut impl Write) -> Result<u8> {
    let purpose = Purpose::Diagnose { selectors: &options.scope.selectors, stall: options.stall };
    let (mut snapshot, symbols) = source.read(purpose)?;
    let mut asked = Details::default();
    loop {
        match report(&snapshot, &symbols, options, &mut asked, out)? {
            Continue(wanted) => source.add_details(&mut snapshot, &wanted),
            Break(status) => {
                // Freeing a million ranks one by one takes long, and the process is about to end.
                std::mem::forget(snapshot);
                return Ok(status);
            }
        }
    }
}

/// Prints and gives the exit status, unless the report needs details that have not been `asked` for.
fn report(
    snapshot: &ClusterSnapshot,
    symbols: &Symbols,
    options: &Why,
    asked: &mut Details,
    out: &mut impl Write,
) -> Result<ControlFlow<u8, Details>> {
    let scope = &options.scope;
    let system = snapshot.system();
    let jobs = &system.jobs;
    let mut selection = selection(snapshot, jobs, scope);
    let shown = selected_jobs(jobs, &selection);
    let selected = take_selected(&mut selection, scope);
    let joined_nodes = join_worlds(&snapshot.nodes, &snapshot.silent);
    let joined = matches!(joined_nodes, Cow::Owned(_)).then(|| System::new(&joined_nodes, &snapshot.silent));
    let judged = joined.as_ref().unwrap_or(&system);
    let diagnose = |job| diagnose(judged, job, options.stall, symbols);
    let wanted = judged.jobs.iter().filter(|job| shown.iter().any(|world| job.includes(world.id)));
    let mut diagnoses: Vec<(&Job, Diagnosis)> = wanted.chain(&judged.unheard).map(|job| (job, diagnose(job))).collect();
    let needed = Details {
        histories: judged.jobs.iter().flat_map(Job::missed_histories).collect(),
        profiles: snapshot.is_live() && !options.dot && diagnoses.iter().any(|(_, it)| it.is_progressing()),
    };
    if let Some(wanted) = asked.add(needed) {
        return Ok(Continue(wanted));
    }
    if let Some(selected) = selected {
        diagnoses.iter_mut().for_each(|(_, diagnosis)| diagnosis.narrow(|at| selected.contains(&at.gps())));
    }

    let mut print = || {
        if scope.json {
            let cells = Cells::new(symbols);
            let records = shown.iter().copied().chain(&system.unheard).filter_map(|world| {
                let (job, diagnosis) = diagnoses.iter().find(|(job, _)| job.includes(world.id))?;
                let profile = JobProfile::if_progressing(job, diagnosis, symbols);
                Some(json::job_with_diagnosis(world, job, diagnosis, profile.as_ref(), &cells))
            });
            json::print(&snapshot.silent, records, out)?;
        } else if options.dot {
            dot::print(&diagnoses, symbols, out)?;
        } else {
            for (position, (job, diagnosis)) in diagnoses.iter().enumerate() {
                let profile = JobProfile::if_progressing(job, diagnosis, symbols);
                let report = Report {
                    job,
                    diagnosis,
                    profile: profile.as_ref(),
                    names_job: jobs.len() > 1,
                    is_whole: options.long,
                };
                write!(out, "{}{}", if position > 0 { "\n" } else { "" }, report.text(symbols))?;
            }
        }
        out.flush()
    };
    // The status tells of a hang even if nobody reads the report.
    let is_hung = diagnoses.iter().any(|(_, diagnosis)| diagnosis.verdict.is_hang())
        || shown.is_empty() && judged.jobs.iter().any(|job| diagnose(job).verdict.is_hang());
    print().or_else(|error| if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;

    let may_run_unseen = !snapshot.silent.is_empty()
        || jobs.is_empty() && (!snapshot.elsewhere.is_empty() || !snapshot.passed_over.is_empty());
    if shown.is_empty() && !may_run_unseen && !scope.json && !offer_slurm_jobs(snapshot, scope) {
        note(match jobs.is_empty() {
            true if !snapshot.is_live() => "the file holds no job",
            true => "no job is running; start one with `mpitask run`, or see the last crash with `mpitask why --last`",
            false if is_hung => "no process is selected, but a job hangs; leave out the selectors to see why",
            false => "no process is selected",
        });
    }
    let status = conclude(snapshot, &selection, &shown);
    Ok(Break(if is_hung { HUNG } else { status }))
}
