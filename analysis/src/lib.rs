//! From snapshots to what mpitask shows. Nothing here touches a clock, a file or a terminal.
//!
//! Snapshots come from memory that the program could have overwritten, so no number in them is trusted
//! to be small, and no reference to resolve.
#![forbid(unsafe_code)]

pub mod datatype;
pub mod describe;
pub mod doing;
#[cfg(test)]
mod fixtures;
mod grouping;
mod job;
mod labels;
mod matching;
mod mention;
pub mod motion;
pub mod ranges;
pub mod roster;
pub mod select;
mod sources;
pub mod stacks;
mod task;
pub mod text;
pub mod traffic;
pub mod watch;
pub mod why;

use grouping::grouped;
pub use job::{Job, Located, Place};
pub use matching::{End, Matching, Unreceived};
pub use mpitask_protocol::saved::Node;
pub use task::{Party, State, Task};
