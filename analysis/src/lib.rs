//! From snapshots to what mpitask shows. Nothing here touches a clock, a file or a terminal.
//!
//! Snapshots come from memory that the program could have overwritten, so no number in them is trusted
//! to be small, and no reference to resolve.
#![forbid(unsafe_code)]

pub mod datatype;
pub mod doing;
#[cfg(test)]
mod fixtures;
mod grouping;
mod job;
mod labels;
pub mod losses;
mod matching;
mod mention;
pub mod motion;
pub mod phase;
pub mod ranges;
pub mod select;
pub mod sources;
pub mod stacks;
mod system;
mod task;
pub mod text;
pub mod traffic;
pub mod watch;
pub mod why;

pub use grouping::grouped;
pub use job::{Job, Located, MOST_CPUS, MOST_RANKS, Place};
pub use matching::{End, Matching, Unreceived};
pub use system::System;
pub use task::{Party, State, Task};
