//! Snapshots of MPI jobs that never ran: small random ones whose future is known, and large hung ones.
#![forbid(unsafe_code)]

mod calls;
mod cluster;
pub mod comparison;
pub mod daemons;
pub mod large;
pub mod profiled;
mod recorder;
pub mod reference;
pub mod synthetic;
