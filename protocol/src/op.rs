//! The predefined reduction operations.

use crate::abi::PredefinedHandle;

const OPS: [(&str, PredefinedHandle); 12] = [
    ("MPI_MAX", PredefinedHandle("ompi_mpi_op_max", 0x5800_0001, 0x23)),
    ("MPI_MIN", PredefinedHandle("ompi_mpi_op_min", 0x5800_0002, 0x22)),
    ("MPI_SUM", PredefinedHandle("ompi_mpi_op_sum", 0x5800_0003, 0x21)),
    ("MPI_PROD", PredefinedHandle("ompi_mpi_op_prod", 0x5800_0004, 0x24)),
    ("MPI_LAND", PredefinedHandle("ompi_mpi_op_land", 0x5800_0005, 0x30)),
    ("MPI_BAND", PredefinedHandle("ompi_mpi_op_band", 0x5800_0006, 0x28)),
    ("MPI_LOR", PredefinedHandle("ompi_mpi_op_lor", 0x5800_0007, 0x31)),
    ("MPI_BOR", PredefinedHandle("ompi_mpi_op_bor", 0x5800_0008, 0x29)),
    ("MPI_LXOR", PredefinedHandle("ompi_mpi_op_lxor", 0x5800_0009, 0x32)),
    ("MPI_BXOR", PredefinedHandle("ompi_mpi_op_bxor", 0x5800_000a, 0x2a)),
    ("MPI_MINLOC", PredefinedHandle("ompi_mpi_op_minloc", 0x5800_000b, 0x38)),
    ("MPI_MAXLOC", PredefinedHandle("ompi_mpi_op_maxloc", 0x5800_000c, 0x39)),
];

/// A predefined reduction operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op(u8);

impl Op {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..OPS.len() as u8).map(Self)
    }

    pub fn from_id(id: u8) -> Option<Self> {
        (usize::from(id) < OPS.len()).then_some(Self(id))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|op| op.name() == name)
    }

    pub fn id(self) -> u8 {
        self.0
    }

    pub fn name(self) -> &'static str {
        OPS[usize::from(self.0)].0
    }

    pub fn handle(self) -> PredefinedHandle {
        OPS[usize::from(self.0)].1
    }
}

crate::codec::by_name_or_id!(Op, u8, "reduction operation");
