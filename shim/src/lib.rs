//! The library that `mpitask run` preloads into each rank.
//!
//! Rule one: the program behaves as it does without it. Nothing here talks to other ranks, panics or
//! changes a result, and whatever fails leaves calls passing straight through. It prints only that a batch job is unmonitored.
//! The one exception is `check`, which only `mpitask check` turns on.
//!
//! `entry` puts wrappers in front of the library when that is loaded, and decides whether a call is the program's own.
//! `record` publishes it. `startup` runs once, inside the first `MPI_Init`; `loader` deals with the dynamic linker.
//! `children` keeps the shim from the programs that could not load it. `last_words` holds a dying rank until the job's state is kept.
//!
//! Each module uses only later ones: `entry`, `children`, `record`, `callbacks`, `startup`, `check`, `fatal_signals`, `last_words`, `exit_site`, `callers`, `python`,
//! `frames`, `thread`, `rank`, `namesakes`, `queries`, `invocation`, `handles`, `format`, `loader`.
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::print_stderr, clippy::print_stdout)]

#[allow(unsafe_code)]
mod callbacks;
mod callers;
#[allow(unsafe_code)]
mod check;
#[allow(unsafe_code)]
mod children;
#[allow(unsafe_code)]
mod entry;
mod exit_site;
#[allow(unsafe_code)]
mod fatal_signals;
#[allow(unsafe_code)]
mod format;
#[allow(unsafe_code)]
mod frames;
mod handles;
#[allow(unsafe_code)]
mod invocation;
mod last_words;
#[allow(unsafe_code)]
mod loader;
mod namesakes;
#[allow(unsafe_code)]
mod python;
#[allow(unsafe_code)]
mod queries;
mod rank;
mod record;
mod startup;
#[allow(unsafe_code)]
mod thread;

/// Marks the branch that calls it as rare.
#[cold]
#[inline]
fn cold_path() {}
