//! What a thread remembers of its loop of polls.

use std::cell::Cell;

use mpitask_shm::{Streak, ThreadSlot};

/// What makes two polls the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PollKey {
    pub origin: u64,
    /// The handle.
    pub comm: u64,
    pub envelope: u64,
}

#[repr(C)]
pub struct PollLoop {
    /// The serial number of the loop's newest entry. Once the thread's is higher, the loop is over.
    pub newest: Cell<u64>,
    pub latest: Cell<PollKey>,
    pub latest_serial: Cell<u64>,
    pub streak: Cell<Streak>,
    pub keys: [Cell<PollKey>; Streak::LIMIT as usize],
}

impl PollLoop {
    #[inline(always)]
    pub fn end(&self, slot: &ThreadSlot) {
        self.newest.set(u64::MAX);
        slot.set_streak(Streak::default());
    }
}

/// A probe's arguments, as they arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ProbeKey {
    pub peer: i32,
    pub tag: i32,
    pub comm: u64,
}

/// The poll that has just failed. This holds while the thread's frame equals `frame`.
#[repr(C)]
pub(super) struct ExpectedPoll {
    /// If it is a probe.
    pub key: Cell<ProbeKey>,
    pub serial: Cell<u64>,
    pub frame: Cell<usize>,
}
