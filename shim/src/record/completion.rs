//! The Wait and Test families, and `MPI_Request_free`.

use std::ffi::c_int;

use mpitask_protocol::calls::Kind;
use mpitask_shm::RawCall;

use super::arguments;
use super::held::{Chain, Held, HeldRequests};
use super::held_set::HeldSet;
use super::polling::{self, PollGuard};
use crate::invocation::{Invocation, RequestHandles};
use crate::thread::Recorder;

/// Up to so many requests are marked one by one: in a loop of tests that fail, and otherwise.
const FEW_POLLED: usize = 3;
const FEW: usize = 8;

#[inline(always)]
pub fn wait(recorder: Recorder, call: &Invocation) -> c_int {
    let (handles, serial) = (call.requests().unwrap_or(RequestHandles::NONE), recorder.serial() + 1);
    if call.spec().waits_for_any()
        && handles.count() > FEW
        && let Some(held) = &mut HeldSet::begin(recorder, handles, serial)
    {
        return wait_for(held, recorder, call);
    }
    wait_for(&mut HeldRequests::begin(recorder, call, handles, serial, Chain::EMPTY), recorder, call)
}

#[inline(always)]
pub fn wait_for(held: &mut impl Held, recorder: Recorder, call: &Invocation) -> c_int {
    let inside = recorder
        .enter(&RawCall { detail: held.is_partial(call).into(), ..arguments::describe(recorder.format(), call) });
    let code = held.forward(call);
    drop(inside);
    held.finish(call, code);
    code
}

#[inline(always)]
pub fn test(recorder: Recorder, call: &Invocation) -> c_int {
    let (key, handles) = (polling::key_of(recorder.format(), call), call.requests().unwrap_or(RequestHandles::NONE));
    let earlier = polling::earlier_poll(recorder, key);
    let serial = earlier.unwrap_or(recorder.serial() + 1);
    // A loop over an array also tests the requests that are done. That is not progress, and must not end the loop.
    macro_rules! run {
        ($held:expr) => {{
            let held = $held;
            let poll = if held.is_active() { Some(PollGuard::begin(recorder, call, key, earlier)) } else { None };
            test_for(held, poll, call).0
        }};
    }
    if call.spec().kind == Kind::Test
        && handles.count() > if earlier.is_some() { FEW_POLLED } else { FEW }
        && let Some(held) = &mut HeldSet::begin(recorder, handles, serial)
    {
        return run!(held);
    }
    run!(&mut HeldRequests::begin(recorder, call, handles, serial, Chain::EMPTY))
}

/// Also says whether the poll has failed.
#[inline(always)]
pub fn test_for(held: &mut impl Held, poll: Option<PollGuard>, call: &Invocation) -> (c_int, bool) {
    let code = held.forward(call);
    let has_failed = poll.map(
        #[inline(always)]
        |poll| poll.finish(call),
    );
    match has_failed {
        Some(false) => held.finish(call, code),
        _ => held.finish_incomplete(has_failed.is_some()),
    }
    (code, has_failed == Some(true))
}
