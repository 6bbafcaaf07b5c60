//! A send or receive to a peer and tag that the thread has used before, as `messages` would record it.
//!
//! Nothing is called before the library is, so the arguments stay in their registers. What is needed afterwards is read
//! from the route again: calls from callbacks do not come this way, and so cannot displace it.

use std::ffi::c_int;

use mpitask_protocol::calls::Role;
use mpitask_protocol::channel::Direction;
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::{ChannelId, RawCall};

use super::messages::{OnUnwind, is_specific, is_truncation, receives};
use super::{SUCCESS, arguments, requests};
use crate::invocation::{Argument, Invocation};
use crate::thread::{KnownRoute, Recorder, Route, RouteKey};
use crate::{cold_path, handles};

#[inline(always)]
fn place(recorder: Recorder, call: &Invocation) -> (RouteKey, &'static Route) {
    let [comm, datatype] = [call.get(Role::Comm), call.get(Role::Type)].map(|handle| handle.map_or(0, Argument::word));
    let key = RouteKey { envelope: arguments::envelope(call, Role::Peer, Role::Tag).envelope(), comm, datatype };
    (key, recorder.routes().place_of(receives(call.spec()), key))
}

#[inline(always)]
pub fn known_route(recorder: Recorder, call: &Invocation) -> Option<KnownRoute<'static>> {
    let (key, route) = place(recorder, call);
    route.get(key, handles::version())
}

/// `None` for a wildcard, and for a channel that has no count of its own.
#[inline(always)]
pub fn learn_route(recorder: Recorder, call: &Invocation) -> Option<KnownRoute<'static>> {
    if !is_specific(&arguments::envelope(call, Role::Peer, Role::Tag)) {
        return None;
    }
    let version = handles::version();
    let RawCall { comm, transfer, .. } = arguments::describe(recorder.format(), call);
    let direction = if receives(call.spec()) { Direction::Received } else { Direction::Sent };
    let counter = recorder.region().counter(ChannelId::new(recorder.local.index.get(), direction, comm, &transfer))?;
    let (key, route) = place(recorder, call);
    Some(route.set(key, version, [comm, transfer.datatype], counter))
}

#[inline(always)]
fn describe(call: &Invocation, route: KnownRoute) -> RawCall {
    let (comm, transfer) = route.describe(call.get(Role::Count).map_or(0, |count| count.number(call.spec().wide)));
    RawCall { function: call.function, site: call.site, comm, transfer, second: None, detail: 0 }
}

#[inline(always)]
pub fn transfer_by(route: KnownRoute, recorder: Recorder, call: &Invocation) -> c_int {
    let spec = call.spec();
    let inside = recorder.enter(&describe(call, route));
    let serial = inside.serial;
    if receives(spec) {
        route.counter().add(1);
    }
    let unwinding = receives(spec).then(|| OnUnwind(recorder));
    let code = call.forward();
    std::mem::forget(unwinding);
    drop(inside);
    if code != SUCCESS {
        cold_path();
        if receives(spec) && !(spec.has(Role::Status) && is_truncation(code)) {
            route.counter().add(-1);
        }
        return code;
    }
    let (described, origin) = (describe(call, route), RawCall::origin(call.function, call.site));
    let ordinal = if receives(spec) {
        0
    } else if let Some(sent) = route.counter().continue_run(origin, &described.transfer) {
        sent as u32
    } else {
        cold_path();
        recorder.count_sent(&described, serial).unwrap_or(0)
    };
    requests::remember_as(RequestState::Active.into(), recorder, call, &described, recorder.mark(serial), ordinal);
    SUCCESS
}
