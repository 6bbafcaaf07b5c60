//! What a view lacks, and why.

use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, System};
use mpitask_client::{ClusterSnapshot, RunningJob, unmonitored, unseen};
use mpitask_host::addresses::Listen;
use mpitask_report::columns::{self, Row};
use mpitask_report::gaps::gaps;
use mpitask_report::labels::job_title;
use mpitask_report::ranges;
use mpitask_report::text::join;
use mpitask_statedir::{DaemonId, StateDirectory};

/// How many passed-over jobs a note lists.
const MOST_LISTED: usize = 8;
const MOST_SLURM_JOBS: usize = 16;

pub fn about(snapshot: &ClusterSnapshot, shown: &[&Job]) -> Vec<String> {
    let mut notes = gaps(shown, &snapshot.silent);
    let Some(directory) = &snapshot.live_directory else { return notes };
    notes.extend(snapshot.advice.iter().chain(snapshot.pruned.values().flatten()).cloned());
    notes.extend(passed_over(snapshot));
    notes.extend(out_of_reach(directory, &snapshot.elsewhere));
    notes.extend(Listen::from_environment().err());
    if snapshot.nodes.is_empty() && snapshot.left_out.is_empty() {
        let problem = crate::shim_file::check(directory).err();
        // In a directory that it cannot use, `mpitask run` leaves no trace.
        let how = if problem.is_none() { "was started without `mpitask run`" } else { "has no shim" };
        notes.extend(problem.map(|problem| format!("jobs run unmonitored: {problem}")));
        notes.extend(unseen::explanations(directory));
        notes.extend(unmonitored::bare_jobs(directory).into_iter().map(|job| {
            let (name, ranks) = (printable(&job.name), ranges::briefly(job.ranks.iter().map(|rank| rank.0)));
            format!(
                "{name} ({ranks}) {how}, so it is not monitored; `mpitask why` and `mpitask stack` show where it is, and `mpitask --job {}` its calls", job.id
            )
        }));
    }
    notes
}

pub fn slurm_jobs(running: &[RunningJob]) -> Option<String> {
    let row =
        |job: &RunningJob| Row::from([&job.id, &job.name, &job.time, &job.nodes].map(|it| printable(it)).to_vec());
    let (first, mut lines) =
        (printable(&running.first()?.id), vec!["no job is monitored. Slurm runs these for you:".to_owned()]);
    lines.extend(columns::indented(&running.iter().take(MOST_SLURM_JOBS).map(row).collect::<Vec<_>>()));
    lines.extend((running.len() > MOST_SLURM_JOBS).then(|| "  and more; `squeue --me` lists all".to_owned()));
    lines
        .push(format!("To look at one: `mpitask why --job {first}`, or `mpitask --job {first}` for each rank's call."));
    Some(lines.join("\n"))
}

/// Says which jobs were not paused for their stacks, if any.
pub fn passed_over(snapshot: &ClusterSnapshot) -> Option<String> {
    let first = snapshot.passed_over.first()?;
    let (shown, left_out) = (snapshot.system(), System::new(&snapshot.left_out, &[]));
    let jobs = shown.jobs.iter().chain(&left_out.jobs).filter(|job| snapshot.passed_over.contains(&job.id));
    let titles = join(jobs.take(MOST_LISTED).map(|job| job_title(job, &job.processes, true)), ", ");
    let more = if snapshot.passed_over.len() > MOST_LISTED { ", and more" } else { "" };
    Some(format!("several jobs run, so no stacks are taken of {titles}{more}; name one, as with --job {first}"))
}

pub fn out_of_reach(directory: &StateDirectory, elsewhere: &[DaemonId]) -> Option<String> {
    let (first, hosts) = (elsewhere.first()?, ranges::hosts(elsewhere.iter().map(|entry| entry.host.name.as_str())));
    let folder = directory.path().join(format!("jobs/{}", first.job));
    Some(printable(&format!(
        "jobs on {hosts} are not shown, as their daemons do not listen for other hosts; run mpitask there, or add --via ssh:{}. If job {} has ended, remove {}",
        first.host.name,
        first.job,
        folder.display()
    )))
}
