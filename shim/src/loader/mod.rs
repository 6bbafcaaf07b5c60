//! Everything that involves the dynamic linker.

pub mod elf;
mod library;
pub mod patch;

pub use library::{Library, Scope, Via, is_wrapped, library, next, open_library, set_next, shim_range};
