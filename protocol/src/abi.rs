//! The constants that differ between the families of MPI libraries, since nothing here is built
//! against an `mpi.h`. The job tests compare each with the real headers.

use serde::{Deserialize, Serialize};

use crate::ids::{CommRank, Peer, Tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Abi {
    OpenMpi,
    /// MPICH and its descendants, such as MVAPICH and Intel MPI.
    Mpich,
    /// The standard ABI of MPI 5.
    Standard,
}

/// How to get the value of a predefined handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleSource {
    AddressOf(&'static str),
    Value(u32),
}

/// A predefined handle in Open MPI, MPICH and the standard ABI.
#[derive(Clone, Copy, Debug)]
pub struct PredefinedHandle(pub &'static str, pub u32, pub u32);

pub const COMM_WORLD: PredefinedHandle = PredefinedHandle("ompi_mpi_comm_world", 0x4400_0000, 0x101);
pub const COMM_SELF: PredefinedHandle = PredefinedHandle("ompi_mpi_comm_self", 0x4400_0001, 0x102);
pub const COMM_NULL: PredefinedHandle = PredefinedHandle("ompi_mpi_comm_null", 0x0400_0000, 0x100);
pub const REQUEST_NULL: PredefinedHandle = PredefinedHandle("ompi_request_null", 0x2c00_0000, 0x180);
/// What Open MPI gives for a request that is complete at once. MPICH gives one of the built-in kind.
pub const EMPTY_REQUEST: PredefinedHandle = PredefinedHandle("ompi_request_empty", 0, 0);
pub const MPICH_KIND_MASK: u64 = 0xc000_0000;
pub const MPICH_BUILT_IN: u64 = 0x4000_0000;
pub const GROUP_NULL: PredefinedHandle = PredefinedHandle("ompi_mpi_group_null", 0x0800_0000, 0x108);
pub const DATATYPE_NULL: PredefinedHandle = PredefinedHandle("ompi_mpi_datatype_null", 0x0c00_0000, 0x200);
pub const ERRORS_RETURN: PredefinedHandle = PredefinedHandle("ompi_mpi_errors_return", 0x5400_0001, 0x143);
pub const NO_OP: PredefinedHandle = PredefinedHandle("ompi_mpi_op_no_op", 0x5800_000e, 0x3d);

/// `MPI_UNDEFINED`, on which all families agree.
pub const UNDEFINED: i32 = -32766;

#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// The size of every handle but a file's, which is always a pointer.
    pub handle_size: usize,
    pub any_source: i32,
    pub proc_null: i32,
    pub root: i32,
    pub any_tag: i32,
    pub thread_multiple: i32,
    pub order_c: i32,
    pub distribute_block: i32,
    pub distribute_cyclic: i32,
    pub default_darg: i32,
    pub status_size: usize,
    /// The position of `MPI_SOURCE` among a status's ints. `MPI_TAG` follows it.
    pub status_source: usize,
    /// Also `MPI_STATUSES_IGNORE`.
    pub status_ignore: usize,
    pub in_place: i8,
    pub err_truncate: i32,
    pub lock_exclusive: i32,
    pub mode_nosucceed: i32,
}

impl Abi {
    pub const fn constants(self) -> Constants {
        match self {
            Self::OpenMpi => Constants {
                handle_size: 8,
                any_source: -1,
                proc_null: -2,
                root: -4,
                any_tag: -1,
                thread_multiple: 3,
                order_c: 0,
                distribute_block: 0,
                distribute_cyclic: 1,
                default_darg: -1,
                status_size: 24,
                status_source: 0,
                status_ignore: 0,
                in_place: 1,
                err_truncate: 15,
                lock_exclusive: 1,
                mode_nosucceed: 16,
            },
            Self::Mpich => Constants {
                handle_size: 4,
                any_source: -2,
                proc_null: -1,
                root: -3,
                any_tag: -1,
                thread_multiple: 3,
                order_c: 56,
                distribute_block: 121,
                distribute_cyclic: 122,
                default_darg: -49767,
                status_size: 20,
                status_source: 2,
                status_ignore: 1,
                in_place: -1,
                err_truncate: 14,
                lock_exclusive: 234,
                mode_nosucceed: 16384,
            },
            Self::Standard => Constants {
                handle_size: 8,
                any_source: -1,
                proc_null: -3,
                root: -4,
                any_tag: -2,
                thread_multiple: 4096,
                order_c: 12,
                distribute_block: 17,
                distribute_cyclic: 18,
                default_darg: 19,
                status_size: 32,
                status_source: 0,
                status_ignore: 0,
                in_place: 1,
                err_truncate: 15,
                lock_exclusive: 301,
                mode_nosucceed: 16384,
            },
        }
    }

    /// `None` if this family has no such handle.
    pub fn handle(self, handle: PredefinedHandle) -> Option<HandleSource> {
        match (self, handle) {
            (Self::OpenMpi, PredefinedHandle("", ..))
            | (Self::Mpich, PredefinedHandle(_, 0, _))
            | (Self::Standard, PredefinedHandle(.., 0)) => None,
            (Self::OpenMpi, PredefinedHandle(symbol, ..)) => Some(HandleSource::AddressOf(symbol)),
            (Self::Mpich, PredefinedHandle(_, value, _)) | (Self::Standard, PredefinedHandle(.., value)) => {
                Some(HandleSource::Value(value))
            }
        }
    }

    pub fn peer(self, raw: i32) -> Peer {
        let constants = self.constants();
        match u32::try_from(raw) {
            Ok(rank) => Peer::Rank(CommRank(rank)),
            _ if raw == constants.any_source => Peer::Any,
            _ if raw == constants.proc_null => Peer::Null,
            _ if raw == constants.root => Peer::Root,
            _ => Peer::Invalid(raw),
        }
    }

    pub fn tag(self, raw: i32) -> Tag {
        if raw == self.constants().any_tag { Tag::Any } else { Tag::Value(raw) }
    }
}
