//! Finds the processes that keep a launcher waiting after all its ranks have ended. A launcher reads each rank's output until
//! the last process that has inherited it is gone.

use std::iter;

use mpitask_host::process;
use mpitask_protocol::vitals::Leftover;

/// Wrapper scripts lie between a rank and its launcher.
const MOST_ANCESTORS: usize = 8;

/// A process, and the pipes that are its standard output and error.
pub type Writer = (u32, Vec<u64>);

/// Where a rank's output goes, as noted while the rank lives.
#[derive(Default)]
pub struct Output {
    pipes: Vec<u64>,
    /// The nearest first.
    ancestors: Vec<u32>,
}

fn output_pipes(pid: u32) -> Vec<u64> {
    [1, 2].into_iter().filter_map(|descriptor| process::pipe(pid, descriptor)).collect()
}

pub fn writers(pids: Vec<u32>) -> Vec<Writer> {
    pids.into_iter().map(|pid| (pid, output_pipes(pid))).filter(|(_, pipes)| !pipes.is_empty()).collect()
}

impl Output {
    pub fn of(pid: u32) -> Self {
        let parent = |pid: &u32| Some(process::status(*pid)?.parent).filter(|parent| *parent > 1);
        Self {
            pipes: output_pipes(pid),
            ancestors: iter::successors(parent(&pid), parent).take(MOST_ANCESTORS).collect(),
        }
    }

    /// Empty while a script above the rank still writes there, since its later commands inherit the pipes too.
    pub fn leftovers(&self, writers: &[Writer], seconds: f64) -> Vec<Leftover> {
        let is_ours = |pipe: &u64| self.pipes.contains(pipe);
        let pids: Vec<u32> =
            writers.iter().filter(|(_, pipes)| pipes.iter().any(is_ours)).map(|(pid, _)| *pid).collect();
        if pids.is_empty() || pids.iter().any(|pid| self.ancestors.contains(pid)) {
            return Vec::new();
        }
        let reads =
            |pid: &&u32| process::descriptors(**pid).filter_map(|it| process::pipe(**pid, it)).any(|it| is_ours(&it));
        let Some(launcher) = self.ancestors.iter().find(reads).and_then(|pid| process::name(*pid)) else {
            return Vec::new();
        };
        let leftover = |pid| Some(Leftover { pid, name: process::name(pid)?, launcher: launcher.clone(), seconds });
        pids.into_iter().filter_map(leftover).collect()
    }
}
