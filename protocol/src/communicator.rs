//! What a rank knows about a communicator. Windows and files are described the same way, since each
//! has a group and collectives of its own.

use serde::{Deserialize, Serialize};

use crate::code::Origin;
use crate::group::Group;
use crate::ids::{CommId, CommRank, RelativeRank};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Communicator {
    pub id: CommId,
    /// Other members may know the communicator by another id, or another communicator by this one.
    pub is_id_guessed: bool,
    pub kind: CommKind,
    /// The name that the program gave.
    pub name: Option<String>,
    /// `None` for the communicators that MPI provides.
    pub origin: Option<Origin>,
    /// This process's rank in `local`.
    pub rank: RelativeRank,
    pub local: Members,
    /// The other side of an intercommunicator.
    pub remote: Option<Members>,
    pub topology: Option<Topology>,
    /// The group of a window's latest `MPI_Win_post`, if it was looked up.
    pub exposed_to: Option<Group>,
    /// Likewise for `MPI_Win_start`.
    pub accessing: Option<Group>,
    /// How often a window was posted, if always to one known group.
    pub posts: Option<u64>,
    /// Likewise for `MPI_Win_start`.
    pub starts: Option<u64>,
    pub one_sided: OneSidedBytes,
    /// Set if the communicator descends from a meeting with another world.
    pub bridge: Option<Box<Bridge>>,
}

/// What one world knows of its meeting with another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bridge {
    /// This world's id for the intercommunicator that the meeting made.
    pub first: CommId,
    pub meeting: Meeting,
    /// In seconds since 1970, on this process's host.
    pub began: f64,
    pub ended: f64,
    /// Of this world's group in the meeting, and of the other's.
    pub sizes: [u32; 2],
    /// Equal in both worlds for the same descendant of the first intercommunicator, which has 0.
    pub descent: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Meeting {
    Spawning,
    Spawned,
    /// By `MPI_Comm_accept` or `MPI_Comm_connect`. Only the root has the hash of the port's name.
    AtPort(Option<u64>),
}

/// What a rank's operations on a window have asked to be moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OneSidedBytes {
    pub unflushed: u64,
    /// The most that one flush of all targets, or the end of an epoch, has covered. `MPI_Win_complete` and
    /// `MPI_Win_fence` may return while the targets are still applying that.
    pub largest_epoch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommKind {
    World,
    /// `MPI_COMM_SELF`.
    OwnProcess,
    /// What `MPI_Comm_get_parent` gives a spawned process.
    Parent,
    Derived,
    Window,
    File {
        path: String,
    },
}

/// One group of a communicator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    pub size: u32,
    /// Tells the two sides of an intercommunicator apart; equal on all ranks that see this group.
    pub signature: u64,
    /// `None` where looking the members up would have slowed the job. They are then rebuilt from
    /// what each member says of itself.
    pub group: Option<Group>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topology {
    Cartesian { dimensions: Vec<Dimension> },
    Graph { nodes: u32, edges: u32, neighbors: Vec<CommRank> },
    DistGraph { sources: Vec<CommRank>, destinations: Vec<CommRank> },
}

impl Topology {
    /// In a Cartesian one, the ranks before and after `own` in each dimension, where there are any.
    pub fn grid_neighbors(&self, own: CommRank) -> Vec<Option<CommRank>> {
        let Self::Cartesian { dimensions } = self else { return Vec::new() };
        let (mut found, mut stride) = (Vec::new(), 1i64);
        for (dimension, at) in dimensions.iter().zip(coordinates(dimensions, own)).rev() {
            let (size, at) = (i64::from(dimension.size.max(1)), i64::from(at));
            let rank = |next: i64| {
                (dimension.periodic || (0..size).contains(&next)).then_some(())?;
                Some(CommRank(
                    (next.rem_euclid(size) - at).checked_mul(stride)?.checked_add(own.0.into())?.try_into().ok()?,
                ))
            };
            found.extend([rank(at + 1), rank(at - 1)]);
            stride = stride.saturating_mul(size);
        }
        found.reverse();
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimension {
    pub size: u32,
    pub periodic: bool,
}

/// The position of `rank` along each dimension. MPI numbers a grid in row-major order.
pub fn coordinates(dimensions: &[Dimension], rank: CommRank) -> Vec<u32> {
    let (mut coordinates, mut rest) = (vec![0; dimensions.len()], rank.0);
    for (coordinate, dimension) in coordinates.iter_mut().zip(dimensions).rev() {
        (*coordinate, rest) = (rest % dimension.size.max(1), rest / dimension.size.max(1));
    }
    coordinates
}

impl Topology {
    /// How many neighbors this process receives from. Those beyond the edge of a grid count.
    pub fn source_count(&self) -> u32 {
        match self {
            Self::Cartesian { dimensions } => 2 * dimensions.len() as u32,
            Self::Graph { neighbors: sources, .. } | Self::DistGraph { sources, .. } => sources.len() as u32,
        }
    }
}

impl Communicator {
    /// The group that peers and roots are ranks of.
    pub fn peers(&self) -> &Members {
        self.remote.as_ref().unwrap_or(&self.local)
    }

    /// Whether the members can be named only with the help of their own records.
    pub fn needs_rebuilding(&self) -> bool {
        self.local.group.is_none() || self.peers().group.is_none()
    }
}
