//! Everything that involves the dynamic linker.

mod elf;
mod errors;
mod library;
mod modules;
mod redirect;

pub use library::{Library, bind, library, next};
pub use modules::{Owner, imports, module_at, shim_range};
