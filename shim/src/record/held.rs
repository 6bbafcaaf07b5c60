//! The requests that a wait or a test holds, and what becomes of them.
//!
//! The library overwrites the handles of the requests that it completes, so their entries are looked up beforehand.
//! They are marked meanwhile, which tells the reader what the call waits for.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::{Mark, RequestSlot, Slot, SlotState};

use super::{counts, requests};
use crate::cold_path;
use crate::invocation::{Indices, Invocation, RequestHandles, SUCCESS, Statuses};
use crate::thread::Recorder;

/// Where a call keeps the entries that it holds.
pub trait Storage: Copy {
    /// Whether an entry is looked for beyond its usual place. That takes a function call, around which the
    /// program's arguments would have to be saved.
    const SEARCHES: bool;

    /// Positions are added in descending order. `offset` is the entry's in the table.
    fn add(&mut self, position: usize, offset: u32, slot: &'static RequestSlot);

    /// Shows `visit` each entry and its position, which is below `count`, in ascending order.
    fn each(self, recorder: Recorder, count: usize, visit: impl FnMut(&RequestSlot, usize));
}

/// Chained through the table itself, which needs no memory for any number of entries. This is the offset of the first.
#[derive(Clone, Copy)]
pub struct Chain(u32);

impl Chain {
    pub const EMPTY: Self = Self(u32::MAX);
}

impl Storage for Chain {
    const SEARCHES: bool = true;

    #[inline(always)]
    fn add(&mut self, position: usize, offset: u32, slot: &'static RequestSlot) {
        slot.set_link((position as u64) << 32 | u64::from(self.0));
        self.0 = offset;
    }

    #[inline(always)]
    fn each(self, recorder: Recorder, count: usize, mut visit: impl FnMut(&RequestSlot, usize)) {
        let (mut next, region) = (self.0, recorder.region());
        // The links lie in shared memory, so neither they nor their number are trusted.
        for _ in 0..count {
            let Some(slot) = region.requests.at(region.annex(), next) else { break };
            let link = slot.link();
            next = link as u32;
            visit(slot, (link >> 32) as usize);
        }
    }
}

/// An array with a cell for each position.
impl Storage for &[Cell<Option<&'static RequestSlot>>] {
    const SEARCHES: bool = false;

    #[inline(always)]
    fn add(&mut self, position: usize, _: u32, slot: &'static RequestSlot) {
        self.get(position).inspect(|cell| cell.set(Some(slot)));
    }

    #[inline(always)]
    fn each(self, _: Recorder, count: usize, mut visit: impl FnMut(&RequestSlot, usize)) {
        for position in 0..count {
            if let Some(slot) = self.get(position).and_then(Cell::get) {
                visit(slot, position);
            }
        }
    }
}

/// The entry of a call's only request.
impl Storage for Option<&'static RequestSlot> {
    const SEARCHES: bool = false;

    #[inline(always)]
    fn add(&mut self, _: usize, _: u32, slot: &'static RequestSlot) {
        *self = Some(slot);
    }

    #[inline(always)]
    fn each(self, _: Recorder, _: usize, mut visit: impl FnMut(&RequestSlot, usize)) {
        if let Some(slot) = self {
            visit(slot, 0);
        }
    }
}

/// The entries of a call's requests.
#[derive(Clone, Copy)]
pub struct HeldRequests<'a, S> {
    recorder: Recorder,
    handles: RequestHandles<'a>,
    mark: Mark,
    entries: S,
    /// Those of all the requests, combined.
    states: SlotState,
    /// The call returns when any request is complete, and one that has no entry may be.
    pub is_partial: bool,
    /// Some entry was not in its usual place, and the storage does not search.
    pub has_given_up: bool,
}

impl<'a, S: Storage> HeldRequests<'a, S> {
    /// Holds the entries of `handles`, which are those of `call`, for the call with number `serial`.
    #[inline(always)]
    pub fn begin(recorder: Recorder, call: &Invocation, handles: RequestHandles<'a>, serial: u64, entries: S) -> Self {
        let (mark, states) = (recorder.mark(serial), SlotState::default());
        let mut held = Self { recorder, handles, mark, entries, states, is_partial: false, has_given_up: false };
        let (region, waits_for_any) = (recorder.region(), call.spec().waits_for_any());
        for position in (0..handles.count()).rev() {
            let Some(handle) = handles.get(position, recorder.format()) else { break };
            if let Some(entry) = requests::at_home(region, handle) {
                held.add(waits_for_any, position, entry);
            } else if recorder.format().is_inert(handle) {
                held.is_partial |= waits_for_any && handle != recorder.format().request_null;
            } else if !S::SEARCHES {
                cold_path();
                held.has_given_up = true;
                break;
            } else if let Some(entry) = requests::search(region, handle, mark) {
                held.add(waits_for_any, position, entry);
            } else {
                held.states = held.states.or(RequestState::Active.into());
                held.is_partial |= waits_for_any;
            }
        }
        held
    }

