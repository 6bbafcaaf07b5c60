//! The ways to name a job, a process and what a call refers to.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

number!(
    /// A position in `MPI_COMM_WORLD`.
    WorldRank(u32), "{}"
);
number!(
    /// A position in a communicator; meaningless without it.
    CommRank(u32), "{}"
);
number!(
    /// One job's share of one host, which one daemon serves.
    NodeId(u32), "n{}"
);
number!(
    /// One `MPI_COMM_WORLD`, the same on all its hosts.
    JobId(u32), "{:08x}"
);
number!(
    /// A communicator, window, file or derived datatype, within one process.
    ObjectId(u32), "{}"
);
number!(
    /// A communicator, window or file, the same on all its members.
    CommId(u64), "{:016x}"
);
number!(
    /// The return address of a call, in the caller's address space.
    Site(u64), "{:#x}"
);

impl FromStr for JobId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u32::from_str_radix(text, 16).map(Self)
    }
}

/// Where a process lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gps {
    pub node: NodeId,
    pub index: u32,
}

impl fmt::Display for Gps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},i{}", self.node, self.index)
    }
}

/// The other end of a call, or its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Peer {
    Rank(CommRank),
    Any,
    Null,
    /// `MPI_ROOT`: the caller is the root of a collective on an intercommunicator.
    Root,
    /// A negative number that MPI gives no meaning.
    Invalid(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tag {
    Value(i32),
    Any,
}
