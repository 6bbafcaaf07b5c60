//! Finds, asks and ends jobs, and prints nothing.
//!
//! A view reads a [`ClusterSnapshot`] from a [`JobSource`]: the live [`Cluster`], a [`saved::SavedFile`] or
//! [`KeptJobs`].
#![forbid(unsafe_code)]

mod backoff;
mod cluster_snapshot;
pub mod files;
mod job_source;
mod kept;
mod live;
pub mod saved;
mod source_files;
mod symbols;
mod transport;
pub mod unmonitored;
pub mod unseen;

pub use cluster_snapshot::ClusterSnapshot;
pub use job_source::{Details, JobSource, Purpose};
pub use kept::{KeptJobs, read_kept};
pub use live::cluster::Cluster;
pub use live::squeue::{RunningJob, TimeLeft, running_in_slurm};
pub use live::stack_cache::StackCache;
pub use source_files::SourceFiles;
pub use symbols::Symbols;
pub use transport::gateway::server::serve_gateway;
pub use transport::progress::Progress;
pub use transport::via::{GATEWAY_SUBCOMMAND, Via};
