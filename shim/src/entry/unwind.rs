//! Looks past Fortran bindings and other tools for the program's own call site.
//!
//! Unwinding takes microseconds. But an intermediary's frame usually has the same size whenever it calls
//! from the same place, so the distance to its return address is remembered. A frame with an array of
//! variable length has not, so what lies at that distance is believed only if unwinding has found it before.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::callers::{self, CodeOwner};
use crate::invocation::Invocation;
use crate::loader;
use crate::rank::Rank;
use crate::thread::Recorder;

const MOST_INTERMEDIARIES: usize = 6;
/// A remembered distance is read blindly. Every thread has more than this mapped above its frames.
const LARGEST_DISTANCE: usize = 2040;
const WORD: usize = size_of::<usize>();

/// In place of a distance: the frame cannot be unwound, or must be on every call.
const OPAQUE: usize = 0;
const VARYING: usize = 1;

/// A return address in an intermediary, shifted left, and the distance to the next; 0 if there is none.
static DISTANCES: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
/// Hashes of such an address and the next, as unwinding has found them. The newest displace others.
static CONFIRMED: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

fn cells(site: usize) -> impl Iterator<Item = &'static AtomicU64> {
    DISTANCES.iter().skip((site >> 2) % (DISTANCES.len() - 8)).take(8)
}

fn remembered(site: usize) -> Option<usize> {
    cells(site).map(|cell| cell.load(Relaxed) as usize).find(|entry| entry >> 16 == site).map(|entry| entry & 0xffff)
}

fn remember(site: usize, distance: usize) {
    let take = |old: u64| (old == 0 || old >> 16 == site as u64).then_some((site << 16 | distance) as u64);
    cells(site).any(|cell| cell.fetch_update(Relaxed, Relaxed, take).is_ok());
}

/// The hash of a pair, and the two cells that may hold it.
fn confirmation(site: usize, caller: usize) -> (u64, &'static [AtomicU64]) {
    let hash = ((site.rotate_left(32) ^ caller) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let first = (hash >> 52) as usize & !1;
    (hash, CONFIRMED.get(first..first + 2).unwrap_or_default())
}

pub fn is_known_intermediary(site: usize) -> bool {
    remembered(site).is_some()
}

pub fn program_site(rank: &Rank, recorder: Recorder, call: &Invocation) -> usize {
    let (mut site, mut stack) = (call.site, call.frame() & !(WORD - 1));
    for _ in 0..MOST_INTERMEDIARIES {
        if recorder.is_in_program(site) {
            break;
        }
        let known = remembered(site);
        // SAFETY: `stack` is aligned, and lies in a frame of this thread's. No larger distance is remembered.
        let is_confirmed = |distance: &usize| unsafe { is_confirmed(site, stack, *distance) };
        let Some(distance) = known.filter(is_confirmed).or_else(|| {
            let is_worth_unwinding = known.map_or_else(|| is_intermediary(rank, recorder, site), |it| it != OPAQUE);
            is_worth_unwinding.then(|| learn(site, stack, known))?
        }) else {
            break;
        };
        stack += distance;
        // SAFETY: this word has just been read, by `is_confirmed` or `measure`.
        site = unsafe { (stack as *const usize).read_volatile() };
    }
    site
}

/// # Safety
/// `stack` must be an aligned address in a frame of this thread's, and `distance` at most [`LARGEST_DISTANCE`].
unsafe fn is_confirmed(site: usize, stack: usize, distance: usize) -> bool {
    if distance < WORD {
        return false;
    }
    // SAFETY: this is an aligned word of this thread's stack; see `LARGEST_DISTANCE`.
    let (hash, cells) = confirmation(site, unsafe { ((stack + distance) as *const usize).read_volatile() });
    cells.iter().any(|cell| cell.load(Relaxed) == hash)
}

fn is_intermediary(rank: &Rank, recorder: Recorder, site: usize) -> bool {
    let module = callers::module_at(rank, site);
    if module.owner == CodeOwner::Program {
        recorder.set_program(module.range);
    }
    matches!(module.owner, CodeOwner::Binding | CodeOwner::Tool)
}

#[cold]
fn learn(site: usize, stack: usize, known: Option<usize>) -> Option<usize> {
    let Some((distance, caller)) = measure(site, stack) else {
        remember(site, known.unwrap_or(OPAQUE));
        return None;
    };
    let is_steady = distance <= LARGEST_DISTANCE && known.is_none_or(|known| known == distance);
    remember(site, if is_steady { distance } else { VARYING });
    if let (hash, [newer, older]) = confirmation(site, caller) {
        older.store(newer.swap(hash, Relaxed), Relaxed);
    }
    Some(distance)
}

/// How far above `stack` the function that `site` lies in keeps its own return address, and that address.
fn measure(site: usize, stack: usize) -> Option<(usize, usize)> {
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

/// Whether another wrapper is on the stack, above `call`'s.
pub fn is_inside_wrapper(call: &Invocation) -> bool {
    let shim = loader::shim_range();
    let look = |address, pointer| {
        if pointer > call.frame() + WORD && shim.contains(&address) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    walk(look).is_some()
}

/// Shows `look` each frame's instruction and stack pointer, innermost first.
fn walk<T>(mut look: impl FnMut(usize, usize) -> ControlFlow<T>) -> Option<T> {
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
