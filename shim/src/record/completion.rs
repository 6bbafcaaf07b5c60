//! The Wait and Test families, and `MPI_Request_free`.

use std::ffi::c_int;

use mpitask_shm::RawCall;

use super::arguments;
use super::held::{Chain, HeldRequests, Storage};
use super::polling::{self, PollGuard};
use crate::invocation::{Invocation, RequestHandles};
use crate::thread::Recorder;

#[inline(always)]
pub fn wait(recorder: Recorder, call: &Invocation) -> c_int {
    let handles = call.requests().unwrap_or(RequestHandles::NONE);
    wait_for(HeldRequests::begin(recorder, call, handles, recorder.serial() + 1, Chain::EMPTY), recorder, call)
}

#[inline(always)]
pub fn wait_for(held: HeldRequests<impl Storage>, recorder: Recorder, call: &Invocation) -> c_int {
    let inside =
        recorder.enter(&RawCall { detail: held.is_partial.into(), ..arguments::describe(recorder.format(), call) });
    let code = held.forward(call);
    drop(inside);
    held.finish(call, code);
    code
}

#[inline(always)]
pub fn test(recorder: Recorder, call: &Invocation) -> c_int {
    let key = polling::key_of(recorder.format(), call);
    let earlier = polling::earlier_poll(recorder, key);
    let serial = earlier.unwrap_or(recorder.serial() + 1);
    let held =
        HeldRequests::begin(recorder, call, call.requests().unwrap_or(RequestHandles::NONE), serial, Chain::EMPTY);
    // A loop over an array also tests the requests that are done. That is not progress, and must not end the loop.
    let poll = if held.is_active() { Some(PollGuard::begin(recorder, call, key, earlier)) } else { None };
    test_for(held, poll, call)
}

#[inline(always)]
pub fn test_for(held: HeldRequests<impl Storage>, poll: Option<PollGuard>, call: &Invocation) -> c_int {
    let code = held.forward(call);
    match poll.map(
        #[inline(always)]
        |poll| poll.finish(call),
    ) {
        Some(false) => held.finish(call, code),
        // Of several requests, a test that fails may still have freed some.
        Some(true) if held.count() == 1 => held.release(),
        _ => held.finish_incomplete(),
    }
    code
}
