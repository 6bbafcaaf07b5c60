//! The Wait and Test families, and `MPI_Request_free`.
//!
//! The library overwrites the handles of the requests that it completes, so their entries are looked up
//! beforehand. They are chained through the table itself, which needs no memory for any number of them,
//! and marked, which tells the reader what the call waits for.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::{Mark, RawCall, RequestSlot, Slot, SlotState};

use super::polling::key_of;
use super::requests::{self, Handles};
use super::{SUCCESS, arguments};
use crate::invocation::{Argument, Invocation};
use crate::thread::Recorder;

const END: u32 = u32::MAX;

#[inline(always)]
pub fn wait(recorder: Recorder, call: &Invocation) -> c_int {
    let held = Held::all(recorder, call, recorder.next_serial());
    held.provide_statuses(call);
    let detail = held.is_partial.into();
    let inside = recorder.enter(&RawCall { detail, ..arguments::describe(recorder.format(), call) });
    let code = held.forward(call);
    drop(inside);
    held.complete(call, code);
    code
}

#[inline(always)]
pub fn test(recorder: Recorder, call: &Invocation) -> c_int {
    let key = key_of(recorder.format(), call);
    let earlier = recorder.earlier_poll(key);
    let held = Held::all(recorder, call, earlier.unwrap_or(recorder.next_serial()));
    held.provide_statuses(call);
    // A loop over an array also tests those that are done. That is not progress, and must not end it.
    let inside = if held.states.is_active() { Some(recorder.enter_poll(call, key, earlier)) } else { None };
    let code = held.forward(call);
    if inside.is_some_and(|inside| !recorder.finish_poll(call, &inside, code)) {
        held.complete(call, code);
    } else {
        held.settle(Completed::None);
    }
    code
}

/// Ends a call that has held only `slot`, which is at home. `status` is the call's status argument, if it has completed the request.
#[cold]
#[inline(never)]
pub(super) fn settle_one(recorder: Recorder, request: Argument, slot: &RequestSlot, status: Option<Argument>) {
    let Some(mark) = slot.holder() else { return };
    slot.hold(mark, END.into());
    let (handles, first) = (Handles::one_at(request), recorder.region().requests.offset_of(slot));
    let held = Held { recorder, handles, mark, first, states: slot.state(), is_partial: false };
    let completed = if status.is_some() { Completed::All } else { Completed::None };
    // The entry may have come to need a status only during the call, when none had been provided.
    held.count_outcomes(completed, status.filter(|given| given.word() != u64::from(recorder.format().status_ignore)));
    held.settle(completed);
}

/// Which of its requests a call says that it has completed.
#[derive(Clone, Copy)]
enum Completed {
    None,
    All,
    One(usize),
    /// `skip` of them come before the position last asked about, if they are `sorted`.
    Listed {
        indices: Argument,
        count: usize,
        sorted: bool,
        skip: usize,
    },
}

impl Completed {
    #[inline(always)]
    fn by(call: &Invocation, code: c_int) -> Self {
        // Not given `call`, which would then have to be kept in memory.
        let number = |output: Option<Argument>| usize::try_from(output?.int_at(0)?).ok();
        if code != SUCCESS || matches!(call.spec().kind, Kind::Peek | Kind::RequestFree) {
            Self::None
        } else if let Some(indices) = call.get(Role::Indices) {
            let count = number(call.get(Role::Outcount)).unwrap_or(0);
            Self::Listed { indices, count, sorted: (0..count).map(|at| indices.int_at(at)).is_sorted(), skip: 0 }
        } else if call.spec().has(Role::Index) {
            number(call.get(Role::Index)).map_or(Self::None, Self::One)
        } else {
            Self::All
        }
    }

    /// Which status is that of the request at `position`, if it is complete. Positions must be asked
    /// about in ascending order.
    #[inline(always)]
    fn status_of(&mut self, position: usize) -> Option<usize> {
        match self {
            Self::None => None,
            Self::All => Some(position),
            Self::One(index) => (*index == position).then_some(0),
            Self::Listed { indices, count, sorted: false, .. } => {
                (0..*count).find(|at| indices.int_at(*at) == Some(position as i32))
            }
            Self::Listed { indices, count, skip, .. } => {
                *skip = (*skip..*count).find(|at| indices.int_at(*at) >= Some(position as i32)).unwrap_or(*count);
                Some(*skip).filter(|at| at < count && indices.int_at(*at) == Some(position as i32))
            }
        }
    }
}