    #[inline(always)]
    fn add(&mut self, waits_for_any: bool, position: usize, (offset, slot): (u32, &'static RequestSlot)) {
        let state = slot.state();
        if state == SlotState::SHARED {
            self.is_partial |= waits_for_any;
        } else {
            self.states = self.states.or(state);
            slot.hold(self.mark);
            self.entries.add(position, offset, slot);
        }
    }

    pub fn count(self) -> usize {
        self.handles.count()
    }

    /// Whether some request can still complete.
    #[inline(always)]
    pub fn is_active(self) -> bool {
        self.states.is_active()
    }

    /// Calls the library. If an error handler throws, nothing counts as complete.
    #[inline(always)]
    pub fn forward(self, call: &Invocation) -> c_int {
        if self.states.needs_status() {
            self.recorder.provide_statuses(call);
        }
        call.forward_or_else(
            #[inline(always)]
            // A copy made only then keeps `self` in registers on the usual path.
            move || Self { states: SlotState::default(), ..self }.abandon(),
        )
    }

    #[cold]
    #[inline(never)]
    fn abandon(self) {
        self.settle(Completed::None, Statuses::NONE);
    }

    /// Ends a call that has returned `code`.
    #[inline(always)]
    pub fn finish(self, call: &Invocation, code: c_int) {
        if call.spec().kind == Kind::RequestFree && self.is_active() && code == SUCCESS {
            self.each(|slot, _| slot.call().iter().for_each(|made_by| self.recorder.slot().note_freed(made_by)));
        }
        self.settle(Completed::by(call, code), call.statuses());
    }

    /// Ends a call that has completed nothing, though it may have freed something.
    #[inline(always)]
    pub fn finish_incomplete(self) {
        self.settle(Completed::None, Statuses::NONE);
    }

    /// Lets go of requests that are known to be as they were.
    #[inline(always)]
    pub fn release(self) {
        self.each(
            #[inline(always)]
            |slot, _| slot.let_go(self.mark),
        );
    }

    #[inline(always)]
    fn each(self, visit: impl FnMut(&RequestSlot, usize)) {
        self.entries.each(self.recorder, self.handles.count(), visit);
    }

    #[inline(always)]
    fn is_freed(self, slot: &RequestSlot, position: usize) -> bool {
        self.handles.get(position, self.recorder.format()) != Some(slot.key().load(Relaxed))
    }

    /// For a request that is over. `at` says which of the statuses is the request's, if it has one.
    #[inline(always)]
    fn count_outcome(self, slot: &RequestSlot, statuses: Statuses, at: Option<usize>) {
        // Not `self.states`: the request may have been cancelled since.
        if slot.state().needs_status() {
            count_from_status(self.recorder, slot, statuses, at);
        }
    }

    #[inline(always)]
    fn settle(self, mut completed: Completed, statuses: Statuses) {
        self.each(
            #[inline(always)]
            |slot, position| {
                if self.is_freed(slot, position) {
                    self.count_outcome(slot, statuses, completed.status_of(position));
                    return slot.free();
                }
                if let Some(at) = completed.status_of(position).filter(|_| slot.state().is_active()) {
                    self.count_outcome(slot, statuses, Some(at));
                    slot.set_state(RequestState::Inactive.into());
                }
                slot.let_go(self.mark);
            },
        );
    }
}

#[cold]
#[inline(never)]
fn count_from_status(recorder: Recorder, slot: &RequestSlot, statuses: Statuses, at: Option<usize>) {
    if let Some(made_by) = slot.call() {
        let status = at.and_then(|at| statuses.get(at, recorder.format()));
        counts::count_outcome(recorder, &made_by, slot.state() == RequestState::Cancelling.into(), status);
    }
}

/// Which of its requests a call says that it has completed.
#[derive(Clone, Copy)]
enum Completed<'a> {
    None,
    All,
    One(usize),
    /// `skip` of the indices come before the position last asked about, if they are `sorted`.
    Listed {
        indices: Indices<'a>,
        sorted: bool,
        skip: usize,
    },
}

impl<'a> Completed<'a> {
    #[inline(always)]
    fn by(call: &'a Invocation, code: c_int) -> Self {
        if code != SUCCESS || matches!(call.spec().kind, Kind::Peek | Kind::RequestFree) {
            Self::None
        } else if call.spec().has(Role::Indices) {
            let Some(indices) = call.completed_indices() else { return Self::None };
            Self::Listed { indices, sorted: (0..indices.count()).map(|at| indices.get(at)).is_sorted(), skip: 0 }
        } else if call.spec().has(Role::Index) {
            call.completed_index().map_or(Self::None, Self::One)
        } else {
            Self::All
        }
    }

    /// Which status is that of the request at `position`, if the request is complete. Positions must be asked
    /// about in ascending order.
    #[inline(always)]
    fn status_of(&mut self, position: usize) -> Option<usize> {
        let wanted = Some(position as i32);
        match self {
            Self::None => None,
            Self::All => Some(position),
            Self::One(index) => (*index == position).then_some(0),
            Self::Listed { indices, sorted: false, .. } => (0..indices.count()).find(|at| indices.get(*at) == wanted),
            Self::Listed { indices, skip, .. } => {
                *skip = (*skip..indices.count()).find(|at| indices.get(*at) >= wanted).unwrap_or(indices.count());
                Some(*skip).filter(|at| indices.get(*at) == wanted)
            }
        }
    }
}
