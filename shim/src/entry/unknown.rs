//! An MPI of an unknown family keeps all its functions but those that start it, by which its ranks get listed.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::redirect::{Redirection, redirect};
use crate::loader::elf::LoadedModule;
use crate::startup;

/// `MPI_Init_thread`. `MPI_Init` ignores the last two.
type Init = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> c_int;

const WRAPPERS: [(&str, Init); 4] = [
    ("MPI_Init", wrapper::<0>),
    ("PMPI_Init", wrapper::<1>),
    ("MPI_Init_thread", wrapper::<2>),
    ("PMPI_Init_thread", wrapper::<3>),
];

static ORIGINALS: [AtomicUsize; WRAPPERS.len()] = [const { AtomicUsize::new(0) }; WRAPPERS.len()];

unsafe extern "C-unwind" fn wrapper<const N: usize>(a: usize, b: usize, c: usize, d: usize) -> c_int {
    let original = ORIGINALS.get(N).map_or(0, |original| original.load(Relaxed));
    // SAFETY: a wrapper can be reached only once its original is stored, and the program meant these arguments for that.
    let code = unsafe { std::mem::transmute::<usize, Init>(original)(a, b, c, d) };
    // Only now, since this library may be a layer over a known one, which has then been started first.
    startup::start(original);
    code
}

pub fn redirect_init(library: &LoadedModule) {
    let redirections = WRAPPERS.iter().zip(&ORIGINALS).filter_map(|((name, wrapper), stored)| {
        let original = library.address_of(name)?;
        stored.store(original, Relaxed);
        Some(Redirection { name: (*name).to_owned(), original, wrapper: *wrapper as usize })
    });
    // SAFETY: each wrapper passes its arguments on. If this fails, the ranks are found as those without a shim are.
    unsafe { redirect(library, redirections.collect()) };
}
