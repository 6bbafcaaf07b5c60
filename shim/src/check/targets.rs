//! Compares, at a window's target, the operations of different origins that nothing puts in order.
//!
//! Such are those between the same two fences. Under locks, they are those that origins make after the same collective, before
//! one of them can have learnt what another has done: from a call, or from a change in its own windows.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{EpochStep, Kind, Role};
use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::{CommId, WorldRank};
use mpitask_protocol::snapshot::{Call, Detail};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::contexts::Contexts;
use super::datatypes::Footprint;
use super::intercepted::ProgramsCall;
use super::notes::Note;
use super::state::Checker;
use super::uses::{Access, Use, UseId};

/// A target is told of so many pieces of one operation.
const MOST_PIECES: usize = 64;
/// A note may be late, and another from an origin that is ahead. So a target keeps so many stretches of each window.
const KEPT_STRETCHES: usize = 4;
/// After a collective, an origin tells of so many operations under locks.
const MOST_LOCKED: u64 = 255;

/// Names the last collective, while this rank has learnt nothing since. The low byte is how many operations may still be told of.
static LAST_COLLECTIVE: AtomicU64 = AtomicU64::new(0);

/// A window, and a time within which operations on it have no order.
#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub struct Stretch {
    pub window: CommId,
    pub time: u64,
}

#[derive(Serialize, Deserialize)]
pub struct RemoteAccess {
    stretch: Stretch,
    access: Access,
    /// In bytes from the window's start.
    pieces: Vec<Range<u64>>,
    call: Call,
}

/// What is done to this rank's windows: for each, its latest stretches.
#[derive(Default)]
pub struct Incoming(FxHashMap<CommId, VecDeque<(u64, Vec<UseId>)>>);

/// The time of an operation under a lock, if it can be compared with those of other origins.
pub fn locked_time() -> Option<u64> {
    let count_down = |word: u64| (word & MOST_LOCKED > 0).then(|| word - 1);
    LAST_COLLECTIVE.fetch_update(Relaxed, Relaxed, count_down).ok().map(|word| word | MOST_LOCKED)
}

/// A call has returned, which is the program's own if it is given.
pub fn note_return(call: Option<&ProgramsCall>) {
    let tells_nothing = |call: &ProgramsCall| match call.spec().kind {
        Kind::Epoch(EpochStep::Lock) => call.cited.detail != Some(Detail::ExclusiveLock),
        Kind::Epoch(EpochStep::Unlock | EpochStep::Flush) => true,
        Kind::Rma => matches!(call.function.short_name().trim_end_matches("_c"), "Put" | "Accumulate"),
        _ => false,
    };
    let name = |call: &ProgramsCall| {
        (call.spec().is_collective() && !call.spec().has(Role::Request)).then_some(())?;
        Some(fingerprint((Contexts::id_of(call)?, call.cited.number())) | MOST_LOCKED)
    };
    if !call.is_some_and(tells_nothing) {
        LAST_COLLECTIVE.store(call.and_then(name).unwrap_or(0), Relaxed);
    }
}

impl Checker {
    /// `pieces` are in the window of `target`, which may be this rank.
    pub fn tell_target(
        &mut self,
        target: WorldRank,
        stretch: Stretch,
        (access, pieces): (Access, impl Iterator<Item = Range<u64>>),
        call: Call,
    ) {
        let remote = RemoteAccess { stretch, access, pieces: pieces.take(MOST_PIECES).collect(), call };
        match remote.pieces.is_empty() {
            true => {}
            false if target == self.own_rank => self.note_remote_access(target, remote),
            false => _ = self.send_note(target, &Note::Access(remote)),
        }
    }

    pub fn note_remote_access(
        &mut self,
        origin: WorldRank,
        RemoteAccess { stretch, access, pieces, call }: RemoteAccess,
    ) {
        let footprint = Footprint { pieces: pieces.into(), overlaps_itself: false };
        let new = Use { space: fingerprint(stretch), access, footprint, rank: origin, call };
        let id = self.add_window_use(new, self.own_rank, |other| other.rank != origin);
        let stretches = self.books.incoming.0.entry(stretch.window).or_default();
        match stretches.iter_mut().find(|(time, _)| *time == stretch.time) {
            Some((_, ids)) => ids.extend(id),
            None => stretches.push_back((stretch.time, id.into_iter().collect())),
        }
        let outdated = stretches.drain(..stretches.len().saturating_sub(KEPT_STRETCHES));
        outdated.flat_map(|(_, ids)| ids).for_each(|id| _ = self.books.uses.remove(id));
    }

    /// `call` has freed a window.
    pub fn forget_incoming(&mut self, call: &ProgramsCall) -> Option<()> {
        self.read_notes();
        let stretches = self.books.incoming.0.remove(&Contexts::id_of(call)?)?;
        stretches.into_iter().flat_map(|(_, ids)| ids).for_each(|id| _ = self.books.uses.remove(id));
        Some(())
    }
}
