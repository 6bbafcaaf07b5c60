//! The printed views, other than `why`.

pub mod blocks;
pub mod ended_jobs;
pub mod history;
pub mod jobs;
mod machine;
pub mod messages;
pub mod nodes;
pub mod stack;
pub mod table;
pub mod traffic;
