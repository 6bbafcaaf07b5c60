//! What is recorded of every call that has no rule of its own.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::wire::LastWords;
use mpitask_shm::RawCall;

use super::{arguments, counts, member_counts, polling, requests, shares};
use crate::invocation::{Invocation, SUCCESS};
use crate::last_words;
use crate::rank::CONCURRENT;
use crate::thread::Recorder;

#[inline(always)]
pub fn publish_or_poll(recorder: Recorder, call: &Invocation) -> c_int {
    if call.spec().polls() { polling::poll(recorder, call) } else { publish(recorder, call) }
}

/// Shows the call for as long as it lasts, and remembers the request that it makes.
#[inline(always)]
pub fn publish(recorder: Recorder, call: &Invocation) -> c_int {
    publish_as(recorder, call, &describe_and_count(recorder, call))
}

/// A collective is counted, and gets its number.
#[inline(always)]
pub fn describe_and_count(recorder: Recorder, call: &Invocation) -> RawCall {
    let (mut described, comm) = arguments::describe_with_comm(recorder.format(), call);
    // Not `described.comm`: a leader of `MPI_Intercomm_create` is described on the peer communicator.
    if let Some(comm) = comm.filter(|_| call.spec().is_collective()) {
        let number = recorder.region().count_collective(
            comm.id(),
            &described,
            CONCURRENT.load(Relaxed),
            #[inline(always)]
            || arguments::signature(recorder.format(), call, comm, &described),
        );
        described.detail |= number << 8;
        // Only now, or each new size would begin a new run of collectives.
        if call.spec().has_shares() {
            described.transfer.tag = shares::kibibytes(recorder.format(), &call.copy()).unwrap_or(0);
        }
        if call.spec().has(Role::Shares) {
            member_counts::note(recorder, &call.copy(), comm, number);
        }
    }
    described
}

#[inline(always)]
pub fn publish_as(recorder: Recorder, call: &Invocation, described: &RawCall) -> c_int {
    let inside = recorder.enter(described);
    if call.spec().kind == Kind::Abort {
        last_words::announce(LastWords::Abort);
    }
    let code = call.forward();
    if code != SUCCESS {
        recorder.region().note_failure(described.function, described.comm, described.detail);
        return code;
    }
    requests::remember(recorder, call, described, counts::is_wildcard(recorder, described), inside.serial, 0);
    code
}
