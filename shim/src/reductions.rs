//! Shows when the library runs a reduction function of the program's, which may take long with no call completing.
//!
//! Such a function is given no context, so each has a stand-in of its own. When those run out, it is passed on as it is.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::invocation::Invocation;
use crate::thread::Reducing;

/// C and Fortran pass four pointers; Open MPI's C++ and Java bindings add up to three. Spare words do no harm.
type Reduce = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize, usize);

macro_rules! stand_ins {
    ($($place:literal)*) => { [$(stand_in::<$place>),*] };
}

const STAND_INS: [Reduce; 32] =
    stand_ins!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

static FUNCTIONS: [AtomicUsize; STAND_INS.len()] = [const { AtomicUsize::new(0) }; STAND_INS.len()];

unsafe extern "C-unwind" fn stand_in<const N: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    h: usize,
) {
    let _reducing = Reducing::begin();
    let function = FUNCTIONS.get(N).map_or(0, |function| function.load(Acquire));
    // SAFETY: a stand-in is handed out only once its function is stored, and the library meant these arguments for that.
    unsafe { std::mem::transmute::<usize, Reduce>(function)(a, b, c, d, e, f, g, h) }
}

/// Forwards `MPI_Op_create`.
pub fn create(call: &Invocation) -> c_int {
    let [function, ..] = call.positional().map(|argument| argument.word() as usize);
    let takes = |place: &AtomicUsize| place.compare_exchange(0, function, AcqRel, Acquire).unwrap_or_else(|it| it);
    let found = FUNCTIONS.iter().zip(STAND_INS).find(|(place, _)| [0, function].contains(&takes(place)));
    match found.filter(|_| function != 0) {
        // SAFETY: the first argument is the function, and the stand-in does what that does.
        Some((_, stand_in)) => unsafe { call.with_first(stand_in as usize) }.forward(),
        None => call.forward(),
    }
}
