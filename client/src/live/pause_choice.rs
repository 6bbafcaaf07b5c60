//! Which jobs a command may pause. A pause carries a small risk, which a job that nobody asked about must not run.

use std::collections::BTreeSet;

use mpitask_analysis::Job;
use mpitask_analysis::select::{Selector, select};
use mpitask_analysis::why::GRACE;
use mpitask_protocol::ids::{Gps, JobId};
use mpitask_protocol::saved::Node;
use mpitask_protocol::snapshot::{Liveness, Process};
use mpitask_report::labels::job_title;
use mpitask_report::text::join;

use crate::picture::Picture;

/// How many jobs a note lists.
const MOST_LISTED: usize = 8;

#[derive(Default)]
pub struct InQuestion {
    pub jobs: BTreeSet<JobId>,
    /// The selected processes of those jobs.
    pub selected: BTreeSet<Gps>,
    /// The jobs that the selectors take, and that are left alone.
    pub passed_over: BTreeSet<JobId>,
    titles: Vec<String>,
}

/// Every job has a rank 0, and several may share a host.
fn tells_jobs_apart(selector: &Selector) -> bool {
    use Selector::*;
    matches!(selector, Nodes(_) | Gps { .. } | Cpus(_) | Pids(_) | AllNodes)
}

fn is_held_up(process: &Process) -> bool {
    process.liveness == Liveness::Stopped
        || process.books.threads.iter().any(|it| it.is_in_mpi() && it.seconds >= GRACE)
}

impl InQuestion {
    /// `is_named` says that `--job` has chosen the jobs of `picture`.
    pub fn of(picture: &Picture, is_named: bool, selectors: &[Selector]) -> Self {
        // One job, as there mostly is, need not be put together.
        if selectors.is_empty() && picture.job_ids().len() == 1 {
            let gps = |node: &Node| {
                node.snapshot.processes.iter().map(|it| Gps { node: node.id, index: it.index }).collect::<Vec<_>>()
            };
            return Self {
                jobs: picture.job_ids(),
                selected: picture.nodes.iter().flat_map(gps).collect(),
                ..Self::default()
            };
        }
        let all = picture.system().jobs;
        let selection = select(&all, selectors, &picture.this_host, &[]).processes;
        let ids: BTreeSet<JobId> = selection.iter().map(|(job, _)| job.id).collect();
        let candidates: Vec<&Job> = all.iter().filter(|job| ids.contains(&job.id)).collect();
        let jobs =
            if is_named || selectors.iter().any(tells_jobs_apart) { ids.clone() } else { choose(picture, &candidates) };
        let others = || candidates.iter().filter(|job| !jobs.contains(&job.id));
        Self {
            selected: selection.iter().filter(|(job, _)| jobs.contains(&job.id)).map(|(_, at)| at.gps).collect(),
            passed_over: others().map(|job| job.id).collect(),
            titles: others().take(MOST_LISTED).map(|job| job_title(job, &job.processes, true)).collect(),
            jobs,
        }
    }

    /// Says which jobs were passed over, if any.
    pub fn note(&self) -> Option<String> {
        let more = if self.passed_over.len() > self.titles.len() { ", and more" } else { "" };
        let (titles, first) = (join(&self.titles, ", "), self.passed_over.first()?);
        Some(format!("several jobs run, so no stacks are taken of {titles}{more}; name one, as with --job {first}"))
    }
}

/// The only job; else the monitored ones whose ranks wait; else the only one that a launcher has started.
fn choose(picture: &Picture, candidates: &[&Job]) -> BTreeSet<JobId> {
    let those = |test: &dyn Fn(&Job) -> bool| -> BTreeSet<JobId> {
        candidates.iter().filter(|job| test(job)).map(|job| job.id).collect()
    };
    let is_one = |jobs: &BTreeSet<JobId>| jobs.first().is_some_and(|first| jobs.is_subset(&picture.family(*first)));
    let monitored = those(&|job| !job.is_unmonitored());
    if is_one(&monitored) {
        monitored
    } else if !monitored.is_empty() {
        those(&|job| job.processes.iter().any(|at| is_held_up(at.process)))
    } else {
        // A notebook or a viewer may have loaded an MPI too.
        [those(&|_| true), those(&|job| job.size().is_some())].into_iter().find(is_one).unwrap_or_default()
    }
}
