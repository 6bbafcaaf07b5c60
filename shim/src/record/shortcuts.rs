//! Faster ways to the rules, for the calls that the table marks `+shortcut`.
//!
//! A shortcut only finds sooner what the general path would look up. It calls nothing before the library, so the program's
//! arguments stay in their registers. Where it does not apply it gives `None`, with the library not yet called.
//!
//! Calls from mpi4py and Fortran come here, and the program's own by their `MPI_` names. So `tests/jobs/shortcuts.rs` can compare
//! the books with those that the `PMPI_` names leave.

use std::cell::Cell;
use std::ffi::c_int;

use mpitask_protocol::calls::Role;
use mpitask_protocol::channel::Direction;
use mpitask_shm::{ChannelId, RawCall};

use super::held::{Held, HeldRequests};
use super::polling::{self, PollGuard};
use super::transfers::{Channels, transfer_on};
use super::{arguments, completion, counts};
use crate::invocation::{Argument, Invocation, RequestHandles};
use crate::thread::{KnownRoute, ProbeKey, Recorder, Route, RouteKey};
use crate::{cold_path, handles};

/// Among more requests than this, some entry is likely to be out of its usual place.
const FEW: usize = 12;

/// A send or a receive with a communicator, datatype, peer and tag that the thread has lately used.
#[inline(always)]
pub fn transfer_by_known_route(recorder: Recorder, call: &Invocation) -> Option<c_int> {
    let (key, route) = route_of(recorder, call);
    let route = route.get(key, handles::version())?;
    let _frame = recorder.enter_frame(call);
    Some(transfer_on(route, recorder, call))
}

/// Remembers the route for next time. `None` for a wildcard, and for a channel that has no count of its own.
#[inline(always)]
pub fn transfer_by_new_route(recorder: Recorder, call: &Invocation) -> Option<c_int> {
    if !counts::is_specific(&arguments::envelope(call, Role::Peer, Role::Tag)) {
        return None;
    }
    let version = handles::version();
    let RawCall { comm, transfer, .. } = arguments::describe(recorder.format(), call);
    let direction = if counts::receives(call.spec()) { Direction::Received } else { Direction::Sent };
    let counter = recorder.region().counter(ChannelId::new(recorder.index(), direction, comm, &transfer))?;
    let (key, route) = route_of(recorder, call);
    let route = route.set(key, version, [comm, transfer.datatype], counter);
    let _frame = recorder.enter_frame(call);
    Some(transfer_on(route, recorder, call))
}

#[inline(always)]
fn route_of(recorder: Recorder, call: &Invocation) -> (RouteKey, &'static Route) {
    let [comm, datatype] = [call.get(Role::Comm), call.get(Role::Type)].map(|handle| handle.map_or(0, Argument::word));
    let key = RouteKey { envelope: arguments::envelope(call, Role::Peer, Role::Tag).envelope(), comm, datatype };
    (key, recorder.routes().home(counts::receives(call.spec()), key))
}

/// What is needed after the call is read from the route again. Calls from callbacks take no shortcut, and so cannot
/// displace the route meanwhile.
impl Channels for KnownRoute<'_> {
    #[inline(always)]
    fn describe(self, call: &Invocation) -> RawCall {
        let (comm, transfer) = self.transfer(call.get(Role::Count).map_or(0, |count| count.number(call.spec().wide)));
        RawCall { function: call.function, site: call.site, comm, transfer, second: None, detail: 0 }
    }

    #[inline(always)]
    fn is_wildcard(self, _: Recorder) -> bool {
        false
    }

    #[inline(always)]
    fn count_posted(self, _: Recorder, call: &Invocation, messages: i64) {
        if counts::receives(call.spec()) {
            self.counter().add(messages);
        }
    }

    #[inline(always)]
    fn count_sent(self, recorder: Recorder, call: &Invocation, serial: u64) -> Option<u32> {
        if counts::receives(call.spec()) {
            return None;
        }
        let described = self.describe(call);
        if let Some(sent) = self.counter().continue_run(RawCall::origin(call.function, call.site), &described.transfer)
        {
            return Some(sent as u32);
        }
        cold_path();
        counts::count_sent(recorder, &described, serial)
    }
}

/// A wait whose entries fit on the stack.
#[inline(always)]
pub fn wait_for_few(recorder: Recorder, call: &Invocation) -> Option<c_int> {
    let (handles, format) = (call.requests()?, recorder.format());
    match handles.of_width(true, format) {
        Some(wide) => wait_on_stack(recorder, call, wide),
        None => wait_on_stack(recorder, call, handles.of_width(false, format)?),
    }
}

#[inline(always)]
fn wait_on_stack(recorder: Recorder, call: &Invocation, handles: RequestHandles) -> Option<c_int> {
    let room = [const { Cell::new(None) }; FEW];
    let held = &mut HeldRequests::begin(recorder, call, handles, recorder.serial() + 1, room.get(..handles.count())?);
    if held.has_given_up {
        held.release();
        return None;
    }
    let _frame = recorder.enter_frame(call);
    Some(completion::wait_for(held, recorder, call))
}

/// A test of one request, from the same place as the thread's last call, which has failed.
#[inline(always)]
pub fn test_again(recorder: Recorder, call: &Invocation) -> Option<c_int> {
    let handles = call.requests().filter(|handles| handles.count() == 1)?;
    let serial = match Recorder::expected_poll(call) {
        Some((_, serial)) => serial,
        None => {
            cold_path();
            // The origin is all of a test's key that varies.
            let origin = RawCall::origin(call.function, call.site);
            let (_, serial) = polling::latest_poll(recorder).filter(|(latest, _)| latest.origin == origin)?;
            recorder.note_poll(call, serial);
            serial
        }
    };
    let held = &mut HeldRequests::begin(recorder, call, handles, serial, None);
    if !held.is_active() {
        held.release();
        return None;
    }
    let frame = recorder.enter_frame(call);
    let (code, has_failed) = completion::test_for(held, Some(PollGuard::repeat(recorder, serial)), call);
    if has_failed {
        std::mem::forget(frame);
        recorder.await_same_poll();
    }
    Some(code)
}

/// The commonest of all calls: the probe that has just failed, again. One comparison tells that the call is direct, comes from
/// the same place and follows that probe.
#[inline(always)]
pub fn probe_again(call: &Invocation) -> Option<c_int> {
    let (recorder, serial) =
        Recorder::expected_poll(call).filter(|(it, _)| it.expected_probe().get() == probe_key(call))?;
    let frame = recorder.enter_frame(call);
    let poll = PollGuard::repeat(recorder, serial);
    let code = call.forward();
    if poll.finish(call) {
        std::mem::forget(frame);
        recorder.await_same_poll();
    }
    Some(code)
}

/// Opens [`probe_again`] to `call`, if the general path has just recorded that it failed.
#[inline(always)]
pub fn expect_probe_again(call: &Invocation) {
    if let Some(recorder) = Recorder::direct(call.site)
        && let Some((_, serial)) = polling::latest_poll(recorder)
    {
        recorder.expected_probe().set(probe_key(call));
        recorder.note_poll(call, serial);
        recorder.await_same_poll();
    }
}

#[inline(always)]
fn probe_key(call: &Invocation) -> ProbeKey {
    let envelope = arguments::envelope(call, Role::Peer, Role::Tag);
    ProbeKey { peer: envelope.peer, tag: envelope.tag, comm: call.get(Role::Comm).map_or(0, Argument::word) }
}
