//! What all parts of mpitask agree on: ids, the table of MPI calls, and the three forms of a job's state.
//!
//! [`wire`] is what a daemon sends, [`saved`] what a file holds, and [`snapshot`] what analysis works on.
#![forbid(unsafe_code)]

pub mod abi;
mod books;
mod call;
pub mod calls;
pub mod channel;
mod code;
pub mod codec;
pub mod collective;
pub mod communicator;
pub mod datatype;
pub mod environment;
pub mod fold;
pub mod group;
mod identity;
pub mod ids;
pub mod level;
pub mod libraries;
pub mod machine;
pub mod member_counts;
pub mod obstacle;
pub mod op;
mod packed_blocks;
pub mod predefined;
pub mod profile;
pub mod recovered;
pub mod saved;
pub mod shared;
pub mod slurm;
mod small_map;
pub mod snapshot;
pub mod source;
pub mod stack;
pub mod ticks;
pub mod traffic;
pub mod violation;
pub mod vitals;
pub mod wire;

use std::hash::{Hash, Hasher};

/// A hash that is the same in every process, for ids that ranks derive without communicating.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
