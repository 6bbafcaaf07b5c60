//! Ends one job with its launcher, and nothing else.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_client::{Cluster, ClusterSnapshot};
use mpitask_host::{process, regions};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Liveness;
use mpitask_report::watch::Notice;
use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::launcher;
use crate::children::Children;
use crate::note;

/// How long ranks get to act on SIGTERM, and then launchers to end the ranks on other hosts.
const RANKS_TIME: Duration = Duration::from_secs(3);
const LAUNCHER_TIME: Duration = Duration::from_secs(20);
/// Open MPI 4's launcher often hangs when ranks end inside `MPI_Finalize`, so one without ranks gets less.
const CLEANUP_TIME: Duration = Duration::from_secs(5);
const KILL_TIME: Duration = Duration::from_secs(5);

/// Processes of this host, each with its start time, which tells it from a later one with the same pid.
#[derive(Default)]
struct Processes(BTreeSet<(u32, u64)>);

impl Processes {
    fn of(pids: impl IntoIterator<Item = u32>) -> Self {
        Self(pids.into_iter().filter_map(|pid| Some((pid, process::status(pid)?.start_time))).collect())
    }

    fn with_descendants(pids: &[u32]) -> Self {
        Self::of(pids.iter().copied().chain(process::descendants(pids)))
    }

    fn live(&self) -> Vec<u32> {
        let is_live = |(pid, start): &&(u32, u64)| {
            process::status(*pid).is_some_and(|it| it.start_time == *start && it.liveness != Liveness::Exited)
        };
        self.0.iter().filter(is_live).map(|(pid, _)| *pid).collect()
    }

    fn signal(&self, signals: &[Signal]) {
        let pids = self.live();
        for signal in signals {
            pids.iter().for_each(|pid| _ = kill(Pid::from_raw(*pid as i32), *signal));
        }
    }

    fn await_end(&self, time: Duration, children: &mut Children) {
        let deadline = Instant::now() + time;
        while !self.live().is_empty() && Instant::now() < deadline {
            children.sleep(Duration::from_millis(10));
        }
    }
}

/// `family` is the job with its spawned worlds, which its launcher takes along. `is_only_job` says that the command of
/// `watch` runs no other.
pub fn end(
    cluster: &mut Cluster,
    job: JobId,
    family: &BTreeSet<JobId>,
    is_only_job: bool,
    children: &mut Children,
) -> Result<()> {
    let daemons = cluster.daemons()?;
    // Under `srun` the ranks are no descendants of ours, so they are found by their regions.
    let ranks_of = |is_wanted: &dyn Fn(JobId) -> bool| -> Vec<u32> {
        let keys: Vec<_> = daemons.iter().filter(|daemon| is_wanted(daemon.job)).map(|daemon| daemon.key).collect();
        regions::of_daemons(&keys).map(|(_, pid, _)| pid).collect()
    };
    let pids = ranks_of(&|id| id == job);
    let launchers = launcher::above(&pids, &ranks_of(&|id| !family.contains(&id)));
    let (ranks, mut all) =
        (Processes::of(pids.clone()), Processes::with_descendants(&[&pids[..], &launchers].concat()));
    all.signal(&[SIGTERM, SIGCONT]);
    ranks.await_end(RANKS_TIME, children);
    ranks.signal(&[SIGKILL]);

    // A launcher ends the ranks on other hosts when it is told to, and most do when it loses any.
    let mut left =
        await_end_elsewhere(cluster, job, if pids.is_empty() { Duration::ZERO } else { RANKS_TIME }, children)?;
    if !left.nodes.is_empty() {
        if let Err(error) = cluster.end_elsewhere(job) {
            let Some(launcher) = launcher::only_one().filter(|_| is_only_job) else {
                note(Notice::CannotEnd { job, error: &format!("{error:#}") });
                return Ok(());
            };
            let launcher = Processes::with_descendants(&[launcher]);
            launcher.signal(&[SIGTERM, SIGCONT]);
            all.0.extend(launcher.0);
        }
        left = await_end_elsewhere(cluster, job, LAUNCHER_TIME, children)?;
    }
    if !left.nodes.is_empty() {
        note(Notice::RanksLeft { hosts: left.nodes.iter().map(|node| node.snapshot.host.as_str()).collect() });
    }

    all.await_end(if left.nodes.is_empty() { CLEANUP_TIME } else { LAUNCHER_TIME }, children);
    all.signal(&[SIGKILL]);
    all.await_end(KILL_TIME, children);
    if let left @ [_, ..] = &all.live()[..] {
        note(Notice::ProcessesLeft { pids: left });
    }
    Ok(())
}

/// Gives what is left of `job` after `time`.
fn await_end_elsewhere(
    cluster: &mut Cluster,
    job: JobId,
    time: Duration,
    children: &mut Children,
) -> Result<ClusterSnapshot> {
    let deadline = Instant::now() + time;
    loop {
        let mut left = cluster.gather(Level::Calls, &|id| id == job)?;
        left.nodes.retain(|node| node.snapshot.processes.iter().any(|process| process.liveness != Liveness::Exited));
        if left.nodes.is_empty() || Instant::now() >= deadline {
            return Ok(left);
        }
        children.sleep(Duration::from_millis(50));
    }
}
