//! What travels over a daemon's socket.
//!
//! A connection opens with one byte, [`REGISTER`] or [`ASK`]. After [`ASK`] come frames, each [`Query`] followed by its
//! answer, as a `summary`. Over TLS there are only the frames. Both ends must be built from the same protocol sources.

#[cfg(feature = "frames")]
pub mod frames;
mod last_words;
mod query;
#[cfg(feature = "frames")]
pub mod summary;

use serde::{Deserialize, Serialize};

pub use self::last_words::{KEEPING_TIME, LastWords};
pub use self::query::{Occasion, ProfileWindow, Query, StackRequest};
use crate::ids::JobId;

/// Sent by a rank, along with its region's descriptor.
pub const REGISTER: u8 = b'R';
pub const ASK: u8 = b'Q';
/// Sent later by a rank that has finalized and is exiting. The daemon closes the connection in reply.
pub const FAREWELL: u8 = b'X';

/// How long a daemon may take over the stacks of a query, in addition to the rest.
pub const TRACING_TIME: std::time::Duration = std::time::Duration::from_secs(6);

/// Identifies the binary encodings of this build.
pub const SCHEMA: u64 = include!(concat!(env!("OUT_DIR"), "/schema.rs"));

/// Names one daemon on a host: one user, state directory and job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DaemonKey(pub u64);

impl DaemonKey {
    pub fn new(uid: u32, state_directory: &[u8], job: JobId) -> Self {
        Self(crate::fingerprint((uid, state_directory, job)))
    }

    /// The name of a rank's memfd, by which a new daemon finds it. A forked child has another pid.
    pub fn region_name(self, pid: u32) -> String {
        format!("{}.{pid}", self.name())
    }

    /// The name of the daemon's abstract socket.
    pub fn name(self) -> String {
        format!("mpitask-{:016x}", self.0)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        u64::from_str_radix(name.strip_prefix("mpitask-")?, 16).ok().map(Self)
    }
}
