//! The state of a process that has started MPI.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::snapshot::{FormingGroup, Identity};
use mpitask_shm::{Region, Store};
use rustc_hash::FxHashMap;

use crate::format::{MpiFormat, ValidHandle};
use crate::namesakes::Namesakes;
use crate::queries::{OwnedGroup, Queries};

pub static RANK: OnceLock<Option<Rank>> = OnceLock::new();
/// Set in a forked child, which shares its parent's region and must not write to it.
pub static FORKED: AtomicBool = AtomicBool::new(false);
/// Whether several threads may be in MPI at once.
pub static CONCURRENT: AtomicBool = AtomicBool::new(true);

pub struct Rank {
    pub region: &'static Region,
    pub abi: Abi,
    pub format: MpiFormat,
    pub queries: Queries,
    pub comm_world: ValidHandle,
    pub comm_self: ValidHandle,
    pub comm_null: u64,
    pub datatype_null: u64,
    pub group_null: u64,
    /// `__cxa_get_globals`, if the program has a C++ runtime.
    pub exception_state: Option<extern "C" fn() -> usize>,
    /// Set by `MPITASK_GROUP_LIMIT`.
    pub group_limit: Option<u32>,
    pub objects: Mutex<Objects>,
}

/// What changes only when the program makes or frees an object. Never locked across an MPI call.
pub struct Objects {
    pub store: Store,
    pub identity: Identity,
    /// `MPI_COMM_WORLD` exists.
    pub initialized: bool,
    pub sessions: Vec<ValidHandle>,
    /// How many objects have been made from each live communicator, by its id in this process.
    pub children: FxHashMap<u32, u64>,
    pub namesakes: Namesakes,
    pub forming: Vec<FormingGroup>,
    /// The numbers of the published functions of scripts, by file and name.
    pub script_functions: FxHashMap<(String, String), u16>,
    /// How many paths through libraries have been published.
    pub paths: u16,
}

impl Rank {
    pub fn get() -> Option<&'static Self> {
        RANK.get()?.as_ref().filter(|_| !FORKED.load(Relaxed))
    }

    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The group that world ranks are positions in.
    pub fn world(&self) -> Option<OwnedGroup<'_>> {
        let (initialized, session) = {
            let objects = self.objects();
            (objects.initialized, objects.sessions.first().copied())
        };
        if initialized { self.queries.group(self.comm_world) } else { self.queries.world_of_session(session?) }
    }
}

impl Objects {
    pub fn change_identity(&mut self, change: impl FnOnce(&mut Identity)) {
        change(&mut self.identity);
        self.store.set_identity(&self.identity);
    }
}
