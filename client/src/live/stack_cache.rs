//! The stacks that `top` shows. A job that is looked at every second is paused much more seldom than that.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mpitask_analysis::motion::has_moved;
use mpitask_protocol::ids::{Gps, JobId};
use mpitask_protocol::snapshot::Process;

use crate::gather::Cluster;
use crate::picture::Picture;
use crate::symbols::Symbols;

const PERIOD: Duration = Duration::from_secs(5);
/// In seconds. A shorter wait is no reason to pause a rank.
const LEAST_WAIT: f64 = 2.0;

/// Of one job.
#[derive(Default)]
pub struct Stacks {
    chosen: Option<Instant>,
    /// Each process as it was when it was traced.
    traced: BTreeMap<Gps, Process>,
}

fn is_waiting(process: &Process) -> bool {
    process.books.threads.iter().any(|thread| thread.is_in_mpi() && thread.seconds >= LEAST_WAIT)
}

impl Stacks {
    pub fn add(&mut self, cluster: &mut Cluster, picture: &mut Picture, job: JobId, stall: f64, symbols: &Symbols) {
        let nodes = picture.nodes.iter().filter(|node| node.snapshot.job == job);
        let is_held_up = nodes.flat_map(|node| &node.snapshot.processes).any(is_waiting);
        let is_due = is_held_up && self.chosen.is_none_or(|then| then.elapsed() > PERIOD);
        let mut earlier = std::mem::take(&mut self.traced);
        // A rank that is still in its call has the stack that it had; one that computes has not.
        for (gps, process) in picture.processes_mut() {
            let is_current = |then: &Process| !has_moved(then, process) && (!is_due || is_waiting(process));
            if let Some(then) = earlier.remove(&gps).filter(is_current) {
                then.vitals.trace.iter().for_each(|trace| process.set_trace(trace.clone(), then.books.modules.clone()));
                self.traced.insert(gps, then);
            }
        }
        if is_due {
            self.chosen = Some(Instant::now());
            let mut wanted = picture.worth_tracing(stall, symbols, |id| id == job);
            wanted.retain(|gps| !self.traced.contains_key(gps));
            cluster.trace(picture, |gps| wanted.contains(&gps));
            let fresh = picture.processes_mut().filter(|(gps, _)| wanted.contains(gps));
            self.traced.extend(fresh.map(|(gps, process)| (gps, process.clone())));
        }
    }
}
