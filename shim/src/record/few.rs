//! `MPI_Wait`, or `MPI_Waitall` on a few requests, where no status needs reading: as `completion` would record it, but with
//! the entries listed on the stack.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::Role;
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::{RequestSlot, Slot, SlotState};

use super::requests::at_home;
use super::{SUCCESS, arguments};
use crate::invocation::{Argument, Invocation};
use crate::thread::Recorder;

/// Beyond this, some request is likely to be out of its usual place.
const FEW: usize = 12;

/// In the order of the handles.
type Entries = [Option<&'static RequestSlot>];

/// `None`, with the library not yet called, if the call is not that simple.
#[inline(always)]
pub fn wait_for_few(recorder: Recorder, call: &Invocation) -> Option<c_int> {
    let handles = call.get(Role::Requests).filter(|array| array.word() != 0)?;
    if recorder.format().wide() {
        wait::<true>(recorder, call, handles)
    } else {
        wait::<false>(recorder, call, handles)
    }
}

/// With the width of a handle as a constant, the loops do not ask for it.
#[inline(always)]
fn wait<const WIDE: bool>(recorder: Recorder, call: &Invocation, handles: Argument) -> Option<c_int> {
    let mut room = [None; FEW];
    let entries = room.get_mut(..call.get(Role::Length).map_or(1, |length| length.int() as u32 as usize))?;
    let (region, mark) = (recorder.region(), recorder.mark(recorder.next_serial()));
    for (position, entry) in entries.iter_mut().enumerate() {
        let handle = handles.handle_at(position, WIDE)?;
        match at_home(region, handle).map(|(_, slot)| (slot, slot.state())) {
            Some((slot, state)) if state == RequestState::Active.into() => entry.insert(slot).hold_unlinked(mark),
            Some((_, SlotState::SHARED)) => {}
            None if recorder.format().is_inert(handle) => {}
            _ => {
                abandon::<WIDE>(handles, entries);
                return None;
            }
        }
    }
    let _frame = recorder.local.enter_frame(call.frame());
    let unwinding = OnUnwind::<WIDE>(handles, entries);
    let inside = recorder.enter(&arguments::describe(recorder.format(), call));
    let code = call.forward();
    drop(inside);
    std::mem::forget(unwinding);
    settle::<WIDE>(handles, entries, code == SUCCESS);
    Some(code)
}

#[inline(always)]
fn settle<const WIDE: bool>(handles: Argument, entries: &Entries, are_complete: bool) {
    for (position, entry) in entries.iter().enumerate() {
        match entry {
            Some(slot) if handles.handle_at(position, WIDE) != Some(slot.key().load(Relaxed)) => slot.free(),
            Some(slot) => keep(slot, are_complete),
            None => {}
        }
    }
}

#[cold]
#[inline(never)]
fn abandon<const WIDE: bool>(handles: Argument, entries: &Entries) {
    settle::<WIDE>(handles, entries, false);
}

/// For a request that is persistent, or has failed.
#[inline(always)]
fn keep(slot: &RequestSlot, is_complete: bool) {
    if is_complete {
        slot.set_state(RequestState::Inactive.into());
    }
    if let Some(holder) = slot.holder() {
        slot.let_go(holder);
    }
}

/// Lets go of the entries if an error handler throws.
struct OnUnwind<'a, const WIDE: bool>(Argument, &'a Entries);

impl<const WIDE: bool> Drop for OnUnwind<'_, WIDE> {
    #[inline(always)]
    fn drop(&mut self) {
        abandon::<WIDE>(self.0, self.1);
    }
}
