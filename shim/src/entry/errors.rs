//! Notices when the library raises an error.
//!
//! A thread in an error handler, or past one that has jumped, seems to wait in the failed call and does
//! not. And on a fatal error Hydra kills the rank at fault along with the others, so how the ranks ended
//! does not tell them apart. Both families of libraries call the functions below through their own symbol
//! slots, where a wrapper can stand in.

use std::sync::OnceLock;

use crate::loader::elf::Loaded;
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

static ORIGINALS: [OnceLock<Raise>; WRAPPERS.len()] = [const { OnceLock::new() }; WRAPPERS.len()];

unsafe extern "C-unwind" fn wrapper<const N: usize>(a: usize, b: usize, c: usize, d: usize, e: usize) -> usize {
    let _raising = Raising::begin();
    // SAFETY: the library meant these arguments for that function.
    ORIGINALS.get(N).and_then(OnceLock::get).map_or(0, |original| unsafe { original(a, b, c, d, e) })
}

/// The addresses of slots in `library`, and what to put in each.
pub fn replacements(library: &Loaded) -> impl Iterator<Item = (usize, usize)> {
    // A slot that leads out of the library leads to another tool.
    let range = library.range();
    library.symbol_slots().filter(move |(slot, _)| range.contains(slot)).filter_map(|(slot, symbol)| {
        let (name, symbol) = library.symbol(symbol).filter(|(_, symbol)| symbol.st_shndx != 0)?;
        let ((_, wrapper), original) = WRAPPERS.iter().zip(&ORIGINALS).find(|((it, _), _)| *it == name.to_bytes())?;
        let address = library.bias.wrapping_add(symbol.st_value as usize);
        // SAFETY: the library defines the function there, and `Raise` passes all its arguments on.
        original.get_or_init(|| unsafe { std::mem::transmute::<usize, Raise>(address) });
        Some((std::ptr::from_ref(slot).addr(), *wrapper as usize))
    })
}
