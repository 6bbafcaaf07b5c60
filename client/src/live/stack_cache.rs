//! The stacks that `top` shows. A job that is looked at every second is paused much more seldom than that.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mpitask_analysis::motion::has_moved;
use mpitask_protocol::ids::{Gps, JobId};
use mpitask_protocol::snapshot::Process;
use mpitask_protocol::stack::Trace;

use super::cluster::Cluster;
use crate::cluster_snapshot::ClusterSnapshot;
use crate::symbols::Symbols;

const PERIOD: Duration = Duration::from_secs(5);
/// In seconds. A shorter wait is no reason to pause a rank.
const LEAST_WAIT: f64 = 2.0;

/// The stacks of one job.
#[derive(Default)]
pub struct StackCache {
    /// When the ranks to trace were last chosen.
    chosen: Option<Instant>,
    /// Each traced process, as it was at that time.
    traced: BTreeMap<Gps, Process>,
}

fn is_waiting(process: &Process) -> bool {
    process.books.threads.iter().any(|thread| thread.is_in_mpi() && thread.seconds >= LEAST_WAIT)
}

impl StackCache {
    pub fn add(
        &mut self,
        cluster: &mut Cluster,
        snapshot: &mut ClusterSnapshot,
        job: JobId,
        stall: f64,
        symbols: &Symbols,
    ) {
        let nodes = snapshot.nodes.iter().filter(|node| node.snapshot.job == job);
        let is_held_up = nodes.flat_map(|node| &node.snapshot.processes).any(is_waiting);
        let is_due = is_held_up && self.chosen.is_none_or(|then| then.elapsed() > PERIOD);
        let mut earlier = std::mem::take(&mut self.traced);
        // A rank that is still in its call has the stack that it had; one that computes has not.
        for (gps, process) in snapshot.processes_mut() {
            let is_current = |then: &Process| !has_moved(then, process) && (!is_due || is_waiting(process));
            if let Some(then) = earlier.remove(&gps).filter(is_current) {
                then.trace.iter().for_each(|trace| process.set_trace(Trace::clone(trace), &then.books.modules));
                self.traced.insert(gps, then);
            }
        }
        if is_due {
            self.chosen = Some(Instant::now());
            let mut wanted = snapshot.worth_tracing(stall, symbols, |id| id == job);
            wanted.retain(|gps| !self.traced.contains_key(gps));
            cluster.trace(snapshot, |gps| wanted.contains(&gps));
            let fresh = snapshot.processes_mut().filter(|(gps, _)| wanted.contains(gps));
            self.traced.extend(fresh.map(|(gps, process)| (gps, process.clone())));
        }
    }
}
