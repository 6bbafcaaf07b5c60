//! What a daemon says about the processes of one job on its host.

use serde::{Deserialize, Serialize};

use crate::books::Books;
use crate::identity::{Identity, Liveness};
use crate::ids::JobId;
use crate::level::Level;
use crate::machine::Machine;
use crate::snapshot::{NodeSnapshot, Process};
use crate::stack::Traced;
use crate::vitals::Vitals;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeAnswer {
    pub job: JobId,
    pub host: String,
    /// Seconds since 1970, on the daemon's host.
    pub taken: f64,
    /// The level of the query.
    pub level: Level,
    /// In order of index.
    pub processes: Vec<ProcessAnswer>,
    pub machine: Machine,
    /// For each live process whose stacks the query asked for, and for those that have died of a signal.
    pub stacks: Vec<Traced>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessAnswer {
    pub index: u32,
    pub pid: u32,
    pub liveness: Liveness,
    pub identity: Identity,
    pub vitals: Vitals,
    pub books: Books,
}

impl From<NodeAnswer> for NodeSnapshot {
    fn from(NodeAnswer { job, host, taken, level, processes, machine, stacks }: NodeAnswer) -> Self {
        let process = |ProcessAnswer { index, pid, liveness, identity, vitals, books }| Process {
            world: None,
            index,
            pid,
            liveness,
            identity,
            vitals,
            books,
            motion: None,
            trace: None,
        };
        let mut processes: Vec<Process> = processes.into_iter().map(process).collect();
        for Traced { pid, trace, modules, .. } in stacks {
            // A live process may have the pid of one that has ended.
            let with_pid = processes.iter_mut().filter(|process| process.pid == pid);
            if let Some(process) = with_pid.min_by_key(|process| process.liveness == Liveness::Exited) {
                process.set_trace(trace, &modules);
            }
        }
        Self { job, host, taken, level, processes, machine }
    }
}
