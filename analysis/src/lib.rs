//! From snapshots to typed facts about a job. Nothing here touches a clock, a file or a terminal, and all wording is
//! left to the report crate.
//!
//! Snapshots come from memory that the program could have overwritten, so no number in them is trusted
//! to be small, and no reference to resolve.
#![forbid(unsafe_code)]

mod call_ref;
pub mod datatype;
#[cfg(test)]
mod fixtures;
mod grouping;
mod job;
mod joined;
mod lists;
mod matching;
pub mod motion;
mod numbering;
pub mod os_activity;
pub mod phase;
mod process;
pub mod profile;
mod rebuilt;
pub mod select;
pub mod sources;
pub mod stacks;
mod system;
mod task;
pub mod text;
mod threads;
pub mod traffic;
pub mod watch;
pub mod why;

pub use call_ref::{CallNote, CallRef};
pub use grouping::grouped;
pub use job::{Job, MOST_CPUS, NodeSpan};
pub use joined::join_worlds;
pub use matching::{Matching, MessageEnd, Unreceived};
pub use process::{Located, ModuleOffset, RankRef};
pub use system::System;
pub use task::{Party, State, Task};
pub use threads::thread_count;
