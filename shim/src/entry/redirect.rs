//! Intercepts the functions that only some MPIs have.
//!
//! Exporting one that the library lacks breaks programs that probe for it, as mpi4py does. Instead,
//! the library's own symbol table is made to point to the wrappers, which covers every lookup from
//! now on, and addresses that were already handed out are replaced.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;

use mpitask_protocol::calls::Function;

use super::wrappers::THUNKS;
use crate::loader::elf::{each_module, with_module_at};
use crate::loader::{self, Via, set_next};

/// `MPI_Session_init` is not exported, so a program that starts with it must be redirected before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static BIND_FOR_SESSIONS: extern "C" fn() = {
    extern "C" fn bind_for_sessions() {
        if loader::has_sessions() {
            loader::bind(unexported_functions);
        }
    }
    bind_for_sessions
};

pub fn unexported_functions(library: &Range<usize>) -> Option<()> {
    // This file writes to read-only pages without changing their protection under other threads.
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    let write = |at: usize, value: usize| memory.write_all_at(&value.to_ne_bytes(), at as u64).ok();

    let optional: BTreeMap<&[u8], Function> = Function::all()
        .filter(|function| function.spec().optional)
        .map(|function| (function.name().as_bytes(), function))
        .collect();
    let wrapper = |name: &CStr| {
        let name = name.to_bytes();
        let (via, name) = name.strip_prefix(b"P").map_or((Via::Mpi, name), |name| (Via::Pmpi, name));
        let function = *optional.get(name)?;
        Some((function, via, *THUNKS.get(usize::from(function.id()))?.get(via as usize)? as usize))
    };

    with_module_at(library.start, |module| {
        super::errors::replacements(module).try_for_each(|(slot, wrapper)| write(slot, wrapper))?;
        for (name, symbol) in module.definitions()? {
            if let Some((function, via, thunk)) = wrapper(name) {
                set_next(function, via, module.bias.wrapping_add(symbol.st_value as usize));
                write((&raw const symbol.st_value).addr(), thunk.wrapping_sub(module.bias))?;
            }
        }
        Some(())
    })??;

    let failure = each_module(|module| {
        if module.range() == *library {
            return ControlFlow::Continue(());
        }
        // A slot that leads to another tool is left alone: that tool's own call comes to us.
        for (slot, symbol) in module.symbol_slots().filter(|(slot, _)| library.contains(slot)) {
            if let Some((.., thunk)) = module.symbol(symbol).and_then(|(name, _)| wrapper(name))
                && write(std::ptr::from_ref(slot).addr(), thunk).is_none()
            {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    failure.is_none().then_some(())
}
