//! Each thread's calls: a ring of the latest ones, of which one is current.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::call::{CALL_WORDS, RawCall};
use crate::cell::SeqCell;
use crate::past_states::{PastState, PastStates};
use crate::request_sets::{REQUEST_SETS, SetSlot};

const RING: usize = 64;
const FREED: usize = 4;
const INSIDE: u64 = 1 << 63;
pub(crate) const PULSE_WORDS: usize = 4;

#[repr(C, align(64))]
pub struct ThreadSlot {
    /// 0 while the slot is free.
    tid: AtomicU32,
    /// The serial number of the latest call, with `INSIDE` while the call lasts.
    current: AtomicU64,
    streak: AtomicU64,
    /// How often the poll in the same place of the ring has failed.
    failures: [AtomicU64; RING],
    /// Stamped with their serial numbers.
    ring: [RingEntry; RING],
    /// The serial numbers up to this one were those of the slot's earlier threads.
    inherited: AtomicU64,
    /// The calls that made the latest requests that the thread freed while they were active.
    freed: [SeqCell<CALL_WORDS>; FREED],
    freed_count: AtomicU64,
    /// One more than `current` while an error is raised. A handler that leaves by `longjmp` does not
    /// clear it, but the next call outdates it.
    raising: AtomicU64,
    /// Likewise while a callback of the program's runs.
    in_callback: AtomicU64,
    /// How often a callback has begun or returned.
    callbacks: AtomicU64,
    /// Where the C++ runtime counts the thread's uncaught exceptions, or 0.
    exception_count: AtomicU64,
    pub(crate) past_states: PastStates,
    pub sets: [SetSlot; REQUEST_SETS],
}

#[repr(C, align(64))]
struct RingEntry(SeqCell<CALL_WORDS>);

/// Consecutive ring entries that are the distinct polls of one loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Streak {
    pub first: u64,
    pub length: u8,
    /// The loop has more polls than [`Self::LIMIT`].
    pub more: bool,
}

impl Streak {
    pub const LIMIT: u8 = 16;

    pub fn serials(self) -> std::ops::Range<u64> {
        self.first..self.first + u64::from(self.length)
    }

    #[inline(always)]
    fn pack(self) -> u64 {
        self.first << 8 | u64::from(self.more) << 7 | u64::from(self.length)
    }
}

/// The few words that tell whether a thread has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pulse {
    pub tid: u32,
    pub serial: u64,
    pub inside: bool,
    /// The loop of polls that the latest call belongs to.
    pub streak: Option<Streak>,
    /// The failures in that loop.
    pub failures: u64,
}

impl Pulse {
    /// Whether the thread is in a loop of polls that has gone round more than once.
    pub fn repeats_polls(self) -> bool {
        self.streak.is_some_and(|streak| self.failures > streak.length.into())
    }

    pub(crate) fn pack(self) -> [u64; PULSE_WORDS] {
        let current = self.serial | if self.inside { INSIDE } else { 0 };
        [self.tid.into(), current, self.streak.unwrap_or_default().pack(), self.failures]
    }

    pub(crate) fn unpack([tid, current, word, failures]: [u64; PULSE_WORDS]) -> Self {
        let (serial, inside) = (current & !INSIDE, current & INSIDE != 0);
        let streak =
            Streak { first: word >> 8, length: (word as u8 & 0x7f).min(Streak::LIMIT), more: word & 0x80 != 0 };
        Self { tid: tid as u32, serial, inside, streak: streak.serials().contains(&serial).then_some(streak), failures }
    }
}

/// What a daemon may do with a thread's slot.
#[derive(Clone, Copy)]
pub struct ThreadReader<'a>(pub(crate) &'a ThreadSlot);

impl ThreadReader<'_> {
    pub fn pulse(self) -> Pulse {
        self.0.pulse()
    }

    /// Call number `serial`, unless it has been overwritten.
    pub fn call(self, serial: u64) -> Option<RawCall> {
        self.0.call(serial)
    }

    /// `instant` is in nanoseconds since 1970. `None` if the thread has not moved since then, or has missed the instant.
    pub fn state_at(self, instant: u64) -> Option<PastState> {
        self.0.past_states.at(instant)
    }

    pub fn is_in_callback(self) -> bool {
        self.0.is_in_callback()
    }

    /// How often a callback of the program's has begun or returned.
    pub fn callbacks(self) -> u64 {
        self.0.callbacks()
    }

    /// The address in the rank of a `u32` that counts the thread's uncaught C++ exceptions.
    pub fn exception_count(self) -> Option<u64> {
        Some(self.0.exception_count.load(Relaxed)).filter(|address| *address != 0)
    }
}

