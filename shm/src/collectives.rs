//! Each communicator's collectives: how many were started, and the latest few.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::snapshot::Collectives;

use crate::call::{CALL_WORDS, RawCall, RawId};
use crate::cell::SeqCell;
use crate::region::Region;
use crate::table::add;

const RECENT: usize = 8;

#[repr(C)]
pub struct CollectiveLog {
    count: AtomicU64,
    /// Stamped with their numbers, from 1.
    recent: [SeqCell<CALL_WORDS>; RECENT],
}

impl CollectiveLog {
    pub(crate) fn reset(&self) {
        self.count.store(0, Relaxed);
        self.recent.iter().for_each(SeqCell::clear);
    }

    pub(crate) fn read(&self, abi: Abi) -> Collectives {
        let count = self.count.load(Acquire);
        let call = |number: u64| {
            let cell = &self.recent[number as usize % RECENT];
            cell.read(|stamp, words| RawCall::unpack(words).filter(|_| stamp == number))?
        };
        let mut recent: Vec<_> =
            (1..=count).rev().take(RECENT).map_while(call).map(|call| call.interpret(abi)).collect();
        recent.reverse();
        Collectives { count, recent }
    }
}

impl Region {
    /// `racing` says that another thread may do the same, in an erroneous program.
    #[inline(always)]
    pub fn count_collective(&self, comm: RawId, call: &RawCall, racing: bool) {
        if let Some(log) = comm.slot().map(|slot| &self.collectives[slot]) {
            let number = add(&log.count, 1, racing);
            log.recent[number as usize % RECENT].write(number, |words| call.store(words));
        }
    }
}
