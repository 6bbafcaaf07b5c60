//! The state directory, `MPITASK_DIR`, through which clients find daemons and agree on node ids.
//!
//! ```text
//! key                           what daemons and clients on different hosts know each other by
//! lib/                          the shim, under its content hash, and a stamp of its last use
//! latest                        the job that was started last
//! tidied                        a stamp of when old files were last removed
//! jobs/JOB/HOST@NETNS@SOCKET    one empty file per daemon
//! jobs/JOB/...@SOCKET@FACTS     and a few more, whose names have the daemon's addresses and ranks
//! nodes/nN -> JOB:DAEMONS       node ids from N on, claimed by the first client that sees those daemons
//! crashes/JOB/HOST@SOCKET.gz    a daemon's last snapshot of a job that crashed
//! crashes/JOB/HOST@SOCKET.lines its source lines
//! watches/WATCHER/JOB           an empty file for each job that `mpitask watch` has started
//! ```
//!
//! The directory may be on NFS, so there are no locks and no heartbeats: files are made and removed, never
//! changed. A daemon that is killed leaves its file behind, and clients prune that file.
#![forbid(unsafe_code)]

mod daemon_id;
mod directory;
pub mod kept;
pub mod key;
pub mod latest;
pub mod listing;
mod local_ranks;
pub mod node_ids;
mod tidying;
pub mod watched;

pub use crate::daemon_id::{DaemonId, HostId};
pub use crate::directory::StateDirectory;
