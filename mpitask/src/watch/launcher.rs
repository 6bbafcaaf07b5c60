//! Finds a job's launcher among the processes that `watch` has started.
//!
//! A script that starts several jobs is no launcher, nor is what serves other jobs too. So a launcher is known by its
//! name, and one that has an unknown name is left to end by itself, as launchers do once its ranks have.

use std::collections::BTreeSet;
use std::iter;

use mpitask_host::process;

/// Distributions add a suffix after a dot.
const NAMES: [&str; 11] =
    ["mpirun", "mpiexec", "orterun", "prterun", "prun", "oshrun", "mpirun_rsh", "srun", "jsrun", "aprun", "palsrun"];

/// The first word of a script's command line is its interpreter, so no script passes.
fn is_launcher(pid: u32) -> bool {
    let program = process::command_line(pid).and_then(|words| words.into_iter().next()).unwrap_or_default();
    let program = program.to_string_lossy();
    let name = program.rsplit('/').next().and_then(|name| name.split('.').next());
    name.is_some_and(|name| NAMES.contains(&name))
}

/// The ancestors of `pid` that are below this process, the nearest first.
fn own_ancestors(pid: u32) -> Vec<u32> {
    let parent = |pid: &u32| Some(process::status(*pid)?.parent);
    let all: Vec<u32> = iter::successors(parent(&pid), parent).collect();
    all.iter().position(|pid| *pid == std::process::id()).map(|ours| all[..ours].to_vec()).unwrap_or_default()
}

/// The launchers that have started `ranks` on this host, and none of `other_ranks`.
pub fn above(ranks: &[u32], other_ranks: &[u32]) -> Vec<u32> {
    let nearest = ranks.iter().filter_map(|rank| own_ancestors(*rank).into_iter().find(|pid| is_launcher(*pid)));
    let shared: BTreeSet<u32> = other_ranks.iter().flat_map(|rank| own_ancestors(*rank)).collect();
    nearest.collect::<BTreeSet<_>>().difference(&shared).copied().collect()
}

/// The launcher that this process has started, if there is just one.
pub fn only_one() -> Option<u32> {
    let launchers = process::descendants(&[std::process::id()]).into_iter().filter(|pid| is_launcher(*pid));
    let mut outermost = launchers.filter(|pid| !own_ancestors(*pid).into_iter().any(is_launcher));
    outermost.next().filter(|_| outermost.next().is_none())
}
