//! Notices when the library raises an error.
//!
//! A thread in an error handler, or past one that has jumped, seems to wait in the failed call and does
//! not. And on a fatal error Hydra kills the rank at fault along with the others, so how the ranks ended
//! does not tell them apart. Both families of libraries call the functions below through their own symbol
//! slots, where a wrapper can stand in.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::wire::LastWords;

use crate::last_words;
use crate::loader::elf::LoadedModule;
use crate::loader::patch::Patch;
use crate::thread::Raising;

/// None takes more arguments than this, and all take integers or pointers.
type Raise = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize) -> usize;

const WRAPPERS: [(&[u8], Raise); 5] = [
    (b"MPIR_Err_return_comm", wrapper::<0>),
    (b"MPIR_Err_return_win", wrapper::<1>),
    (b"MPIR_Err_return_session", wrapper::<2>),
    (b"ompi_mpi_abort", wrapper::<3>),
    (b"ompi_errhandler_invoke", wrapper::<4>),
];

static ORIGINALS: [AtomicUsize; WRAPPERS.len()] = [const { AtomicUsize::new(0) }; WRAPPERS.len()];

unsafe extern "C-unwind" fn wrapper<const N: usize>(a: usize, b: usize, c: usize, d: usize, e: usize) -> usize {
    let _raising = Raising::begin();
    match WRAPPERS.get(N).map(|(name, _)| *name) {
        Some(b"ompi_mpi_abort") => _ = last_words::announce(LastWords::Abort),
        Some(name) if name.starts_with(b"MPIR_") => _ = last_words::warn_of_error(),
        _ => {}
    }
    let original = ORIGINALS.get(N).map_or(0, |original| original.load(Relaxed));
    // SAFETY: a wrapper can be reached only once its original is stored, and the library meant these arguments for that.
    unsafe { std::mem::transmute::<usize, Raise>(original)(a, b, c, d, e) }
}

/// For the slots of `library`.
pub fn patches(library: &LoadedModule) -> Vec<Patch> {
    // A slot that leads out of the library leads to another tool.
    let range = library.range();
    let patches = library.slots().filter(|slot| range.contains(&slot.value)).filter_map(|slot| {
        let symbol = library.symbol(slot.symbol)?;
        let ((_, wrapper), original) = WRAPPERS.iter().zip(&ORIGINALS).find(|((name, _), _)| *name == symbol.name)?;
        original.store(symbol.address?, Relaxed);
        Some(Patch { at: slot.at, value: *wrapper as usize })
    });
    patches.collect()
}
