//! Everything that involves the dynamic linker.

pub mod elf;
mod library;

pub use library::{Library, Via, bind, has_sessions, library, next, set_next, shim_range};
