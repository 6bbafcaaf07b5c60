//! Steps from a frame of this thread's stack to its caller's.
//!
//! Unwinding takes microseconds. But a function's frame usually has the same size whenever it calls from the same place, so
//! the distance to its return address is remembered. A frame with an array of variable length has not, so what lies at that
//! distance is believed only if unwinding has found it before.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::invocation::Invocation;

/// A remembered distance is read blindly. Every thread has more than this mapped above its frames.
const LARGEST_DISTANCE: usize = 2040;
pub const WORD: usize = size_of::<usize>();

/// In place of a distance: the frame cannot be unwound, or must be on every call.
const OPAQUE: usize = 0;
const VARYING: usize = 1;

/// A function that the call in progress was made from, directly or not.
#[derive(Clone, Copy)]
pub struct CallerFrame {
    /// The return address into it.
    pub site: usize,
    /// Aligned, and within this thread's stack.
    stack: usize,
}

impl CallerFrame {
    #[inline(always)]
    pub fn of(call: &Invocation) -> Self {
        Self { site: call.site, stack: call.frame() & !(WORD - 1) }
    }
}

pub struct FrameSizes {
    /// A return address, shifted left, and the distance to the next; 0 if there is none.
    distances: [AtomicU64; 4096 + 8],
    /// Hashes of such an address and the next, as unwinding has found them. The newest displace others.
    confirmed: [AtomicU64; 4096],
}

impl FrameSizes {
    pub const fn new() -> Self {
        Self { distances: [const { AtomicU64::new(0) }; _], confirmed: [const { AtomicU64::new(0) }; _] }
    }

    #[inline(always)]
    fn cells(&self, site: usize) -> impl Iterator<Item = &AtomicU64> {
        let first = (site ^ site >> 12) % 4096;
        self.distances.get(first..first + 8).unwrap_or_default().iter()
    }

    fn remembered(&self, site: usize) -> Option<usize> {
        let mut entries = self.cells(site).map(|cell| cell.load(Relaxed) as usize);
        entries.find(|entry| entry >> 16 == site).map(|entry| entry & 0xffff)
    }

    fn remember(&self, site: usize, distance: usize) {
        let take = |old: u64| (old == 0 || old >> 16 == site as u64).then_some((site << 16 | distance) as u64);
        self.cells(site).any(|cell| cell.fetch_update(Relaxed, Relaxed, take).is_ok());
    }

    /// The hash of a pair, and the two cells that may hold it.
    #[inline(always)]
    fn confirmation(&self, site: usize, caller: usize) -> (u64, &[AtomicU64]) {
        let hash = ((site.rotate_left(32) ^ caller) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = (hash >> 52) as usize & !1;
        (hash, self.confirmed.get(first..first + 2).unwrap_or_default())
    }

    /// Whether the frame at `site` has ever been measured.
    pub fn knows(&self, site: usize) -> bool {
        self.remembered(site).is_some()
    }

    /// As [`Self::caller_of`], for a frame that is remembered in its first cell. It calls nothing.
    #[inline(always)]
    pub fn known_caller_of(&self, frame: CallerFrame) -> Option<CallerFrame> {
        let entry = self.cells(frame.site).next()?.load(Relaxed) as usize;
        let stack = frame.stack + (entry & 0xffff);
        (entry >> 16 == frame.site && self.is_confirmed(frame, entry & 0xffff)).then_some(())?;
        // SAFETY: `is_confirmed` has just read this word.
        Some(CallerFrame { site: unsafe { (stack as *const usize).read_volatile() }, stack })
    }

    /// `may_unwind` is asked before each unwinding, and told whether the frame has been measured before.
    #[inline(always)]
    pub fn caller_of(&self, frame: CallerFrame, may_unwind: impl FnOnce(bool) -> bool) -> Option<CallerFrame> {
        let known = self.remembered(frame.site);
        let distance = known
            .filter(|distance| self.is_confirmed(frame, *distance))
            .or_else(|| (known != Some(OPAQUE) && may_unwind(known.is_some())).then(|| self.learn(frame, known))?)?;
        let stack = frame.stack + distance;
        // SAFETY: this word has just been read, by `is_confirmed` or `measure`.
        Some(CallerFrame { site: unsafe { (stack as *const usize).read_volatile() }, stack })
    }

    #[inline(always)]
    fn is_confirmed(&self, CallerFrame { site, stack }: CallerFrame, distance: usize) -> bool {
        if !(WORD..=LARGEST_DISTANCE).contains(&distance) {
            return false;
        }
        // SAFETY: this is an aligned word of this thread's stack; see `LARGEST_DISTANCE`.
        let (hash, cells) = self.confirmation(site, unsafe { ((stack + distance) as *const usize).read_volatile() });
        cells.iter().any(|cell| cell.load(Relaxed) == hash)
    }

    #[cold]
    fn learn(&self, frame: CallerFrame, known: Option<usize>) -> Option<usize> {
        let Some((distance, caller)) = measure(frame) else {
            self.remember(frame.site, known.unwrap_or(OPAQUE));
            return None;
        };
        let is_steady = distance <= LARGEST_DISTANCE && known.is_none_or(|known| known == distance);
        self.remember(frame.site, if is_steady { distance } else { VARYING });
        if let (hash, [newer, older]) = self.confirmation(frame.site, caller) {
            older.store(newer.swap(hash, Relaxed), Relaxed);
        }
        Some(distance)
    }
}

/// How far above its stack the function keeps its own return address, and that address.
fn measure(CallerFrame { site, stack }: CallerFrame) -> Option<(usize, usize)> {
    let mut reached = false;
    let (caller, top) = walk(|address, pointer| {
        if reached {
            return ControlFlow::Break((address, pointer));
        }
        reached = address == site && pointer >= stack;
        ControlFlow::Continue(())
    })?;
    // SAFETY: the unwinder says that `stack..top` is that function's frame.
    let holds_caller = |at: &usize| unsafe { (*at as *const usize).read_volatile() } == caller;
    (stack..top).step_by(WORD).rev().find(holds_caller).map(|at| (at - stack, caller))
}

/// Shows `look` each frame's instruction and stack pointer, innermost first.
pub fn walk<T>(mut look: impl FnMut(usize, usize) -> ControlFlow<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(usize, usize) -> bool;
    const CONTINUE: c_int = 0;
    const STOP: c_int = 4;

    unsafe extern "C" {
        fn _Unwind_Backtrace(step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void)
        -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }

    unsafe extern "C" fn step(context: *mut c_void, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the `Visit` passed below, and `context` is the unwinder's.
        let done = unsafe { (*data.cast::<Visit>())(_Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        if done { STOP } else { CONTINUE }
    }

    let mut found = None;
    let mut visit: Visit = &mut |address, pointer| {
        found = look(address, pointer).break_value();
        found.is_some()
    };
    // SAFETY: `visit` outlives the call, and only `step` uses it.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
    found
}
