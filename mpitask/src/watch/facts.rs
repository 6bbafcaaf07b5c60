//! Turns an examination into the facts that the policy goes by.

use std::collections::BTreeSet;

use mpitask_analysis::watch::active_ranks::{self, ActiveRanks};
use mpitask_analysis::watch::policy::Facts;
use mpitask_analysis::why::{Diagnosis, Verdict, with_spinning_threads};
use mpitask_analysis::{Job, Located};
use mpitask_client::ClusterSnapshot;

/// `jobs` are the family of `job`, and `stall` is in seconds. The facts that no single examination shows are left false.
pub fn of(snapshot: &ClusterSnapshot, jobs: &[Job], job: &Job, diagnosis: &Diagnosis, stall: f64) -> Facts {
    let held: BTreeSet<usize> = diagnosis.groups.iter().flat_map(|it| &it.members).map(|at| at.position).collect();
    // Ranks that have no part in the deadlock may be in a long transfer or reduction among themselves.
    let may_return =
        |at: &Located| !held.contains(&at.position) && at.books().threads.iter().any(|thread| thread.seconds < stall);
    let relatives = || jobs.iter().filter(|other| other.id != job.id);
    let active_in_relative =
        |other: &Job| Some(ActiveRanks { world: Some(other.id), ..active_ranks::of(other, |_| false)? });
    // Only stacks tell idle workers from busy ones, and those are taken for the report of a long wait.
    let may_only_spin = diagnosis.verdict == Verdict::Progressing && !with_spinning_threads(job).is_empty();
    Facts {
        verdict: if may_only_spin { Verdict::Waiting } else { diagnosis.verdict },
        is_certain: diagnosis.certain,
        seconds: diagnosis.seconds,
        quiet_seconds: jobs.iter().map(active_ranks::quiet_seconds).fold(f64::INFINITY, f64::min),
        active: active_ranks::of(job, may_return).or_else(|| relatives().find_map(active_in_relative)),
        has_crashed: diagnosis.has_crashed(),
        is_killed: diagnosis.is_killed(),
        has_silent_node: !snapshot.silent.is_empty(),
        is_recovering: false,
        is_signalled: false,
        is_time_limit_near: false,
    }
}

#[cfg(test)]
mod tests {
    use mpitask_analysis::sources::SourceMap;
    use mpitask_analysis::watch::policy::{Fate, PolicyState, Rules, decide};
    use mpitask_analysis::why::diagnose;
    use mpitask_model::synthetic;
    use mpitask_protocol::snapshot::{Activity, Node};
    use mpitask_protocol::vitals::{OsThread, ThreadState};

    use super::*;

    fn deadlocked() -> Vec<Node> {
        let mut nodes = synthetic::ring(4);
        for process in &mut nodes[0].snapshot.processes {
            let tid = process.books.threads[0].tid;
            process.vitals.threads = vec![OsThread { tid, state: ThreadState::Running, ..OsThread::default() }].into();
        }
        nodes
    }

    /// Whether the first job on `nodes` is ended, if the diagnosis says that all of its ranks are certainly deadlocked.
    fn is_ended_when_accused(nodes: Vec<Node>) -> bool {
        let hung = ClusterSnapshot { nodes: deadlocked(), ..ClusterSnapshot::default() };
        let system = hung.system();
        let accusation = diagnose(&system, &system.jobs[0], 1.0, &SourceMap::default());
        assert!(accusation.certain);

        let snapshot = ClusterSnapshot { nodes, ..ClusterSnapshot::default() };
        let mut jobs = snapshot.system().jobs;
        let family = snapshot.family(jobs[0].id);
        jobs.retain(|job| family.contains(&job.id));
        let facts = of(&snapshot, &jobs, &jobs[0], &accusation, 1.0);
        let rules = Rules { stall: 1.0, is_own_job: true, kill_stalled: false, kill_waiting: None };
        decide(&rules, PolicyState::default(), &facts, 0.0).0.fate == Fate::Ended
    }

    #[test]
    fn a_wrong_diagnosis_does_not_end_a_job_in_which_a_rank_sleeps() {
        let mut nodes = deadlocked();
        assert!(is_ended_when_accused(nodes.clone()));
        let sleeper = &mut nodes[0].snapshot.processes[2];
        (*sleeper.books.threads[0].activity, sleeper.vitals.threads[0].state) =
            (Activity::Outside, ThreadState::Sleeping);
        assert!(!is_ended_when_accused(nodes));
    }

    #[test]
    fn nor_one_whose_spawned_world_works() {
        for is_spawned in [true, false] {
            let mut nodes = [deadlocked(), deadlocked()].concat();
            nodes.iter_mut().flat_map(|it| &mut it.snapshot.processes).for_each(|it| it.identity.family = Some(7));
            let other = &mut nodes[1];
            (other.id.0, other.snapshot.job.0) = (1, other.snapshot.job.0 + 1);
            other.snapshot.processes.iter_mut().for_each(|process| process.identity.spawned = is_spawned);
            other.snapshot.processes[0].books.threads[0].activity = Activity::Outside.into();
            assert_eq!(is_ended_when_accused(nodes), !is_spawned);
        }
    }
}
