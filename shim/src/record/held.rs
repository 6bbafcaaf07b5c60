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
use crate::rank::CONCURRENT;
use crate::thread::{Member, Recorder};

/// Where a call keeps the entries that it holds.
pub trait Storage: Copy {
    /// Whether an entry is looked for beyond its usual place. That takes a function call, around which the
    /// program's arguments would have to be saved.
    const SEARCHES: bool;

    /// Positions are added in descending order. `offset` is the entry's in the table.
    fn add(&mut self, position: usize, offset: u32, slot: &'static RequestSlot);

    /// Shows `visit` each entry and its position, which is below `count`, in ascending order. It says whether it has freed the entry.
    fn each(self, recorder: Recorder, count: usize, visit: impl FnMut(&RequestSlot, usize) -> bool);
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
        slot.set_link(position, self.0);
        self.0 = offset;
    }

    #[inline(always)]
    fn each(self, recorder: Recorder, count: usize, mut visit: impl FnMut(&RequestSlot, usize) -> bool) {
        let (mut next, region) = (self.0, recorder.region());
        // The links lie in shared memory, so neither they nor their number are trusted.
        for _ in 0..count {
            let Some(slot) = region.requests.at(region.annex(), next) else { break };
            let offset = std::mem::replace(&mut next, slot.next());
            // An error handler may have freed it.
            if slot.key().load(Relaxed) != 0 && visit(slot, slot.position()) {
                region.requests.note_freed(offset, CONCURRENT.load(Relaxed));
            }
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
    fn each(self, _: Recorder, count: usize, mut visit: impl FnMut(&RequestSlot, usize) -> bool) {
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
    fn each(self, _: Recorder, _: usize, mut visit: impl FnMut(&RequestSlot, usize) -> bool) {
        if let Some(slot) = self {
            visit(slot, 0);
        }
    }
}

/// A call's requests, from before the library is called until what has become of them is in the books.
///
/// It is lent and not moved, since each move of a set would copy it on the stack.
pub trait Held {
    /// Whether some request can still complete.
    fn is_active(&self) -> bool;
    /// The call returns when any request is complete, and one that has no entry may be.
    fn is_partial(&self, call: &Invocation) -> bool;
    /// Calls the library. If an error handler throws, nothing counts as complete.
    fn forward(&self, call: &Invocation) -> c_int;
    /// Ends a call that has returned `code`.
    fn finish(&mut self, call: &Invocation, code: c_int);
    /// Ends a test that has completed nothing, though it may have freed something.
    fn finish_incomplete(&mut self, has_failed: bool);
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
    is_partial: bool,
    /// Some entry was not in its usual place, and the storage does not search.
    pub has_given_up: bool,
}

impl<'a> HeldRequests<'a, Chain> {
    /// Holds the request at `position` for the set that has `mark`.
    #[inline(always)]
    pub fn member(recorder: Recorder, handles: RequestHandles<'a>, position: usize, mark: Mark) -> Member {
        let mut held = Self::none(recorder, handles, mark, Chain::EMPTY);
        held.hold(true, position);
        let offset = Some(held.entries.0).filter(|offset| *offset != Chain::EMPTY.0);
        Member { offset, state: held.states, is_partial: held.is_partial }
    }

    /// One copy of [`Self::settle`], for all calls on sets.
    #[inline(never)]
    pub fn settle_apart(self, completed: Completed, statuses: Statuses) {
        self.settle(completed, statuses);
    }
}

impl<S: Storage> Held for HeldRequests<'_, S> {
    #[inline(always)]
    fn is_active(&self) -> bool {
        self.states.is_active()
    }

    #[inline(always)]
    fn is_partial(&self, _: &Invocation) -> bool {
        self.is_partial
    }

    #[inline(always)]
    fn forward(&self, call: &Invocation) -> c_int {
        let held = *self;
        if held.states.needs_status() {
            held.recorder.provide_statuses(call);
        }
        call.forward_or_else(
            #[inline(always)]
            // A copy made only then keeps `self` in registers on the usual path.
            move || Self { states: SlotState::NONE, ..held }.abandon(),
        )
    }

    #[inline(always)]
    fn finish(&mut self, call: &Invocation, code: c_int) {
        if call.spec().kind == Kind::RequestFree && self.is_active() && code == SUCCESS {
            let recorder = self.recorder;
            self.each(|slot, _| {
                slot.call().iter().for_each(|made_by| recorder.slot().note_freed(made_by));
                false
            });
        }
        self.settle(Completed::by(call, code), call.statuses());
    }

    #[inline(always)]
    fn finish_incomplete(&mut self, has_failed: bool) {
        // Of several requests, a test that fails may still have freed some.
        if has_failed && self.handles.count() == 1 {
            self.release()
        } else {
            self.settle(Completed::None, Statuses::NONE)
        }
    }
}

impl<'a, S: Storage> HeldRequests<'a, S> {
    #[inline(always)]
    pub fn none(recorder: Recorder, handles: RequestHandles<'a>, mark: Mark, entries: S) -> Self {
        Self { recorder, handles, mark, entries, states: SlotState::NONE, is_partial: false, has_given_up: false }
    }

    /// Holds the entries of `handles`, which are those of `call`, for the call with number `serial`.
    #[inline(always)]
    pub fn begin(recorder: Recorder, call: &Invocation, handles: RequestHandles<'a>, serial: u64, entries: S) -> Self {
        let mut held = Self::none(recorder, handles, recorder.mark(serial), entries);
        for position in (0..handles.count()).rev() {
            held.hold(call.spec().waits_for_any(), position);
            if held.has_given_up {
                break;
            }
        }
        held
    }

    #[inline(always)]
    fn hold(&mut self, waits_for_any: bool, position: usize) {
        let (region, format) = (self.recorder.region(), self.recorder.format());
        let Some(handle) = self.handles.get(position, format) else { return };
        if let Some(entry) = requests::at_home(region, handle) {
            self.add(waits_for_any, position, entry);
        } else if format.is_inert(handle) {
            self.is_partial |= waits_for_any && handle != format.request_null;
        } else if !S::SEARCHES {
            cold_path();
            self.has_given_up = true;
        } else if let Some(entry) = requests::search(region, handle, self.handles.address(position, format), self.mark)
        {
            self.add(waits_for_any, position, entry);
        } else {
            self.states = self.states.or(RequestState::Active.into());
            self.is_partial |= waits_for_any;
        }
    }

    #[inline(always)]
    pub fn add(&mut self, waits_for_any: bool, position: usize, (offset, slot): (u32, &'static RequestSlot)) {
        let state = slot.state();
        if state == SlotState::SHARED {
            self.is_partial |= waits_for_any;
        } else {
            self.states = self.states.or(state);
            self.entries.add(position, offset, slot);
            slot.hold(self.mark);
        }
    }

    #[cold]
    #[inline(never)]
    fn abandon(self) {
        self.settle(Completed::None, Statuses::NONE);
    }

    /// Lets go of requests that are known to be as they were.
    #[inline(always)]
    pub fn release(self) {
        self.each(
            #[inline(always)]
            |slot, _| {
                slot.let_go(self.mark);
                false
            },
        );
    }

    #[inline(always)]
    fn each(self, visit: impl FnMut(&RequestSlot, usize) -> bool) {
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
                    slot.free();
                    return true;
                }
                if let Some(at) = completed.status_of(position).filter(|_| slot.state().is_active()) {
                    self.count_outcome(slot, statuses, Some(at));
                    slot.set_state(RequestState::Inactive.into());
                }
                slot.let_go(self.mark);
                false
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
pub enum Completed<'a> {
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
    pub fn by(call: &'a Invocation, code: c_int) -> Self {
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

    /// Of a call on `count` requests.
    #[inline(always)]
    pub fn add_positions(self, count: usize, positions: &mut Vec<u32>) {
        match self {
            Self::None => {}
            Self::All => positions.extend(0..count as u32),
            Self::One(position) => positions.push(position as u32),
            Self::Listed { indices, .. } => {
                positions.extend((0..indices.count()).filter_map(|at| Some(indices.get(at)? as u32)))
            }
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
