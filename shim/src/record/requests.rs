//! Enters requests in the table, and finds them again.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::snapshot::{Loss, RequestState};
use mpitask_shm::{Mark, RawCall, Region, RequestSlot, Slot, SlotState};

use super::SUCCESS;
use crate::handles::HandleFormat;
use crate::invocation::{Argument, Invocation};
use crate::rank::CONCURRENT;
use crate::thread::Recorder;

/// The requests that a call is given.
#[derive(Clone, Copy)]
pub struct Handles {
    /// An array, or the one handle that is passed by value.
    given: Argument,
    by_value: bool,
    pub length: usize,
}

impl Handles {
    #[inline(always)]
    pub fn of(call: &Invocation) -> Self {
        let (array, single) = (call.get(Role::Requests), call.get(Role::Polled));
        let given = array.or(single).unwrap_or(Argument::NULL);
        let length = call.get(Role::Length).map_or(1, |length| length.int().max(0) as usize);
        Self { given, by_value: single.is_some(), length }
    }

    pub fn one_at(given: Argument) -> Self {
        Self { given, by_value: false, length: 1 }
    }

    #[inline(always)]
    pub fn at(&self, position: usize, format: HandleFormat) -> Option<u64> {
        if self.by_value {
            Some(self.given.word() & format.mask)
        } else {
            self.given.handle_at(position, format.wide())
        }
    }
}

/// Enters the request that `call` has made, if it makes one.
#[inline(always)]
pub fn remember(recorder: Recorder, call: &Invocation, described: &RawCall, maker: Mark, ordinal: u32) {
    let state = if call.spec().persistent { RequestState::Unstarted.into() } else { started(recorder, described) };
    remember_as(state, recorder, call, described, maker, ordinal);
}

#[inline(always)]
pub fn remember_as(
    state: SlotState,
    recorder: Recorder,
    call: &Invocation,
    described: &RawCall,
    maker: Mark,
    ordinal: u32,
) {
    let (spec, format) = (call.spec(), recorder.format());
    let Some(handle) = call.get(Role::Request).and_then(|request| request.handle_at(0, format.wide())) else { return };
    if format.is_inert(handle) {
        return;
    }
    let home = recorder.region().requests.home(handle);
    let slot = if home.try_claim(handle, CONCURRENT.load(Relaxed)) {
        Some(home)
    } else {
        let is_own = spec.persistent || spec.kind == Kind::Recv && described.transfer.peer != format.proc_null;
        claim(recorder, handle, is_own)
    };
    if let Some(slot) = slot {
        if spec.persistent || spec.kind != Kind::Recv {
            slot.set_ordinal(ordinal);
        }
        slot.fill(maker, described, state);
    }
}

#[inline(always)]
fn started(recorder: Recorder, made_by: &RawCall) -> SlotState {
    if recorder.is_wildcard(made_by) { SlotState::WILDCARD } else { RequestState::Active.into() }
}

/// A handle that is already entered is one that the library shares among requests that are complete
/// at once, unless the new request is of a kind that always has its own.
#[cold]
#[inline(never)]
pub fn claim(recorder: Recorder, handle: u64, is_own: bool) -> Option<&'static RequestSlot> {
    let region = recorder.region();
    let entered = region.find(&region.requests, handle, |slot| slot.is_idle_entry_of(handle));
    if let Some(slot) = entered {
        slot.make_shared();
        return is_own.then_some(slot);
    }
    let slot = region.place(&region.requests, handle, |slot| slot.try_claim(handle, CONCURRENT.load(Relaxed)));
    if slot.is_none() {
        region.count_loss(Loss::Requests);
    }
    slot
}

/// The entry of a request that the program holds, and its offset, if it is in the usual place. One that some call is
/// waiting for is not it: the library has completed that one and reused its handle.
#[inline(always)]
pub fn at_home(region: &Region, handle: u64) -> Option<(u32, &RequestSlot)> {
    let home = region.requests.home(handle);
    home.is_idle_entry_of(handle).then(|| (region.requests.offset_of_home(handle), home))
}

#[cold]
#[inline(never)]
pub fn search(region: &Region, handle: u64, asker: Mark) -> Option<(u32, &RequestSlot)> {
    // A call of this thread's that was left by `longjmp` never let go.
    let abandoned = |slot: &RequestSlot| slot.holder().is_some_and(|by| by.thread() == asker.thread() && by != asker);
    let found = (region.requests.find(region.annex(), handle, |slot| slot.is_idle_entry_of(handle)))
        .or_else(|| region.requests.find(region.annex(), handle, abandoned));
    if found.is_none() {
        region.count_loss(Loss::UnknownRequests);
    }
    found
}

/// `MPI_Start`, `MPI_Startall` and `MPI_Cancel`.
#[inline(always)]
pub fn change_state(recorder: Recorder, call: &Invocation) -> c_int {
    let inside = recorder.enter(&super::arguments::describe(recorder.format(), call));
    let code = call.forward();
    let handles = Handles::of(call);
    for position in 0..if code == SUCCESS { handles.length } else { 0 } {
        let handle = handles.at(position, recorder.format()).filter(|handle| !recorder.format().is_inert(*handle));
        let (region, asker) = (recorder.region(), recorder.mark(inside.serial));
        let Some((_, slot)) = handle.and_then(|it| at_home(region, it).or_else(|| search(region, it, asker))) else {
            continue;
        };
        if call.spec().kind == Kind::Start {
            let Some(made_by) = slot.call() else { continue };
            recorder.count_posted(&made_by, 1);
            slot.set_state(started(recorder, &made_by));
            slot.set_ordinal(recorder.count_sent(&made_by, inside.serial).unwrap_or(slot.ordinal().wrapping_add(1)));
        } else if slot.state().is_active() {
            slot.set_state(RequestState::Cancelling.into());
        }
    }
    code
}
