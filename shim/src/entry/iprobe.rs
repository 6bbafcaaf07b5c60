//! A shortcut for the commonest of all calls: the `MPI_Iprobe` that has just failed, again. Its cost is
//! proportional to its instructions, so it compares raw arguments and keeps few values across the call.

use std::ffi::c_int;

use mpitask_protocol::calls::Role;
use mpitask_shm::ThreadSlot;

use super::wrappers::MPI_Iprobe::{FUNCTION, record};
use crate::cold_path;
use crate::invocation::Invocation;
use crate::thread::{Local, Recorder, local};

/// A frame that counts as no call in progress, since it is negative.
#[inline(always)]
fn armed_for(site: usize) -> usize {
    !site
}

pub unsafe extern "C-unwind" fn enter(
    peer: usize,
    tag: usize,
    comm: usize,
    flag: usize,
    status: usize,
    site: f64,
    stack: f64,
) -> c_int {
    let Local { frame, repeat, polls, .. } = local();
    // SAFETY: these are the program's arguments, from the thunk.
    let call = unsafe { Invocation::new(FUNCTION, [peer, tag, comm, flag, status], site, stack) }.by_plain_name();
    if frame.get() != armed_for(call.site)
        || repeat.peer.get() != peer as u32
        || repeat.tag.get() != tag as u32
        || repeat.comm.get() != comm
    {
        // SAFETY: as above.
        return unsafe { record_and_arm(peer, tag, comm, flag, status, site, stack) };
    }
    frame.set(call.frame());
    slot().set_inside(true);
    let unwinding = Leave;
    let code = call.forward();
    std::mem::forget(unwinding);
    if code != 0 || call.get(Role::Flag).is_some_and(|flag| flag.stored_int() != 0) {
        cold_path();
        drop(Leave);
        return code;
    }
    let slot = slot();
    slot.set_inside(false);
    slot.count_failure(polls.latest_serial());
    frame.set(repeat.armed.get());
    code
}

#[inline(always)]
fn slot() -> &'static ThreadSlot {
    // SAFETY: only a thread that has recorded a poll is ever armed.
    unsafe { Recorder::of_ready_thread() }.slot()
}

/// Ends the call and the loop.
struct Leave;

impl Drop for Leave {
    #[inline(always)]
    fn drop(&mut self) {
        slot().set_inside(false);
        local().polls.end(slot());
        local().frame.set(0);
    }
}

#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn record_and_arm(
    peer: usize,
    tag: usize,
    comm: usize,
    flag: usize,
    status: usize,
    site: f64,
    stack: f64,
) -> c_int {
    // SAFETY: the arguments are passed on unchanged.
    let code = unsafe { record(peer, tag, comm, flag, status, site, stack) };
    let (local, site) = (local(), site.to_bits() as usize);
    if local.is_direct(site) && local.polls.is_going_on(local.serial.get()) {
        local.repeat.peer.set(peer as u32);
        local.repeat.tag.set(tag as u32);
        local.repeat.comm.set(comm);
        local.repeat.armed.set(armed_for(site));
        local.frame.set(armed_for(site));
    }
    code
}
