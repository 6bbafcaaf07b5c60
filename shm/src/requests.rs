//! Live requests, by handle, each with the call that made it.
//!
//! MPI lets only one thread at a time use a request, so a slot has one writer from the moment that it
//! is claimed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

use mpitask_protocol::snapshot::RequestState;

use crate::call::{CALL_WORDS, RawCall};
use crate::cell::SeqCell;
use crate::table::Slot;

/// A call, by its thread's slot and its serial number.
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

    pub fn serial(self) -> u64 {
        self.0 >> 9
    }
}

const IDLE: u64 = 1;
/// A state beyond those of a request.
const SHARED: u8 = 4;
const STATES: [RequestState; 4] =
    [RequestState::Active, RequestState::Unstarted, RequestState::Inactive, RequestState::Cancelling];

#[repr(C, align(32))]
pub struct RequestSlot {
    handle: AtomicU64,
    /// The latest call that waited or polled for it, plus `IDLE` once that call is over. 0 while
    /// the slot is free or being filled.
    waiter: AtomicU64,
    /// For the holder's own use.
    link: AtomicU64,
    state: AtomicU8,
    /// Stamped with the mark of the call that made it.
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
    pub maker: Mark,
    pub waiter: Mark,
}

impl RequestSlot {
    /// The slot must be newly claimed, or shared.
    #[inline(always)]
    pub fn fill(&self, maker: Mark, call: &RawCall, persistent: bool) {
        self.call.write_empty(maker.0, |words| {
            call.store(words);
            self.set_state(if persistent { RequestState::Unstarted } else { RequestState::Active });
        });
        self.waiter.store(IDLE, Release);
    }

    /// Keeps the handle but shows no request: the library gives it to every send that is complete at once.
    pub fn make_shared(&self) {
        self.call.clear();
        self.state.store(SHARED, Relaxed);
    }

    #[inline(always)]
    pub fn free(&self) {
        self.call.clear();
        self.waiter.store(0, Relaxed);
        self.handle.store(0, Release);
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.state.load(Relaxed) == SHARED
    }

    #[inline(always)]
    pub fn state(&self) -> RequestState {
        STATES[usize::from(self.state.load(Relaxed)) % STATES.len()]
    }

    /// Whether it can still complete.
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        [RequestState::Active as u8, RequestState::Cancelling as u8].contains(&self.state.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_state(&self, state: RequestState) {
        self.state.store(state as u8, Relaxed);
    }

    /// The call that is waiting for it now. The library may already have given its handle to another.
    #[inline(always)]
    pub fn holder(&self) -> Option<Mark> {
        let waiter = self.waiter.load(Relaxed);
        (waiter != 0 && waiter & IDLE == 0).then_some(Mark(waiter))
    }

    /// Whether this is the entry of `handle`, and no call is waiting for it.
    #[inline(always)]
    pub fn is_idle_entry_of(&self, handle: u64) -> bool {
        // Another thread may free and refill the slot between any two of these loads.
        let is_entry = || self.handle.load(Acquire) == handle;
        is_entry() && self.waiter.load(Acquire) & IDLE != 0 && is_entry()
    }

    #[inline(always)]
    pub fn hold(&self, waiter: Mark, link: u64) {
        self.waiter.store(waiter.0, Relaxed);
        self.link.store(link, Relaxed);
    }

    #[inline(always)]
    pub fn link(&self) -> u64 {
        self.link.load(Relaxed)
    }

    #[inline(always)]
    pub fn let_go(&self, waiter: Mark) {
        self.waiter.store(waiter.0 | IDLE, Release);
    }

    pub(crate) fn read(&self) -> Option<SeenRequest> {
        self.call.read(|stamp, words| {
            let waiter = Mark(self.waiter.load(Relaxed) & !IDLE);
            Some(SeenRequest { call: RawCall::unpack(words)?, state: self.state(), maker: Mark(stamp), waiter })
        })?
    }
}