/// The entries of a call's requests.
#[derive(Clone, Copy)]
struct Held {
    recorder: Recorder,
    handles: Handles,
    mark: Mark,
    first: u32,
    /// Those of all its requests, combined.
    states: SlotState,
    /// The call returns when any request is complete, and one that has no entry may be.
    is_partial: bool,
}

impl Held {
    #[inline(always)]
    fn all(recorder: Recorder, call: &Invocation, serial: u64) -> Self {
        let handles = Handles::of(call);
        let mut held = Self {
            recorder,
            handles,
            mark: recorder.mark(serial),
            first: END,
            states: SlotState::default(),
            is_partial: false,
        };
        let region = recorder.region();
        for position in (0..handles.length).rev() {
            let Some(handle) = handles.at(position, recorder.format()) else { break };
            if let Some(entry) = requests::at_home(region, handle) {
                held.add(call, position, entry);
            } else if recorder.format().is_inert(handle) {
                held.is_partial |= call.spec().waits_for_any() && handle != recorder.format().request_null;
            } else if let Some(entry) = requests::search(region, handle, held.mark) {
                held.add(call, position, entry);
            } else {
                held.states = held.states.or(RequestState::Active.into());
                held.is_partial |= call.spec().waits_for_any();
            }
        }
        held
    }

    #[inline(always)]
    fn add(&mut self, call: &Invocation, position: usize, (offset, slot): (u32, &RequestSlot)) {
        let state = slot.state();
        self.is_partial |= call.spec().waits_for_any() && state == SlotState::SHARED;
        if state != SlotState::SHARED {
            self.states = self.states.or(state);
            slot.hold(self.mark, (position as u64) << 32 | u64::from(self.first));
            self.first = offset;
        }
    }

    #[inline(always)]
    fn forward(self, call: &Invocation) -> c_int {
        let unwinding = OnUnwind(self);
        let code = call.forward();
        std::mem::forget(unwinding);
        code
    }

    #[inline(always)]
    fn provide_statuses(self, call: &Invocation) {
        if self.states.needs_status() {
            let count = if call.spec().has(Role::Statuses) { self.handles.length } else { 1 };
            self.recorder.provide_statuses(call, count);
        }
    }

    /// Shows `visit` each entry, its position, and whether the library has freed its request.
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(&RequestSlot, usize, bool)) {
        let (mut next, format, region) = (self.first, self.recorder.format(), self.recorder.region());
        // The links lie in shared memory, so neither they nor their number are trusted.
        for _ in 0..self.handles.length {
            let Some(slot) = region.requests.at(region.annex(), next) else { break };
            let link = slot.link();
            let position = (link >> 32) as usize;
            next = link as u32;
            let is_live =
                position < self.handles.length && self.handles.at(position, format) == Some(slot.key().load(Relaxed));
            visit(slot, position, !is_live);
        }
    }

    #[inline(always)]
    fn complete(self, call: &Invocation, code: c_int) {
        let completed = Completed::by(call, code);
        if self.states.needs_status() {
            crate::cold_path();
            // A copy made here keeps `self` in registers on the usual path.
            Self { ..self }.count_outcomes(completed, call.status());
        }
        if call.spec().kind == Kind::RequestFree && self.states.is_active() && code == SUCCESS {
            self.each(|slot, _, _| slot.call().iter().for_each(|made_by| self.recorder.slot().note_freed(made_by)));
        }
        self.settle(completed);
    }

    #[inline(never)]
    fn count_outcomes(self, mut completed: Completed, statuses: Option<Argument>) {
        let size = usize::from(self.recorder.format().status_size);
        self.each(|slot, position, is_freed| {
            let status = completed.status_of(position).zip(statuses).map(|(at, first)| first.advanced(at * size));
            if let Some(made_by) = slot.call().filter(|_| slot.state().needs_status() && (is_freed || status.is_some()))
            {
                self.recorder.count_outcome(&made_by, slot.state() == RequestState::Cancelling.into(), status);
            }
        });
    }

    #[cold]
    #[inline(never)]
    fn abandon(self) {
        self.count_outcomes(Completed::None, None);
        self.settle(Completed::None);
    }

    #[inline(always)]
    fn settle(self, mut completed: Completed) {
        self.each(
            #[inline(always)]
            |slot, position, is_freed| {
                if is_freed {
                    return slot.free();
                }
                if completed.status_of(position).is_some() && slot.state().is_active() {
                    slot.set_state(RequestState::Inactive.into());
                }
                slot.let_go(self.mark);
            },
        );
    }
}

/// Lets go of the entries if an error handler throws.
struct OnUnwind(Held);

impl Drop for OnUnwind {
    #[inline(always)]
    fn drop(&mut self) {
        // As in `complete`.
        Held { ..self.0 }.abandon();
    }
}
