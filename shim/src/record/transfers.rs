//! Sends and receives, and when their messages are counted.
//!
//! Only the way from a receive's return to the next send is on a program's critical path. So a send is
//! counted after its call, and a receive with a given source and tag before it, and taken back if it
//! takes no message after all. A wildcard is counted from its status, even if the program ignores that.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::Role;
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::RawCall;

use super::publish::publish_as;
use super::{arguments, counts, requests};
use crate::cold_path;
use crate::invocation::{Invocation, SUCCESS};
use crate::rank::{CONCURRENT, Rank};
use crate::thread::Recorder;

/// Where a transfer finds its description and its channels' counts.
pub trait Channels: Copy {
    fn describe(self, call: &Invocation) -> RawCall;
    fn is_wildcard(self, recorder: Recorder) -> bool;
    /// As [`counts::count_posted`].
    fn count_posted(self, recorder: Recorder, call: &Invocation, messages: i64);
    /// As [`counts::count_sent`].
    fn count_sent(self, recorder: Recorder, call: &Invocation, serial: u64) -> Option<u32>;
}

/// Looks each channel up in the region.
impl Channels for &RawCall {
    #[inline(always)]
    fn describe(self, _: &Invocation) -> RawCall {
        *self
    }

    #[inline(always)]
    fn is_wildcard(self, recorder: Recorder) -> bool {
        counts::is_wildcard(recorder, self)
    }

    #[inline(always)]
    fn count_posted(self, recorder: Recorder, _: &Invocation, messages: i64) {
        counts::count_posted(recorder, self, messages);
    }

    #[inline(always)]
    fn count_sent(self, recorder: Recorder, _: &Invocation, serial: u64) -> Option<u32> {
        counts::count_sent(recorder, self, serial)
    }
}

/// Sends and receives, blocking or not.
#[inline(always)]
pub fn transfer(recorder: Recorder, call: &Invocation) -> c_int {
    transfer_on(&arguments::describe(recorder.format(), call), recorder, call)
}

#[inline(always)]
pub fn transfer_on(channels: impl Channels, recorder: Recorder, call: &Invocation) -> c_int {
    let inside = recorder.enter(&channels.describe(call));
    let serial = inside.serial;
    channels.count_posted(recorder, call, 1);
    let is_wildcard = channels.is_wildcard(recorder);
    if is_wildcard {
        recorder.provide_statuses(call);
    }
    let code = if counts::receives(call.spec()) {
        call.forward_or_else(move || counts::abandon_call(recorder))
    } else {
        call.forward()
    };
    drop(inside);
    if code != SUCCESS {
        cold_path();
        if !(call.spec().has(Role::Status) && is_truncation(code)) {
            channels.count_posted(recorder, call, -1);
            return code;
        }
    }
    let described = channels.describe(call);
    if is_wildcard && let Some(status) = call.statuses().get(0, recorder.format()) {
        counts::count_matched(recorder, described.comm, status);
    }
    let ordinal = channels.count_sent(recorder, call, serial).unwrap_or(0);
    requests::remember(recorder, call, &described, is_wildcard, serial, ordinal);
    code
}

/// A receive that fails for lack of room has still taken its message.
#[cold]
fn is_truncation(code: c_int) -> bool {
    Rank::get().is_some_and(|rank| rank.queries.error_class(code) == Some(rank.abi.constants().err_truncate))
}

/// `MPI_Mprobe` and `MPI_Improbe`, which take a message off the queue. The message is kept like a request until
/// it is received.
#[inline(always)]
pub fn matched_probe(recorder: Recorder, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let format = recorder.format();
    recorder.provide_statuses(call);
    let code = run();
    if code == SUCCESS && !call.has_found_nothing() {
        let probe = arguments::describe(format, call);
        if let Some(status) = call.statuses().get(0, format)
            && let Some(transfer) = counts::count_matched(recorder, probe.comm, status)
            && let Some(handle) = call.handle_behind(Role::Message, format)
            && let Some(slot) = requests::claim(recorder, handle, None, true)
        {
            slot.fill(recorder.mark(recorder.serial()), &RawCall { transfer, ..probe }, RequestState::Matched.into());
        }
    }
    code
}

/// `MPI_Mrecv` and `MPI_Imrecv`, which get their envelope from the probe.
pub fn matched_receive(recorder: Recorder, call: &Invocation) -> c_int {
    let mut described = arguments::describe(recorder.format(), call);
    if let Some(handle) = call.handle_behind(Role::Message, recorder.format())
        && let Some((offset, slot)) = requests::idle_entry(recorder.region(), handle)
        && let Some(probe) = slot.call()
    {
        (described.comm, described.transfer.peer, described.transfer.tag) =
            (probe.comm, probe.transfer.peer, probe.transfer.tag);
        slot.free();
        recorder.region().requests.note_freed(offset, CONCURRENT.load(Relaxed));
    }
    publish_as(recorder, call, &described)
}
