//! A derived datatype, as its constructor was called.

use serde::{Deserialize, Serialize};

use crate::code::Origin;
use crate::ids::ObjectId;
use crate::predefined::Predefined;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TypeRef {
    Predefined(Predefined),
    Derived(ObjectId),
    /// An invalid handle, or one whose making was not seen.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Datatype {
    /// Equal for datatypes that were built the same way, on any rank.
    pub fingerprint: u64,
    pub name: Option<String>,
    pub origin: Origin,
    pub size: i64,
    pub lower_bound: i64,
    pub extent: i64,
    pub constructor: Constructor,
    /// One per block of a struct, else the one old type. They outlive `MPI_Type_free`.
    pub components: Vec<TypeRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constructor {
    Dup,
    /// The new bounds are the datatype's own.
    Resized,
    Contiguous {
        count: i64,
    },
    Vector {
        count: i64,
        length: i64,
        stride: i64,
        unit: Unit,
    },
    /// Also the `_block` variants.
    Indexed {
        blocks: Blocks,
        unit: Unit,
    },
    Struct {
        blocks: Blocks,
    },
    Subarray {
        order: Order,
        dimensions: Vec<Slice>,
    },
    Darray {
        order: Order,
        processes: i64,
        rank: i64,
        dimensions: Vec<Distributed>,
    },
    F90Real {
        precision: i32,
        range: i32,
    },
    F90Complex {
        precision: i32,
        range: i32,
    },
    F90Integer {
        range: i32,
    },
    /// The library made the datatype, or the answer's level does not include definitions.
    Opaque,
}

/// What strides and displacements count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unit {
    Elements,
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blocks {
    pub count: u64,
    /// The first [`Blocks::LIMIT`] blocks.
    #[serde(with = "crate::packed_blocks")]
    pub kept: Vec<Block>,
}

impl Blocks {
    pub const LIMIT: usize = 16_384;

    pub fn dropped(&self) -> u64 {
        self.count.saturating_sub(self.kept.len() as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub length: i64,
    pub displacement: i64,
}

/// As one word, which halves the time that a rank takes to hash a large datatype.
impl std::hash::Hash for Block {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_i64(self.length.wrapping_mul(0x5851_f42d_4c95_7f2d) ^ self.displacement);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    C,
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slice {
    pub size: i64,
    pub subsize: i64,
    pub start: i64,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Distributed {
    pub size: i64,
    pub distribution: Distribution,
    /// `None` for `MPI_DISTRIBUTE_DFLT_DARG`.
    pub argument: Option<i64>,
    pub processes: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}
