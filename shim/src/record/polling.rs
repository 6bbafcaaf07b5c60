//! Calls that return at once with a yes or a no. A loop of them that keeps failing takes one ring entry
//! per distinct poll, however long it runs, and repeating a poll only counts.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::Role;
use mpitask_shm::{RawCall, Streak};

use super::{Inside, SUCCESS, arguments};
use crate::handles::HandleFormat;
use crate::invocation::Invocation;
use crate::thread::{PollKey, Recorder};

#[inline(always)]
pub fn key_of(format: HandleFormat, call: &Invocation) -> PollKey {
    PollKey([
        RawCall::origin(call.function, call.site),
        arguments::comm_handle(format, call).unwrap_or(0),
        arguments::envelope(call, Role::Peer, Role::Tag).envelope(),
    ])
}

impl Recorder {
    #[inline(always)]
    fn is_looping(self) -> bool {
        self.local.polls.is_going_on(self.local.serial.get())
    }

    /// The entry that already stands for this poll.
    #[inline(always)]
    pub(super) fn earlier_poll(self, key: PollKey) -> Option<u64> {
        let polls = &self.local.polls;
        if !self.is_looping() {
            None
        } else if polls.latest.get().is(key) {
            Some(polls.latest_serial.get())
        } else {
            let PollKey([origin, comm, envelope]) = key;
            self.other_poll(origin, comm, envelope)
        }
    }

    /// That of a test of requests, if it is the latest poll. The origin is all of its key that varies.
    #[inline(always)]
    pub(super) fn repeated_test(self, call: &Invocation) -> Option<u64> {
        let PollKey([origin, ..]) = self.local.polls.latest.get();
        (self.is_looping() && origin == RawCall::origin(call.function, call.site))
            .then(|| self.local.polls.latest_serial())
    }

    #[inline(never)]
    fn other_poll(self, origin: u64, comm: u64, envelope: u64) -> Option<u64> {
        let (polls, key) = (&self.local.polls, PollKey([origin, comm, envelope]));
        let streak = polls.streak.get();
        let found = streak.serials().zip(&polls.keys).find(|(_, known)| known.get().is(key));
        let serial = match found {
            Some((serial, _)) => serial,
            None if streak.length < Streak::LIMIT => return None,
            None => {
                self.set_streak(Streak { more: true, ..streak });
                polls.newest.get()
            }
        };
        polls.latest.set(key);
        polls.latest_serial.set(serial);
        Some(serial)
    }

    fn set_streak(self, streak: Streak) {
        self.local.polls.streak.set(streak);
        self.slot().set_streak(streak);
    }

    #[inline(always)]
    pub(super) fn enter_poll(self, call: &Invocation, key: PollKey, earlier: Option<u64>) -> Inside {
        let serial = match earlier {
            Some(serial) => serial,
            None => self.new_poll(key, &arguments::describe(self.format(), call)),
        };
        self.reenter(serial)
    }

    #[inline(never)]
    fn new_poll(self, key: PollKey, call: &RawCall) -> u64 {
        let (polls, serial) = (&self.local.polls, self.next_serial());
        let going_on = Some(polls.streak.get()).filter(|streak| self.is_looping() && streak.length > 0);
        let streak = going_on.unwrap_or(Streak { first: serial, length: 0, more: false });
        if let Some(known) = polls.keys.get(usize::from(streak.length)) {
            known.set(key);
        }
        self.local.serial.set(serial);
        polls.newest.set(serial);
        polls.latest.set(key);
        polls.latest_serial.set(serial);
        self.slot().failures(serial).store(0, Relaxed);
        self.slot().write(serial, call);
        self.set_streak(Streak { length: streak.length + 1, ..streak });
        serial
    }

    /// Counts a poll that failed, or ends the loop. Says whether it failed.
    #[inline(always)]
    pub(super) fn finish_poll(self, call: &Invocation, inside: &Inside, code: c_int) -> bool {
        let answer = call.get(Role::Flag).or(call.get(Role::Outcount));
        let failed = code == SUCCESS && answer.is_some_and(|answer| answer.stored_int() == 0);
        if failed {
            inside.slot.count_failure(inside.serial);
        } else {
            crate::cold_path();
            self.local.polls.end(inside.slot);
        }
        failed
    }
}

/// A poll that involves no request.
#[inline(always)]
pub fn poll(recorder: Recorder, call: &Invocation) -> c_int {
    let key = key_of(recorder.format(), call);
    let inside = recorder.enter_poll(call, key, recorder.earlier_poll(key));
    let code = call.forward();
    recorder.finish_poll(call, &inside, code);
    code
}
