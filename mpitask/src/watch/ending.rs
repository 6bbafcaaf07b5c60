//! Ends a hung job, and leaves none of its processes behind.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mpitask_agentd::directory::StateDirectory;
use mpitask_agentd::procfs;
use mpitask_protocol::ids::JobId;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::children::Children;

/// How long ranks get to act on SIGTERM, and then launchers to end the ranks on other hosts and clean up.
const RANKS_TIME: Duration = Duration::from_secs(3);
const LAUNCHER_TIME: Duration = Duration::from_secs(20);
const KILL_TIME: Duration = Duration::from_secs(5);

/// Ends the ranks of `jobs` on this host, and all that we have started. Gives the pids that remain.
pub fn end(directory: &StateDirectory, jobs: &BTreeSet<JobId>, children: &mut Children) -> Vec<u32> {
    let entries = directory.entries().unwrap_or_default();
    let keys: Vec<_> = entries.iter().filter(|entry| jobs.contains(&entry.job)).map(|entry| entry.key).collect();
    // Under `srun` they are no descendants of ours. Their regions tell them from others that reuse a pid.
    let ranks = || procfs::regions(&keys).map(|(_, pid, _)| pid).collect::<Vec<_>>();
    let all = || [ranks(), procfs::descendants(std::process::id())].concat();
    let mut stage = |pids: &dyn Fn() -> Vec<u32>, signals: &[Signal], until: &dyn Fn() -> Vec<u32>, time| {
        let (pids, deadline) = (BTreeSet::from_iter(pids()), Instant::now() + time);
        for signal in signals {
            pids.iter().for_each(|pid| _ = kill(Pid::from_raw(*pid as i32), *signal));
        }
        while !until().is_empty() && Instant::now() < deadline {
            children.pause(Duration::from_millis(10));
        }
    };
    stage(&all, &[Signal::SIGTERM, Signal::SIGCONT], &ranks, RANKS_TIME);
    stage(&ranks, &[Signal::SIGKILL], &all, LAUNCHER_TIME);
    stage(&all, &[Signal::SIGKILL], &all, KILL_TIME);
    all()
}
