//! Real MPI jobs, watched through the real binary. `cargo xtask test` provides the MPIs.
#![cfg(test)]

mod command_line;
mod communicators;
mod constants;
mod daemon;
mod datatypes;
mod harmless;
mod lam;
mod manual;
mod support;
mod table;
