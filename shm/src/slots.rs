//! The records that a region's books consist of. The file of each book has the code that writes and reads them.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::annex::AllAtomic;
use crate::call::CALL_WORDS;
use crate::cell::SeqCell;
use crate::requests::RequestSlot;
use crate::table::{Slot, Table, slots_in};

/// How many runs of sends a thread remembers.
pub const LOGGED_RUNS: usize = 1024;
/// How many of its first and last runs of collectives a communicator remembers.
pub const EARLIEST: u64 = 8;
pub const LATEST: u64 = 16;
/// Of how many collectives a rank remembers the counts for each member.
pub const COUNT_RECORDS: usize = 8;
pub const COUNT_RECORD_WORDS: usize = 511;

macro_rules! all_atomic {
    ($($type:ty),*) => {$(
        // SAFETY: each is made of atomic integers and `SeqCell`s, which are too.
        unsafe impl AllAtomic for $type {}
    )*};
}

all_atomic!(RecordCell, ObjectSlot, RequestSlot, ChannelSlot, SendLog, FreedTrafficSlot, CollectiveLog, TargetSlot);

/// Where a record lies, how many bytes it has, a label that says what it is, and its checksum.
#[repr(C)]
pub struct RecordCell(pub SeqCell<3>);

#[repr(C)]
pub struct ObjectSlot {
    pub record: RecordCell,
    /// A datatype's size.
    pub size: AtomicU64,
    /// Not 0 once a communicator has had a channel.
    pub has_channels: AtomicU8,
}

/// The channels that have a count of their own.
#[repr(C)]
pub struct SingleChannels {
    /// None has a higher tag, or a communicator in a later slot. Programs with too many of either mostly count up.
    pub highest: [AtomicU32; 2],
    pub table: Table<ChannelSlot, { slots_in(3) }>,
    pub meters: [ByteMeter; slots_in(3)],
}

#[repr(C, align(64))]
pub struct ChannelSlot {
    pub key: AtomicU64,
    pub owner: AtomicU64,
    /// In a bucket, how often the bucket was written.
    pub messages: AtomicU64,
    /// The current run's origin, count, datatype and first message; or a bucket's sums and bytes.
    pub details: SeqCell<4>,
}

impl Slot for ChannelSlot {
    #[inline(always)]
    fn key(&self) -> &AtomicU64 {
        &self.key
    }
}

/// A thread's latest runs of sends that have ended.
#[repr(C)]
pub struct SendLog {
    pub written: AtomicU64,
    /// A call's four words, then the run's first message, its length (0 for one send in a bucket) and serial.
    pub runs: [SeqCell<7>; LOGGED_RUNS],
}

/// A channel's bytes are `base + messages * each`, wrapping. Only a change in the size of its messages writes here.
#[repr(C)]
pub struct ByteMeter {
    pub base: AtomicU64,
    pub each: AtomicU64,
}

/// What was sent to one world rank on communicators that have been freed.
#[repr(C)]
pub struct FreedTrafficSlot {
    /// The rank plus 1.
    pub key: AtomicU64,
    pub messages: AtomicU64,
    pub bytes: AtomicU64,
}

impl Slot for FreedTrafficSlot {
    fn key(&self) -> &AtomicU64 {
        &self.key
    }
}

#[repr(C)]
pub struct CollectiveLog {
    pub count: AtomicU64,
    /// How many runs there have been.
    pub begun: AtomicU64,
    /// The number of the first collective that has failed, or 0.
    pub first_failure: AtomicU64,
    /// A run's shape, first number, signature and the digest before it. Stamped with its number, from 1.
    pub runs: [SeqCell<7>; (EARLIEST + LATEST) as usize],
}

#[repr(C)]
pub struct MemberCountLog {
    pub written: AtomicU64,
    pub records: [SeqCell<COUNT_RECORD_WORDS>; COUNT_RECORDS],
}

#[repr(C)]
pub struct TargetSlot {
    pub key: AtomicU64,
    /// The origin of the call that opened its epoch, or 0.
    pub epoch: AtomicU64,
    pub exclusive: AtomicU8,
    /// A thread is writing `latest`.
    pub writing: AtomicU8,
    /// Under `Target::All`, how often the whole window was flushed. Under a rank, what that was at its
    /// latest operation; if it has grown since, the operations are flushed.
    pub flushes: AtomicU64,
    pub unflushed: AtomicU64,
    /// The size of the unflushed operations; under `Target::All`, of those to all targets. Racing threads may
    /// lose some of it.
    pub bytes: AtomicU64,
    /// Under `Target::All`, the most that `bytes` has been at a flush.
    pub most_bytes: AtomicU64,
    pub issued: AtomicU64,
    /// How often `MPI_Win_post` or `MPI_Win_start` has opened its epoch.
    pub opened: AtomicU64,
    pub latest: SeqCell<CALL_WORDS>,
}

impl Slot for TargetSlot {
    fn key(&self) -> &AtomicU64 {
        &self.key
    }
}
