//! The rules of `mpitask watch`.

pub mod active_ranks;
pub mod policy;
