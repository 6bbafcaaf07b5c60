//! Calls that return at once with a yes or a no. A loop of them that keeps failing takes one ring entry
//! per distinct poll, however long it runs, and repeating a poll only counts.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::Role;
use mpitask_shm::{RawCall, Streak};

use super::arguments;
use crate::format::MpiFormat;
use crate::invocation::Invocation;
use crate::thread::{Inside, PollKey, Recorder};

/// A poll that involves no request.
#[inline(always)]
pub fn poll(recorder: Recorder, call: &Invocation) -> c_int {
    let key = key_of(recorder.format(), call);
    let poll = PollGuard::begin(recorder, call, key, earlier_poll(recorder, key));
    let code = call.forward();
    poll.finish(call);
    code
}

/// A poll in progress. Unless it fails, it ends the thread's loop, also if an error handler throws.
pub struct PollGuard {
    end_of_loop: EndOfLoop,
    inside: Inside,
}

struct EndOfLoop(Recorder);

impl Drop for EndOfLoop {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.polls().end(self.0.slot());
    }
}

impl PollGuard {
    /// `earlier` is what [`earlier_poll`] has said of `key`.
    #[inline(always)]
    pub fn begin(recorder: Recorder, call: &Invocation, key: PollKey, earlier: Option<u64>) -> Self {
        let serial = match earlier {
            Some(serial) => serial,
            None => new_poll(recorder, key, &arguments::describe(recorder.format(), call)),
        };
        Self::repeat(recorder, serial)
    }

    /// Begins the poll that has this entry in the thread's loop.
    #[inline(always)]
    pub fn repeat(recorder: Recorder, serial: u64) -> Self {
        Self { end_of_loop: EndOfLoop(recorder), inside: recorder.reenter(serial) }
    }

    /// Says whether the poll has failed, so that the loop goes on.
    #[inline(always)]
    pub fn finish(self, call: &Invocation) -> bool {
        if !call.has_found_nothing() {
            crate::cold_path();
            self.end_of_loop.0.time_end_of_loop();
            return false;
        }
        let Self { end_of_loop, inside } = self;
        let (recorder, slot, serial) = (end_of_loop.0, end_of_loop.0.slot(), inside.serial);
        std::mem::forget(end_of_loop);
        drop(inside);
        recorder.time_failure(slot.count_failure(serial));
        true
    }
}

#[inline(always)]
pub fn key_of(format: MpiFormat, call: &Invocation) -> PollKey {
    PollKey {
        origin: RawCall::origin(call.function, call.site),
        comm: arguments::comm_handle(format, call).unwrap_or(0),
        envelope: arguments::envelope(call, Role::Peer, Role::Tag).envelope(),
    }
}

#[inline(always)]
fn is_looping(recorder: Recorder) -> bool {
    recorder.polls().newest.get() == recorder.serial()
}

/// The key and entry of the thread's latest call, if that is a poll which has failed.
#[inline(always)]
pub fn latest_poll(recorder: Recorder) -> Option<(PollKey, u64)> {
    is_looping(recorder).then(|| (recorder.polls().latest.get(), recorder.polls().latest_serial.get()))
}

/// The entry that already stands for this poll.
#[inline(always)]
pub fn earlier_poll(recorder: Recorder, key: PollKey) -> Option<u64> {
    let (latest, serial) = latest_poll(recorder)?;
    if latest == key { Some(serial) } else { other_poll(recorder, key.origin, key.comm, key.envelope) }
}

/// The key comes in pieces, which travel in registers.
#[inline(never)]
fn other_poll(recorder: Recorder, origin: u64, comm: u64, envelope: u64) -> Option<u64> {
    let (polls, key) = (recorder.polls(), PollKey { origin, comm, envelope });
    let streak = polls.streak.get();
    let found = streak.serials().zip(&polls.keys).find(|(_, known)| known.get() == key);
    let serial = match found {
        Some((serial, _)) => serial,
        None if streak.length < Streak::LIMIT => return None,
        None => {
            set_streak(recorder, Streak { more: true, ..streak });
            polls.newest.get()
        }
    };
    polls.latest.set(key);
    polls.latest_serial.set(serial);
    Some(serial)
}

#[inline(never)]
fn new_poll(recorder: Recorder, key: PollKey, call: &RawCall) -> u64 {
    let (polls, serial) = (recorder.polls(), recorder.serial() + 1);
    let going_on = Some(polls.streak.get()).filter(|streak| is_looping(recorder) && streak.length > 0);
    let streak = going_on.unwrap_or(Streak { first: serial, length: 0, more: false });
    if let Some(known) = polls.keys.get(usize::from(streak.length)) {
        known.set(key);
    }
    polls.newest.set(serial);
    polls.latest.set(key);
    polls.latest_serial.set(serial);
    recorder.slot().failures(serial).store(0, Relaxed);
    recorder.append(call);
    set_streak(recorder, Streak { length: streak.length + 1, ..streak });
    serial
}

fn set_streak(recorder: Recorder, streak: Streak) {
    recorder.polls().streak.set(streak);
    recorder.slot().set_streak(streak);
}
