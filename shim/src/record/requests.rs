//! Enters requests in the table, and finds them again.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::snapshot::{Loss, RequestState};
use mpitask_shm::{Mark, RawCall, Region, RequestSlot, Slot, SlotState};

use super::{arguments, counts};
use crate::invocation::{Invocation, SUCCESS};
use crate::rank::CONCURRENT;
use crate::thread::Recorder;

/// By the address of a request's variable in the program, the offset of the entry that it last had, unless that was the usual place.
/// Thousands of requests lie in arrays, so this is read in order where the table's own hints would each miss the cache.
static LAST_ENTRIES: [AtomicU32; 1 << 15] = [const { AtomicU32::new(0) }; _];

#[inline(always)]
#[allow(clippy::indexing_slicing, reason = "the remainder is in range")]
fn last_entry(address: usize) -> &'static AtomicU32 {
    &LAST_ENTRIES[address / 4 % LAST_ENTRIES.len()]
}

/// Enters the request that `call` has made, if it makes one. `ordinal` is a send's number in its channel.
#[inline(always)]
pub fn remember(
    recorder: Recorder,
    call: &Invocation,
    described: &RawCall,
    is_wildcard: bool,
    serial: u64,
    ordinal: u32,
) {
    let (spec, format) = (call.spec(), recorder.format());
    let Some(handle) = call.handle_behind(Role::Request, format) else { return };
    if format.is_inert(handle) {
        return;
    }
    let home = recorder.region().requests.home(handle);
    let slot = if home.try_claim(handle, CONCURRENT.load(Relaxed)) {
        Some(home)
    } else {
        let is_own = spec.persistent || spec.kind == Kind::Recv && described.transfer.peer != format.proc_null;
        claim(recorder, handle, call.get(Role::Request).map(|variable| variable.word() as usize), is_own)
    };
    if let Some(slot) = slot {
        if spec.numbers_its_request() {
            slot.set_ordinal(ordinal);
        }
        let state = if spec.persistent { RequestState::Unstarted.into() } else { started(is_wildcard) };
        slot.fill(recorder.mark(serial), described, state);
    }
}

#[inline(always)]
fn started(is_wildcard: bool) -> SlotState {
    if is_wildcard { SlotState::WILDCARD } else { RequestState::Active.into() }
}

/// A handle that is already entered is one that the library shares among requests that are complete
/// at once, unless the new request is of a kind that always has its own. `address` is that of the program's variable.
#[cold]
#[inline(never)]
pub fn claim(recorder: Recorder, handle: u64, address: Option<usize>, is_own: bool) -> Option<&'static RequestSlot> {
    let region = recorder.region();
    if let Some((_, slot)) = idle_entry(region, handle) {
        slot.make_shared();
        return is_own.then_some(slot);
    }
    let racing = CONCURRENT.load(Relaxed);
    let take = |slot: &RequestSlot| slot.try_claim(handle, racing);
    let again = region.requests.place_again(region.annex(), handle, racing);
    let Some((offset, slot)) = again.or_else(|| region.place(&region.requests, handle, take)) else {
        region.count_loss(Loss::Requests);
        return None;
    };
    address.into_iter().for_each(|address| last_entry(address).store(offset, Relaxed));
    Some(slot)
}

#[inline(always)]
pub fn idle_entry(region: &Region, handle: u64) -> Option<(u32, &RequestSlot)> {
    region.requests.find(region.annex(), handle, |slot| region.take_if_idle(slot, handle))
}

/// The entry of a request that the program holds, and its offset, if the entry is in the usual place. An entry that some
/// call is waiting for does not count: the library has completed that request and reused its handle.
#[inline(always)]
pub fn at_home(region: &Region, handle: u64) -> Option<(u32, &RequestSlot)> {
    let home = region.requests.home(handle);
    home.is_idle_entry_of(handle).then(|| (region.requests.offset_of_home(handle), home))
}

/// For a request that is not [`at_home`], and whose handle the program keeps at `address`.
#[cold]
#[inline(never)]
pub fn search(region: &Region, handle: u64, address: usize, asker: Mark) -> Option<(u32, &RequestSlot)> {
    let offset = last_entry(address).load(Relaxed);
    let last = region.requests.at(region.annex(), offset).filter(|slot| slot.is_idle_entry_of(handle));
    last.map(|slot| (offset, slot)).or_else(|| {
        search_table(region, handle, asker).inspect(|(offset, _)| last_entry(address).store(*offset, Relaxed))
    })
}

#[inline(never)]
fn search_table(region: &Region, handle: u64, asker: Mark) -> Option<(u32, &RequestSlot)> {
    // A call of this thread's that was left by `longjmp` never let go.
    let abandoned = |slot: &RequestSlot| slot.holder().is_some_and(|by| by.thread() == asker.thread() && by != asker);
    let found = idle_entry(region, handle).or_else(|| region.requests.find(region.annex(), handle, abandoned));
    match found {
        Some((_, slot)) => slot.holder().into_iter().for_each(|holder| region.leave_set(slot, holder)),
        None => region.count_loss(Loss::UnknownRequests),
    }
    found
}

/// `MPI_Start`, `MPI_Startall` and `MPI_Cancel`.
#[inline(always)]
pub fn change_state(recorder: Recorder, call: &Invocation) -> c_int {
    let inside = recorder.enter(&arguments::describe(recorder.format(), call));
    let code = call.forward();
    let Some(handles) = call.requests().filter(|_| code == SUCCESS) else { return code };
    for position in 0..handles.count() {
        let handle = handles.get(position, recorder.format()).filter(|handle| !recorder.format().is_inert(*handle));
        let (region, asker) = (recorder.region(), recorder.mark(inside.serial));
        let elsewhere = |handle| search(region, handle, handles.address(position, recorder.format()), asker);
        let Some((_, slot)) = handle.and_then(|it| at_home(region, it).or_else(|| elsewhere(it))) else { continue };
        if call.spec().kind == Kind::Start {
            let Some(made_by) = slot.call() else { continue };
            counts::count_posted(recorder, &made_by, 1);
            slot.set_state(started(counts::is_wildcard(recorder, &made_by)));
            let ordinal = counts::count_sent(recorder, &made_by, inside.serial);
            slot.set_ordinal(ordinal.unwrap_or(slot.ordinal().wrapping_add(1)));
        } else if slot.state().is_active() {
            slot.set_state(RequestState::Cancelling.into());
        }
    }
    code
}
