//! The functions that the wrappers lead to under `mpitask check`, in place of the library's.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{CALLS, Function};

use super::intercepted::Intercepted;
use crate::loader::{self, Via};

static ORIGINALS: [AtomicUsize; CALLS.len()] = [const { AtomicUsize::new(0) }; CALLS.len()];

/// `None` if the library lacks the function.
pub fn original(function: Function) -> Option<usize> {
    Some(ORIGINALS.get(usize::from(function.id()))?.load(Relaxed)).filter(|address| *address != 0)
}

#[inline(never)]
unsafe fn arrive(id: u16, words: &[usize]) -> c_int {
    // SAFETY: the stand-in of function `id` has got these arguments from its wrapper.
    Function::from_id(id).map_or(0, |function| super::intercept(&unsafe { Intercepted::new(function, words) }))
}

macro_rules! stand_ins {
    ($($id:literal $name:ident $profiled:ident $path:ident $kind:ident ($($argument:ident)*))*) => {
        /// Not a table, which every process would have to relocate.
        fn stand_in(function: Function) -> Option<usize> {
            match function.id() {
                $($id => {
                    unsafe extern "C-unwind" fn stand_in($($argument: usize),*) -> c_int {
                        // SAFETY: only the function's wrapper calls this.
                        unsafe { arrive($id, &[$($argument),*]) }
                    }
                    Some(std::hint::black_box(stand_in as *const ()).addr())
                })*
                _ => None,
            }
        }
    };
}

mpitask_protocol::with_calls!(stand_ins);

pub fn install() {
    for (function, original) in Function::all().zip(&ORIGINALS).filter(|(function, _)| loader::is_wrapped(*function)) {
        let Some(stand_in) = stand_in(function) else { continue };
        original.store(loader::next(function, Via::Pmpi).addr(), Relaxed);
        // SAFETY: the stand-in takes the function's arguments, and has its effect.
        [Via::Mpi, Via::Pmpi].into_iter().for_each(|via| unsafe { loader::set_next(function, via, stand_in) });
    }
}
