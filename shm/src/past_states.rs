//! What a thread was doing at the latest instants of a profile, in its own words.
//!
//! On a full node the daemon takes a rank's CPU when it wakes, and the other ranks soon wait for that one. So the daemon would
//! find waits that it has caused. A thread that moves on after an instant therefore leaves here the state that it had.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::call::{CALL_WORDS, RawCall};
use crate::cell::SeqCell;
use crate::threads::{PULSE_WORDS, Pulse};

/// The next instant may pass before the daemon has read of this one.
const KEPT: usize = 2;
const OWN_WORDS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PastState {
    /// In nanoseconds since 1970.
    pub lasted: Range<u64>,
    /// At the end of that time.
    pub pulse: Pulse,
    pub call: RawCall,
    /// Unless this is 0, the thread went in and out of so many polls meanwhile.
    pub polls: u64,
}

#[repr(C)]
pub struct PastStates {
    cells: [SeqCell<{ OWN_WORDS + PULSE_WORDS + CALL_WORDS }>; KEPT],
    count: AtomicU64,
}

impl PastStates {
    pub(crate) fn add(&self, state: &PastState) {
        let number = self.count.load(Relaxed).wrapping_add(1);
        self.count.store(number, Relaxed);
        self.cells[number as usize % KEPT].write(number, |words| {
            let own = [state.lasted.start, state.lasted.end, state.polls].into_iter().chain(state.pulse.pack());
            words.iter().zip(own).for_each(|(word, value)| word.store(value, Relaxed));
            words.last_chunk().into_iter().for_each(|words| state.call.store(words));
        });
    }

    pub(crate) fn at(&self, instant: u64) -> Option<PastState> {
        let unpack = |_, [since, until, polls, rest @ ..]: [u64; OWN_WORDS + PULSE_WORDS + CALL_WORDS]| {
            let lasted = Some(since..until).filter(|lasted| (lasted.start..=lasted.end).contains(&instant))?;
            let (pulse, call) = (Pulse::unpack(*rest.first_chunk()?), RawCall::unpack(*rest.last_chunk()?)?);
            Some(PastState { lasted, pulse, call, polls })
        };
        self.cells.iter().find_map(|cell| cell.read(unpack)?)
    }
}
