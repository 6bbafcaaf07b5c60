//! Macros that make a module of each case, with a test for each MPI that the case runs on, such as
//! `token_dropped::on_mpich`. Each macro takes the name of a `fn(&Case, &Mpi)`, and needs both types in scope.
//!
//! | Macro | Cases |
//! |---|---|
//! | `test_each_hang!` | All of `tests/hangs/` |
//! | `test_each_seeming_hang!` | The healthy ones of those |
//! | `test_each_certain_deadlock!` | The certain deadlocks of those |
//! | `test_each_healthy_program!` | All of `tests/healthy/` |
//! | `test_each_checked_program!` | All of `tests/check/` |
//! | `test_each_lam_program!` | All of `tests/lam/programs/` |
//!
//! `build.rs` writes the macros, so a new file becomes a test without being listed.

mod header;

pub use header::Header;

include!(concat!(env!("OUT_DIR"), "/macros.rs"));
