//! All that a rank keeps for the checks, behind one lock.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use mpitask_protocol::ids::{Site, WorldRank};
use rustc_hash::FxHashMap;

use super::contexts::Contexts;
use super::datatypes::Datatypes;
use super::library::Library;
use super::notes::Notes;
use super::objects::Objects;
use super::operations::{Gate, Tracked};
use super::pairing::Pairing;
use super::targets::Incoming;
use super::uses::Uses;
use super::violations::Violations;
use super::windows::Windows;
use crate::loader::elf::with_module_at;
use crate::rank::Rank;

pub struct Checker {
    pub rank: &'static Rank,
    pub own_rank: WorldRank,
    pub library: Library,
    pub books: CheckBooks,
}

#[derive(Default)]
pub struct CheckBooks {
    pub contexts: Contexts,
    pub datatypes: Datatypes,
    pub notes: Notes,
    pub pairing: Pairing,
    pub uses: Uses,
    pub windows: Windows,
    pub incoming: Incoming,
    pub objects: Objects,
    pub violations: Violations,
    /// By handle. A call that may complete a request takes it out meanwhile, since another thread may get the same handle.
    pub requests: FxHashMap<u64, Box<Tracked>>,
    /// Those that no request of the program's waits for, the oldest first.
    pub loose_gates: Vec<Gate>,
    /// The messages that matched probes have taken.
    pub probed: FxHashMap<u64, super::pairing::ReceiveId>,
}

static CHECKER: Mutex<Option<Checker>> = Mutex::new(None);

thread_local! {
    /// The library may run a callback while the checks ask it something, and that may call MPI.
    static IS_LOCKED: Cell<bool> = const { Cell::new(false) };
}

pub fn set_checker(checker: Option<Checker>) {
    *CHECKER.lock().unwrap_or_else(PoisonError::into_inner) = checker;
}

/// `None` before `MPI_Init` and after the audit. `work` must not wait for another rank.
pub fn with_checker<T>(work: impl FnOnce(&mut Checker) -> Option<T>) -> Option<T> {
    (!IS_LOCKED.replace(true)).then_some(())?;
    let outcome = CHECKER.lock().unwrap_or_else(PoisonError::into_inner).as_mut().and_then(work);
    IS_LOCKED.set(false);
    outcome
}

pub fn update(work: impl FnOnce(&mut Checker)) {
    with_checker(|checker| {
        work(checker);
        Some(())
    });
}

/// Whether the user has let the calls of the code at `maker` be buffered as usual.
pub fn is_lenient(maker: Site) -> bool {
    static NAMES: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
        let value = std::env::var(mpitask_protocol::environment::CHECK).unwrap_or_default();
        value.split(':').skip(1).map(str::to_owned).collect()
    });
    static KNOWN: Mutex<FxHashMap<u64, bool>> = Mutex::new(FxHashMap::with_hasher(rustc_hash::FxBuildHasher));
    let is_named = || {
        let path = with_module_at(maker.0 as usize, |module| module.path.to_string_lossy().into_owned());
        let executable = || std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
        let path = path.filter(|path| !path.is_empty()).unwrap_or_else(executable);
        NAMES.iter().any(|name| path.contains(name))
    };
    !NAMES.is_empty() && *KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(maker.0).or_insert_with(is_named)
}
