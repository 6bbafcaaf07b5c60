//! Live requests, by handle, each with the call that made it.
//!
//! MPI lets only one thread at a time use a request, so a slot has one writer from the moment that it
//! is claimed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use mpitask_protocol::snapshot::RequestState;

use crate::call::{CALL_WORDS, RawCall};
use crate::cell::SeqCell;
use crate::table::Slot;

/// A call, by its thread's slot and its serial number. Or one of that thread's sets of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

impl Mark {
    #[inline(always)]
    pub fn new(thread: u8, serial: u64) -> Self {
        Self(serial << 9 | u64::from(thread) << 1)
    }

    #[inline(always)]
    pub fn thread(self) -> u8 {
        (self.0 >> 1) as u8
    }

    #[inline(always)]
    pub fn of_set(thread: u8, number: usize) -> Self {
        Self(Self::new(thread, number as u64).0 | SET)
    }

    pub(crate) fn set(self) -> Option<usize> {
        (self.0 & SET != 0).then_some(Self(self.0 & !SET).serial() as usize)
    }

    pub fn serial(self) -> u64 {
        self.0 >> 9
    }
}

const IDLE: u64 = 1;
const SET: u64 = 1 << 63;

/// One bit, so that the states of many requests can be combined.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SlotState(u8);

const STATES: [RequestState; 5] = [
    RequestState::Active,
    RequestState::Unstarted,
    RequestState::Inactive,
    RequestState::Cancelling,
    RequestState::Matched,
];

// The two highest bits are taken, below.
const _: () = assert!((RequestState::Freed as u8) < 6);

impl From<RequestState> for SlotState {
    #[inline(always)]
    fn from(state: RequestState) -> Self {
        Self(1 << state as u8)
    }
}

impl SlotState {
    pub const NONE: Self = Self(0);
    /// Active, and a receive whose status must be read.
    pub const WILDCARD: Self = Self(1 << 6);
    /// No request: the library gives this handle to all that are complete at once.
    pub const SHARED: Self = Self(1 << 7);

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub fn needs_status(self) -> bool {
        self.0 & Self::WILDCARD.or(RequestState::Cancelling.into()).0 != 0
    }

    /// Whether the request can still complete.
    #[inline(always)]
    pub fn is_active(self) -> bool {
        self.needs_status() || self.0 & Self::from(RequestState::Active).0 != 0
    }

    fn interpret(self) -> RequestState {
        STATES.into_iter().find(|state| self == (*state).into()).unwrap_or(RequestState::Active)
    }
}

#[repr(C, align(32))]
pub struct RequestSlot {
    handle: AtomicU64,
    /// The latest call that waited or polled for the request, plus `IDLE` once that call is over. 0 while
    /// the slot is free or being filled.
    waiter: AtomicU64,
    /// The position in the holder's array, and below that the number of the slot of its next request.
    link: AtomicU64,
    state: AtomicU8,
    ordinal: AtomicU32,
    /// Stamped with the mark of the call that made the request.
    call: SeqCell<CALL_WORDS>,
}

impl Slot for RequestSlot {
    #[inline(always)]
    fn key(&self) -> &AtomicU64 {
        &self.handle
    }
}

pub(crate) struct SeenRequest {
    pub call: RawCall,
    pub state: RequestState,
    pub ordinal: u32,
    pub maker: Mark,
    pub waiter: Mark,
}

impl RequestSlot {
    /// The slot must be newly claimed, or shared.
    #[inline(always)]
    pub fn fill(&self, maker: Mark, call: &RawCall, state: SlotState) {
        self.call.write_empty(
            maker.0,
            #[inline(always)]
            |words| {
                call.store(words);
                self.set_state(state);
            },
        );
        self.waiter.store(IDLE, Release);
    }

    pub fn make_shared(&self) {
        self.call.clear();
        self.set_state(SlotState::SHARED);
    }

    #[inline(always)]
    pub fn free(&self) {
        self.call.clear();
        self.waiter.store(0, Relaxed);
        self.handle.store(0, Release);
    }

    #[inline(always)]
    pub fn state(&self) -> SlotState {
        SlotState(self.state.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_state(&self, state: SlotState) {
        self.state.store(state.0, Relaxed);
    }

    #[inline(always)]
    pub fn ordinal(&self) -> u32 {
        self.ordinal.load(Relaxed)
    }

    #[inline(always)]
    pub fn set_ordinal(&self, ordinal: u32) {
        self.ordinal.store(ordinal, Relaxed);
    }

    /// The call that made the request.
    pub fn call(&self) -> Option<RawCall> {
        self.call.read(|_, words| RawCall::unpack(words))?
    }

    /// The call that is waiting for the request now. The library may already have given its handle to another.
    #[inline(always)]
    pub fn holder(&self) -> Option<Mark> {
        let waiter = self.waiter.load(Acquire);
        (waiter != 0 && waiter & IDLE == 0).then_some(Mark(waiter))
    }

    /// Whether this is the entry of `handle`, and no call is waiting for it.
    #[inline(always)]
    pub fn is_idle_entry_of(&self, handle: u64) -> bool {
        // Another thread may free and refill the slot between any two of these loads.
        self.has_handle(handle) && self.waiter.load(Acquire) & IDLE != 0 && self.has_handle(handle)
    }

    #[inline(always)]
    pub fn hold(&self, waiter: Mark) {
        self.waiter.store(waiter.0, Relaxed);
    }

    #[inline(always)]
    pub fn set_link(&self, position: usize, next: u32) {
        self.link.store((position as u64) << 32 | u64::from(next), Relaxed);
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        (self.link.load(Relaxed) >> 32) as usize
    }

    #[inline(always)]
    pub fn next(&self) -> u32 {
        self.link.load(Relaxed) as u32
    }

    /// Makes the entry idle, if it is still in `set`. Its thread and one that has been handed the request may both try.
    pub fn leave_set(&self, set: Mark, last_call: Mark) -> bool {
        self.waiter.compare_exchange(set.0, last_call.0 | IDLE, Release, Relaxed).is_ok()
    }

    #[inline(always)]
    pub(crate) fn has_handle(&self, handle: u64) -> bool {
        self.handle.load(Acquire) == handle
    }

    #[inline(always)]
    pub fn let_go(&self, waiter: Mark) {
        self.waiter.store(waiter.0 | IDLE, Release);
    }

    pub(crate) fn read(&self) -> Option<SeenRequest> {
        self.call.read(|stamp, words| {
            let waiter = Mark(self.waiter.load(Relaxed) & !IDLE);
            Some(SeenRequest {
                call: RawCall::unpack(words)?,
                state: self.state().interpret(),
                ordinal: self.ordinal(),
                maker: Mark(stamp),
                waiter,
            })
        })?
    }
}
