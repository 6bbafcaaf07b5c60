//! What files hold: those of `mpitask save`, which `docs/saved-files.md` describes, and those that daemons keep of a
//! crash.
//!
//! The types here are written and read as JSON through the types of `format`, which every later release must read.

mod file;
mod format;
mod frozen;
#[cfg(test)]
mod tests;

pub use self::file::{FORMAT, KIND, Kept, KeptLines, LIMIT, Saved};
