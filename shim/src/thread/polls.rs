//! What a thread remembers of its loop of polls.

use std::cell::Cell;

use mpitask_shm::{Streak, ThreadSlot};

/// What makes two polls the same: origin, communicator handle and envelope.
#[derive(Clone, Copy)]
pub struct PollKey(pub [u64; 3]);

impl PollKey {
    #[inline(always)]
    pub fn is(self, Self([origin, comm, envelope]): Self) -> bool {
        self.0[0] == origin && self.0[1] == comm && self.0[2] == envelope
    }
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
    pub fn is_going_on(&self, thread_serial: u64) -> bool {
        self.newest.get() == thread_serial
    }

    #[inline(always)]
    pub fn latest_serial(&self) -> u64 {
        self.latest_serial.get()
    }

    #[inline(always)]
    pub fn end(&self, slot: &ThreadSlot) {
        self.newest.set(u64::MAX);
        slot.set_streak(Streak::default());
    }
}

/// The `MPI_Iprobe` that has just failed. It is valid while the thread's frame is `armed`. Any other call resets the frame.
#[repr(C)]
pub struct Repeat {
    pub peer: Cell<u32>,
    pub tag: Cell<u32>,
    pub comm: Cell<usize>,
    pub armed: Cell<usize>,
}
