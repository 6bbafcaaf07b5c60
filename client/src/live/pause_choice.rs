//! Which jobs a command may pause. A pause carries a small risk, which a job that nobody asked about must not run.

use std::collections::BTreeSet;

use mpitask_analysis::Job;
use mpitask_analysis::select::{Selector, select};
use mpitask_analysis::why::GRACE;
use mpitask_protocol::ids::{Gps, JobId};
use mpitask_protocol::snapshot::{Liveness, Node, Process};

use crate::cluster_snapshot::ClusterSnapshot;

#[derive(Default)]
pub struct PauseChoice {
    pub jobs: BTreeSet<JobId>,
    /// The selected processes of `jobs`.
    pub selected: BTreeSet<Gps>,
    /// The jobs that the selectors take, and that are left alone.
    pub passed_over: BTreeSet<JobId>,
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

impl PauseChoice {
    /// `is_named` says that `--job` has chosen the jobs of `snapshot`.
    pub fn of(snapshot: &ClusterSnapshot, is_named: bool, selectors: &[Selector]) -> Self {
        // One job, as there mostly is, need not be put together.
        if selectors.is_empty() && snapshot.job_ids().len() == 1 {
            let gps = |node: &Node| {
                node.snapshot.processes.iter().map(|it| Gps { node: node.id, index: it.index }).collect::<Vec<_>>()
            };
            return Self {
                jobs: snapshot.job_ids(),
                selected: snapshot.nodes.iter().flat_map(gps).collect(),
                ..Self::default()
            };
        }
        let system = snapshot.system();
        let all = &system.jobs;
        let selection = select(all, selectors, &snapshot.this_host, &[]).processes;
        let ids: BTreeSet<JobId> = selection.iter().map(|(job, _)| job.id).collect();
        let candidates: Vec<&Job> = all.iter().filter(|job| ids.contains(&job.id)).collect();
        let jobs = if is_named || selectors.iter().any(tells_jobs_apart) {
            ids.clone()
        } else {
            choose(snapshot, &candidates)
        };
        Self {
            selected: selection.iter().filter(|(job, _)| jobs.contains(&job.id)).map(|(_, at)| at.gps()).collect(),
            passed_over: &ids - &jobs,
            jobs,
        }
    }
}

/// The only job; else the monitored ones whose ranks wait; else the only one that a launcher has started.
fn choose(snapshot: &ClusterSnapshot, candidates: &[&Job]) -> BTreeSet<JobId> {
    let those = |test: &dyn Fn(&Job) -> bool| -> BTreeSet<JobId> {
        candidates.iter().filter(|job| test(job)).map(|job| job.id).collect()
    };
    let is_one = |jobs: &BTreeSet<JobId>| jobs.first().is_some_and(|first| jobs.is_subset(&snapshot.family(*first)));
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
