//! Shows when the library runs a callback of the program's, which may take long with no call completing: a reduction
//! function, the copying or deleting of an attribute, or a step of a generalized request.
//!
//! A reduction function is given no context, so each callback has a stand-in of its own. When the stand-ins run out,
//! a callback is passed on as it is.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use mpitask_protocol::calls::Role;

use crate::callers::{self, CodeOwner};
use crate::invocation::Invocation;
use crate::rank::Rank;
use crate::thread::InCallback;

/// No callback takes more words: Fortran's attribute copiers and Java's reduction functions take seven. Spare
/// arguments do no harm, nor does the result of a callback that has none.
type Callback = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;

/// Predefined callbacks may be small numbers in place of addresses.
const LOWEST_ADDRESS: usize = 4096;

macro_rules! stand_ins {
    ($($index:literal)*) => { [$(stand_in::<$index>),*] };
}

const STAND_INS: [Callback; 64] = stand_ins!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
);

static CALLBACKS: [AtomicUsize; STAND_INS.len()] = [const { AtomicUsize::new(0) }; STAND_INS.len()];

unsafe extern "C-unwind" fn stand_in<const N: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    h: usize,
) -> usize {
    let callback = CALLBACKS.get(N).map_or(0, |callback| callback.load(Acquire));
    // SAFETY: a stand-in is handed out only once its callback is stored, and the library meant the arguments for that.
    unsafe { run(callback, [a, b, c, d, e, f, g, h]) }
}

/// The section gives this function known bounds, for [`tail_caller`].
///
/// # Safety
/// `callback` must be a function that takes these arguments, or the first of them.
#[inline(never)]
#[unsafe(link_section = "mpitask_callback")]
unsafe fn run(callback: usize, [a, b, c, d, e, f, g, h]: [usize; 8]) -> usize {
    let _in_callback = InCallback::begin(callback);
    // SAFETY: the caller vouches for `callback`.
    unsafe { std::mem::transmute::<usize, Callback>(callback)(a, b, c, d, e, f, g, h) }
}

/// A callback's last call may return straight to the stand-in. If `site` is that return, gives one in the callback.
pub fn tail_caller(site: usize) -> Option<usize> {
    unsafe extern "C" {
        static __start_mpitask_callback: u8;
        static __stop_mpitask_callback: u8;
    }
    let run = (&raw const __start_mpitask_callback).addr()..(&raw const __stop_mpitask_callback).addr();
    // A site is a return address, and its line is that of the byte before.
    InCallback::innermost().filter(|_| run.contains(&site)).map(|callback| callback + 1)
}

fn stand_in_for(rank: &Rank, callback: usize) -> Option<usize> {
    // The library may know its own callbacks by their addresses.
    if callback < LOWEST_ADDRESS || callers::module_at(rank, callback).owner == CodeOwner::Library {
        return None;
    }
    let takes = |cell: &AtomicUsize| cell.compare_exchange(0, callback, AcqRel, Acquire).unwrap_or_else(|it| it);
    let (_, stand_in) = CALLBACKS.iter().zip(STAND_INS).find(|(cell, _)| [0, callback].contains(&takes(cell)))?;
    Some(stand_in as usize)
}

/// Gives `run` the same call, with stand-ins for the callbacks that it registers.
pub fn with_stand_ins(rank: &Rank, call: &Invocation, run: impl FnOnce(&Invocation) -> c_int) -> c_int {
    let replacements = [Role::Callback, Role::Callback2, Role::Callback3]
        .into_iter()
        .filter_map(|role| Some((role, stand_in_for(rank, call.get(role)?.word() as usize)?)));
    let mut room = Default::default();
    // SAFETY: each stand-in does what the callback that it replaces does.
    run(&unsafe { call.replacing(replacements, &mut room) })
}
