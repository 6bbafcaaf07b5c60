//! What analysis works on: the nodes of some jobs at one moment.
//!
//! The client makes these types from daemons' answers ([`crate::wire`]) or from a file ([`crate::saved`]), and adds
//! what only it knows: node ids, motion, and processes that no daemon serves. Their own encoding is only for processes of
//! one build.

use serde::{Deserialize, Serialize};

pub use crate::books::{
    Activity, Books, CommonBooks, Epoch, FormingGroup, Loss, PastCall, Poll, Request, RequestState, Thread, Unflushed,
};
pub use crate::call::{Call, CollectiveKey, Detail, Transfer};
pub use crate::code::{CallPath, Module, Origin};
pub use crate::identity::{CommonIdentity, Identity, Liveness};
use crate::ids::{JobId, NodeId, Site, WorldRank};
use crate::level::Level;
use crate::machine::Machine;
use crate::shared::Shared;
pub use crate::small_map::SmallMap;
use crate::stack::{Stack, Trace, Traced};
use crate::vitals::Vitals;

/// A snapshot, and the id of the node that it is of.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: NodeId,
    pub snapshot: NodeSnapshot,
}

/// A node that did not answer.
#[derive(Clone, Debug, PartialEq)]
pub struct SilentNode {
    pub node: NodeId,
    pub job: JobId,
    pub host: String,
    pub reason: String,
    /// Empty if the node's daemon did not list them.
    pub ranks: Vec<WorldRank>,
}

/// The processes of one job on one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSnapshot {
    pub job: JobId,
    pub host: String,
    /// Seconds since 1970, on the node's host.
    pub taken: f64,
    /// What was asked for. An empty list means "none" only if the level includes its topic.
    pub level: Level,
    /// In order of index.
    pub processes: Vec<Process>,
    pub machine: Machine,
}

impl NodeSnapshot {
    /// Whether nothing has been left out that a daemon could tell.
    pub fn is_whole(&self) -> bool {
        matches!(self.level, Level::Overview | Level::Everything) && !self.processes.iter().any(Process::is_history_cut)
    }

    pub fn add_stacks(&mut self, stacks: Vec<Traced>) {
        for Traced { pid, trace, modules, .. } in stacks {
            // A live process may have the pid of one that has ended.
            let with_pid = self.processes.iter_mut().filter(|process| process.pid == pid);
            if let Some(process) = with_pid.min_by_key(|process| process.liveness == Liveness::Exited) {
                process.set_trace(trace, &modules);
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// The second half of the process's GPS.
    pub index: u32,
    pub pid: u32,
    pub liveness: Liveness,
    pub identity: Identity,
    pub vitals: Vitals,
    pub books: Books,
    /// `None` without a second look.
    pub motion: Option<Shared<Motion>>,
    /// `None` unless stacks were asked for.
    pub trace: Option<Box<Trace>>,
    /// Set only where analysis has joined several worlds into one job, and has numbered their ranks in turn.
    #[serde(skip)]
    pub world: Option<World>,
}

/// One of several worlds that are judged together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct World {
    /// The number that its rank 0 has among the ranks of all.
    pub first: u32,
    pub job: JobId,
}

/// What a process did between two looks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motion {
    /// The process entered or left a call, so its books may not fit together.
    pub moved: bool,
    /// The threads that worked outside MPI, even if they polled.
    pub computing: Vec<u32>,
    /// The threads that slept throughout, and that only another thread of the process can wake.
    pub parked: Vec<u32>,
    /// Of all threads together.
    pub major_faults: u64,
    /// The process had moved by the time that its stacks were taken, so they are not those of its calls.
    pub is_trace_later: bool,
}

impl Process {
    /// Empty unless they were taken.
    pub fn stacks(&self) -> &[Stack] {
        if let Some(Trace::Stacks(stacks)) = self.trace.as_deref() { stacks } else { &[] }
    }

    /// The sites in the process's books and stacks.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.books.sites().chain(self.stacks().iter().flat_map(|stack| &stack.frames).map(|frame| frame.site))
    }

    /// Whether a thread worked outside MPI between two looks.
    pub fn is_computing(&self) -> bool {
        self.motion.as_ref().is_some_and(|motion| !motion.computing.is_empty())
    }

    pub fn is_history_cut(&self) -> bool {
        self.books.threads.iter().any(|thread| thread.is_history_cut)
    }

    pub fn is_unmonitored(&self) -> bool {
        self.books.losses.contains_key(&Loss::Unmonitored)
    }

    /// `modules` are those that the frames lie in. They join the modules of the calls, so that one look-up serves all
    /// sites.
    pub fn set_trace(&mut self, trace: Trace, modules: &[Module]) {
        self.books.modules.retain(|module| !module.is_script() || module.function.is_some());
        self.add_modules(modules);
        self.trace = Some(Box::new(trace));
    }

    /// Takes over the profile that a later look has found. Its books must have the same base.
    pub fn adopt_profile(&mut self, later: Self) {
        self.add_modules(&later.books.modules);
        for (id, comm) in later.books.communicators.iter() {
            if !self.books.communicators.contains_key(id) {
                self.books.communicators.insert(*id, comm.clone());
            }
        }
        self.books.profile = later.books.profile;
    }

    /// Likewise for its histories. If the process has moved only since its second look, they do not
    /// lead up to its calls, and it counts as having moved.
    pub fn adopt_histories(&mut self, later: &Self) {
        self.add_modules(&later.books.modules);
        for thread in self.books.threads.iter_mut().filter(|thread| thread.is_history_cut) {
            if let Some(found) = later.books.threads.iter().find(|found| found.tid == thread.tid) {
                (thread.history, thread.is_history_cut) = (found.history.clone(), false);
                if found.serial != thread.serial {
                    let ahead = found.serial.wrapping_sub(thread.serial) as i64;
                    thread.history.iter_mut().for_each(|past| past.position = past.position.wrapping_add(ahead));
                    self.motion.iter_mut().for_each(|motion| motion.moved = true);
                }
            }
        }
    }

    /// A module that is known stays as it is: the shim has read its build id from memory.
    fn add_modules(&mut self, modules: &[Module]) {
        for module in modules {
            if self.books.modules.iter().all(|known| known.end <= module.start || module.end <= known.start) {
                self.books.modules.push(module.clone());
            }
        }
    }
}
