//! What comes of asking one daemon.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_statedir::listing::Listing;
use serde::{Deserialize, Serialize};

pub struct NodeReply {
    pub listing: Listing,
    pub snapshot: Result<NodeSnapshot, Failure>,
    /// `None` unless the daemon answered over the network.
    pub address: Option<SocketAddr>,
}

impl NodeReply {
    pub fn has_failed_with(&self, failure: &Failure) -> bool {
        self.snapshot.as_ref().err() == Some(failure)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// The daemon is gone, and so are its ranks.
    Ended,
    /// The connection was refused or closed.
    Refused,
    /// No connection came about.
    Unreachable(String),
    NotListening,
    /// The daemon is alive, and was built from other sources.
    OtherBuild,
    Other(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Ended => write!(f, "it has ended"),
            Self::Refused => write!(f, "the daemon is gone, or a firewall rejects the connection"),
            Self::Unreachable(why) => write!(f, "the host cannot be reached ({why})"),
            Self::NotListening => write!(f, "the daemon does not listen for other hosts"),
            Self::OtherBuild => {
                write!(f, "the daemon is of another build of mpitask; use the same one on all hosts of a job")
            }
            Self::Other(why) => write!(f, "{why}"),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        match error.kind() {
            ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => Self::Refused,
            _ => Self::Other(error.to_string()),
        }
    }
}
