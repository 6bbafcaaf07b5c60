//! The running jobs: which there are, what their daemons' replies add up to, and how to end one.

mod advice;
pub mod cluster;
mod crashed;
mod details;
mod ending;
mod examine;
mod gather;
mod numbering;
mod pause_choice;
mod read;
pub mod squeue;
pub mod stack_cache;
mod stacks;
mod stale;
mod unprepared;
