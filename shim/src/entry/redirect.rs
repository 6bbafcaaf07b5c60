//! Puts wrappers in front of a library's functions.
//!
//! The library's own symbol table is made to point to the wrappers, which covers every lookup from now on, in whatever
//! scope, and the addresses that the linker has already handed out are replaced. Other PMPI tools therefore come before
//! the shim, wherever they are in the order of loading, and a wrapper always leads straight into the library.

use mpitask_protocol::calls::Function;
use mpitask_protocol::obstacle::Obstacle;

use super::errors;
use super::wrappers::THUNKS;
use crate::loader::elf::{LoadedModule, find_in_modules};
use crate::loader::patch::{self, Patch};
use crate::loader::{Via, set_next};
use crate::{check, startup};

pub struct Redirection {
    pub name: String,
    pub original: usize,
    pub wrapper: usize,
}

pub fn all_functions(library: &LoadedModule) {
    let mut redirections = Vec::new();
    let is_checked = check::is_wanted();
    for (function, thunks) in Function::all().zip(THUNKS).filter(|(function, _)| is_checked || !function.spec().checked)
    {
        for ((via, prefix), thunk) in [(Via::Mpi, ""), (Via::Pmpi, "P")].into_iter().zip(thunks) {
            let name = [prefix, function.name()].concat();
            if let Some(original) = library.address_of(&name) {
                // SAFETY: the library defines the name there.
                unsafe { set_next(function, via, original) };
                redirections.push(Redirection { name, original, wrapper: thunk as usize });
            }
        }
    }
    // SAFETY: each thunk passes its arguments on to the function of its name, as each of `errors` does.
    let done =
        unsafe { redirect(library, redirections).and_then(|()| patch::apply(library, &errors::patches(library))) };
    if done.is_none() {
        startup::note_obstacle(Obstacle::Patching);
    }
}

/// `None` if some calls will pass the wrappers by. If the symbol table cannot be changed, nothing is.
///
/// # Safety
/// Each wrapper must be able to stand in for its original.
pub unsafe fn redirect(library: &LoadedModule, mut redirections: Vec<Redirection>) -> Option<()> {
    let mut symbols = Vec::new();
    for Redirection { name, original, wrapper } in &redirections {
        for symbol in library.definitions(name) {
            // One wrapper cannot stand for two versions of a function, or for one that the linker has to choose.
            (symbol.is_function && symbol.address == Some(*original)).then_some(())?;
            symbols.push(Patch { at: symbol.value_at, value: wrapper.wrapping_sub(library.bias) });
        }
    }
    // SAFETY: the caller vouches for the wrappers.
    unsafe { patch::apply(library, &symbols) }?;

    redirections.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let range = library.range();
    // What the library calls by itself is of no interest.
    let failure = find_in_modules(|module| {
        // A slot that leads to another tool is left alone: that tool's own call comes to us.
        let slots = module.slots().filter(|slot| range.contains(&slot.value) && !range.contains(&slot.at));
        let patches = slots.filter_map(|slot| {
            let name = module.symbol(slot.symbol)?.name;
            let found = redirections.get(redirections.binary_search_by(|it| it.name.as_bytes().cmp(name)).ok()?)?;
            Some(Patch { at: slot.at, value: found.wrapper })
        });
        // SAFETY: as above.
        unsafe { patch::apply(module, &patches.collect::<Vec<_>>()) }.is_none().then_some(())
    });
    failure.is_none().then_some(())
}
