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

impl Peer {
    #[inline]
    pub fn rank(self) -> Option<CommRank> {
        if let Self::Rank(rank) = self { Some(rank) } else { None }
    }
}

/// A rank in a communicator, less the base of the books that hold it. `Books::rank_in` gives the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelativeRank(i32);

impl RelativeRank {
    pub fn new(rank: CommRank, base: u32) -> Self {
        Self(rank.0.wrapping_sub(base) as i32)
    }

    #[inline]
    pub fn resolve(self, base: u32) -> CommRank {
        CommRank(base.wrapping_add_signed(self.0))
    }

    /// Only for the shim and the daemon, which see ranks before they are folded.
    pub fn as_recorded(self) -> CommRank {
        self.resolve(0)
    }
}

/// A [`Peer`] as books hold it. `Books::peer` gives the peer, and two ranks' can be compared only after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RecordedPeer {
    Fixed(Peer),
    Relative(RelativeRank),
}

impl RecordedPeer {
    pub const ANY: Self = Self::Fixed(Peer::Any);
    pub const NULL: Self = Self::Fixed(Peer::Null);

    #[inline]
    pub fn resolve(self, base: u32) -> Peer {
        match self {
            Self::Fixed(peer) => peer,
            Self::Relative(rank) => Peer::Rank(rank.resolve(base)),
        }
    }

    /// See [`RelativeRank::as_recorded`].
    pub fn as_recorded(self) -> Peer {
        self.resolve(0)
    }
}

impl From<Peer> for RecordedPeer {
    fn from(peer: Peer) -> Self {
        Self::Fixed(peer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tag {
    Value(i32),
    Any,
}