impl ThreadSlot {
    pub(crate) fn try_claim(&self, tid: u32) -> bool {
        self.tid.compare_exchange(0, tid, Acquire, Relaxed).is_ok()
    }

    /// Frees the slot when its thread ends. `serial` is the highest that it used.
    pub fn release(&self, serial: u64) {
        self.leave(serial);
        self.inherited.store(serial, Relaxed);
        self.set_streak(Streak::default());
        self.tid.store(0, Release);
    }

    #[inline(always)]
    fn entry(&self, serial: u64) -> &SeqCell<CALL_WORDS> {
        &self.ring[serial as usize % RING].0
    }

    #[inline(always)]
    pub fn write(&self, serial: u64, call: &RawCall) {
        self.entry(serial).write(
            serial,
            #[inline(always)]
            |words| call.store(words),
        );
    }

    #[inline(always)]
    pub fn enter(&self, serial: u64) {
        self.current.store(serial | INSIDE, Release);
    }

    #[inline(always)]
    pub fn leave(&self, serial: u64) {
        self.current.store(serial, Release);
    }

    #[inline(always)]
    pub fn failures(&self, serial: u64) -> &AtomicU64 {
        &self.failures[serial as usize % RING]
    }

    /// Gives the new count.
    #[inline(always)]
    pub fn count_failure(&self, serial: u64) -> u64 {
        let failures = self.failures(serial).load(Relaxed).wrapping_add(1);
        self.failures(serial).store(failures, Relaxed);
        failures
    }

    #[inline(always)]
    pub fn set_streak(&self, streak: Streak) {
        self.streak.store(streak.pack(), Release);
    }

    pub fn set_exception_count(&self, address: usize) {
        self.exception_count.store(address as u64, Relaxed);
    }

    pub fn set_raising(&self, raising: bool) {
        self.raising.store(if raising { self.current.load(Relaxed).wrapping_add(1) } else { 0 }, Release);
    }

    pub(crate) fn is_raising(&self) -> bool {
        self.raising.load(Acquire) == self.current.load(Acquire).wrapping_add(1)
    }

    pub fn set_in_callback(&self, is_in_one: bool) {
        self.in_callback.store(if is_in_one { self.current.load(Relaxed).wrapping_add(1) } else { 0 }, Release);
        self.callbacks.store(self.callbacks().wrapping_add(1), Relaxed);
    }

    fn is_in_callback(&self) -> bool {
        self.in_callback.load(Acquire) == self.current.load(Acquire).wrapping_add(1)
    }

    fn callbacks(&self) -> u64 {
        self.callbacks.load(Relaxed)
    }

    pub fn pulse(&self) -> Pulse {
        let current = self.current.load(Acquire);
        let pulse = Pulse::unpack([self.tid.load(Relaxed).into(), current, self.streak.load(Acquire), 0]);
        let serials = pulse.streak.into_iter().flat_map(Streak::serials);
        Pulse { failures: serials.fold(0, |sum, at| sum.wrapping_add(self.failures(at).load(Relaxed))), ..pulse }
    }

    /// Call number `serial`, unless it has been overwritten.
    pub fn call(&self, serial: u64) -> Option<RawCall> {
        let (stamp, words) = self.entry(serial).read(|stamp, words| (stamp, words))?;
        RawCall::unpack(words).filter(|_| stamp == serial)
    }

    /// This thread's calls that are still in the ring, oldest first.
    pub(crate) fn history(&self) -> Vec<(u64, RawCall)> {
        let read = |entry: &RingEntry| entry.0.read(|serial, words| Some((serial, RawCall::unpack(words)?)))?;
        let inherited = self.inherited.load(Relaxed);
        let mut calls: Vec<_> = self.ring.iter().filter_map(read).filter(|(serial, _)| *serial > inherited).collect();
        calls.sort_by_key(|(serial, _)| *serial);
        calls
    }

    pub fn note_freed(&self, made_by: &RawCall) {
        let number = crate::table::add(&self.freed_count, 1, false);
        self.freed[number as usize % FREED].write(number, |words| made_by.store(words));
    }

    pub(crate) fn freed(&self) -> impl Iterator<Item = RawCall> {
        let newest = self.freed_count.load(Acquire) as usize % FREED;
        (1..=FREED).filter_map(move |age| self.freed[(newest + age) % FREED].read(|_, words| RawCall::unpack(words))?)
    }

    /// Every call that the slot refers to.
    pub(crate) fn remembered(&self) -> impl Iterator<Item = RawCall> {
        self.ring.iter().filter_map(|entry| entry.0.read(|_, words| RawCall::unpack(words))?).chain(self.freed())
    }
}
