//! MPI's predefined datatypes. A rank may not ask the library about a handle that the program has
//! not used yet, so names and sizes come from this table, which the job tests check.

use crate::abi::PredefinedHandle;

struct Row {
    name: &'static str,
    size: u8,
    extent: u8,
    handle: PredefinedHandle,
}

const fn row(name: &'static str, size: u8, extent: u8, open_mpi: &'static str, mpich: u32, standard: u32) -> Row {
    Row { name, size, extent, handle: PredefinedHandle(open_mpi, mpich, standard) }
}

/// Sizes are those of 64-bit Linux with Fortran's default kinds.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    row("MPI_CHAR", 1, 1, "ompi_mpi_char", 0x4c000101, 0x243),
    row("MPI_SIGNED_CHAR", 1, 1, "ompi_mpi_signed_char", 0x4c000118, 0x244),
    row("MPI_UNSIGNED_CHAR", 1, 1, "ompi_mpi_unsigned_char", 0x4c000102, 0x245),
    row("MPI_BYTE", 1, 1, "ompi_mpi_byte", 0x4c00010d, 0x247),
    row("MPI_PACKED", 1, 1, "ompi_mpi_packed", 0x4c00010f, 0x207),
    row("MPI_WCHAR", 4, 4, "ompi_mpi_wchar", 0x4c00040e, 0x23c),
    row("MPI_SHORT", 2, 2, "ompi_mpi_short", 0x4c000203, 0x208),
    row("MPI_UNSIGNED_SHORT", 2, 2, "ompi_mpi_unsigned_short", 0x4c000204, 0x20c),
    row("MPI_INT", 4, 4, "ompi_mpi_int", 0x4c000405, 0x209),
    row("MPI_UNSIGNED", 4, 4, "ompi_mpi_unsigned", 0x4c000406, 0x20d),
    row("MPI_LONG", 8, 8, "ompi_mpi_long", 0x4c000807, 0x20a),
    row("MPI_UNSIGNED_LONG", 8, 8, "ompi_mpi_unsigned_long", 0x4c000808, 0x20e),
    row("MPI_LONG_LONG_INT", 8, 8, "ompi_mpi_long_long_int", 0x4c000809, 0x20b),
    row("MPI_UNSIGNED_LONG_LONG", 8, 8, "ompi_mpi_unsigned_long_long", 0x4c000819, 0x20f),
    row("MPI_FLOAT", 4, 4, "ompi_mpi_float", 0x4c00040a, 0x210),
    row("MPI_DOUBLE", 8, 8, "ompi_mpi_double", 0x4c00080b, 0x214),
    row("MPI_LONG_DOUBLE", 16, 16, "ompi_mpi_long_double", 0x4c00100c, 0x220),
    row("MPI_INT8_T", 1, 1, "ompi_mpi_int8_t", 0x4c000137, 0x240),
    row("MPI_INT16_T", 2, 2, "ompi_mpi_int16_t", 0x4c000238, 0x248),
    row("MPI_INT32_T", 4, 4, "ompi_mpi_int32_t", 0x4c000439, 0x250),
    row("MPI_INT64_T", 8, 8, "ompi_mpi_int64_t", 0x4c00083a, 0x258),
    row("MPI_UINT8_T", 1, 1, "ompi_mpi_uint8_t", 0x4c00013b, 0x241),
    row("MPI_UINT16_T", 2, 2, "ompi_mpi_uint16_t", 0x4c00023c, 0x249),
    row("MPI_UINT32_T", 4, 4, "ompi_mpi_uint32_t", 0x4c00043d, 0x251),
    row("MPI_UINT64_T", 8, 8, "ompi_mpi_uint64_t", 0x4c00083e, 0x259),
    row("MPI_AINT", 8, 8, "ompi_mpi_aint", 0x4c000843, 0x201),
    row("MPI_OFFSET", 8, 8, "ompi_mpi_offset", 0x4c000844, 0x203),
    row("MPI_COUNT", 8, 8, "ompi_mpi_count", 0x4c000845, 0x202),
    row("MPI_C_BOOL", 1, 1, "ompi_mpi_c_bool", 0x4c00013f, 0x238),
    row("MPI_C_FLOAT_COMPLEX", 8, 8, "ompi_mpi_c_float_complex", 0x4c000840, 0x212),
    row("MPI_C_DOUBLE_COMPLEX", 16, 16, "ompi_mpi_c_double_complex", 0x4c001041, 0x216),
    row("MPI_C_LONG_DOUBLE_COMPLEX", 32, 32, "ompi_mpi_c_long_double_complex", 0x4c002042, 0x224),
    row("MPI_CXX_BOOL", 1, 1, "ompi_mpi_cxx_bool", 0x4c000133, 0x239),
    row("MPI_CXX_FLOAT_COMPLEX", 8, 8, "ompi_mpi_cxx_cplex", 0x4c000834, 0x213),
    row("MPI_CXX_DOUBLE_COMPLEX", 16, 16, "ompi_mpi_cxx_dblcplex", 0x4c001035, 0x217),
    row("MPI_CXX_LONG_DOUBLE_COMPLEX", 32, 32, "ompi_mpi_cxx_ldblcplex", 0x4c002036, 0x225),
    row("MPI_2INT", 8, 8, "ompi_mpi_2int", 0x4c000816, 0x22b),
    row("MPI_FLOAT_INT", 8, 8, "ompi_mpi_float_int", 0x8c000000, 0x228),
    row("MPI_SHORT_INT", 6, 8, "ompi_mpi_short_int", 0x8c000003, 0x22c),
    row("MPI_DOUBLE_INT", 12, 16, "ompi_mpi_double_int", 0x8c000001, 0x229),
    row("MPI_LONG_INT", 12, 16, "ompi_mpi_long_int", 0x8c000002, 0x22a),
    row("MPI_LONG_DOUBLE_INT", 20, 32, "ompi_mpi_longdbl_int", 0x8c000004, 0x22d),
    row("MPI_CHARACTER", 1, 1, "ompi_mpi_character", 0x4c00011a, 0x21e),
    row("MPI_LOGICAL", 4, 4, "ompi_mpi_logical", 0x4c00041d, 0x218),
    row("MPI_INTEGER", 4, 4, "ompi_mpi_integer", 0x4c00041b, 0x219),
    row("MPI_REAL", 4, 4, "ompi_mpi_real", 0x4c00041c, 0x21a),
    row("MPI_DOUBLE_PRECISION", 8, 8, "ompi_mpi_dblprec", 0x4c00081f, 0x21c),
    row("MPI_COMPLEX", 8, 8, "ompi_mpi_cplex", 0x4c00081e, 0x21b),
    row("MPI_DOUBLE_COMPLEX", 16, 16, "ompi_mpi_dblcplex", 0x4c001022, 0x21d),
    row("MPI_2INTEGER", 8, 8, "ompi_mpi_2integer", 0x4c000820, 0x232),
    row("MPI_2REAL", 8, 8, "ompi_mpi_2real", 0x4c000821, 0x230),
    row("MPI_2DOUBLE_PRECISION", 16, 16, "ompi_mpi_2dblprec", 0x4c001023, 0x231),
    row("MPI_2COMPLEX", 16, 16, "ompi_mpi_2cplex", 0x4c001024, 0),
    row("MPI_2DOUBLE_COMPLEX", 32, 32, "ompi_mpi_2dblcplex", 0x4c002025, 0),
    row("MPI_LOGICAL1", 1, 1, "ompi_mpi_logical1", 0x4c000147, 0x2c0),
    row("MPI_LOGICAL2", 2, 2, "ompi_mpi_logical2", 0x4c000248, 0x2c8),
    row("MPI_LOGICAL4", 4, 4, "ompi_mpi_logical4", 0x4c000449, 0x2d0),
    row("MPI_LOGICAL8", 8, 8, "ompi_mpi_logical8", 0x4c00084a, 0x2d8),
    row("MPI_LOGICAL16", 16, 16, "", 0x4c00104b, 0x2e0),
    row("MPI_INTEGER1", 1, 1, "ompi_mpi_integer1", 0x4c00012d, 0x2c1),
    row("MPI_INTEGER2", 2, 2, "ompi_mpi_integer2", 0x4c00022f, 0x2c9),
    row("MPI_INTEGER4", 4, 4, "ompi_mpi_integer4", 0x4c000430, 0x2d1),
    row("MPI_INTEGER8", 8, 8, "ompi_mpi_integer8", 0x4c000831, 0x2d9),
    row("MPI_INTEGER16", 16, 16, "ompi_mpi_integer16", 0x4c001032, 0x2e1),
    row("MPI_REAL2", 2, 2, "ompi_mpi_real2", 0x4c000226, 0x2ca),
    row("MPI_REAL4", 4, 4, "ompi_mpi_real4", 0x4c000427, 0x2d2),
    row("MPI_REAL8", 8, 8, "ompi_mpi_real8", 0x4c000829, 0x2da),
    row("MPI_REAL16", 16, 16, "ompi_mpi_real16", 0x4c00102b, 0x2e2),
    row("MPI_COMPLEX4", 4, 4, "", 0x4c00042e, 0x2d3),
    row("MPI_COMPLEX8", 8, 8, "ompi_mpi_complex8", 0x4c000828, 0x2db),
    row("MPI_COMPLEX16", 16, 16, "ompi_mpi_complex16", 0x4c00102a, 0x2e3),
    row("MPI_COMPLEX32", 32, 32, "ompi_mpi_complex32", 0x4c00202c, 0x2eb),
    row("MPI_LB", 0, 0, "ompi_mpi_lb", 0x4c000010, 0),
    row("MPI_UB", 0, 0, "ompi_mpi_ub", 0x4c000011, 0),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Predefined(u8);

impl Predefined {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..ROWS.len() as u8).map(Self)
    }

    pub fn from_id(id: u8) -> Option<Self> {
        (usize::from(id) < ROWS.len()).then_some(Self(id))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|known| known.name() == name)
    }

    pub fn id(self) -> u8 {
        self.0
    }

    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.0)]
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The name in the DATATYPE column, with LAM's abbreviations.
    pub fn short_name(self) -> &'static str {
        match &self.name()["MPI_".len()..] {
            "UNSIGNED_CHAR" => "UCHAR",
            "UNSIGNED_SHORT" => "USHORT",
            "UNSIGNED" => "UINT",
            "UNSIGNED_LONG" => "ULONG",
            "LONG_LONG_INT" => "LONG_LONG",
            "UNSIGNED_LONG_LONG" => "ULONG_LONG",
            "LONG_DOUBLE_INT" => "LONGDBL_INT",
            "DOUBLE_PRECISION" => "DBL_PRECSN",
            "2DOUBLE_PRECISION" => "2DBL_PRECSN",
            "DOUBLE_COMPLEX" => "DBL_COMPLEX",
            name => name,
        }
    }

    pub fn size(self) -> i64 {
        self.row().size.into()
    }

    pub fn extent(self) -> i64 {
        self.row().extent.into()
    }

    pub fn handle(self) -> PredefinedHandle {
        self.row().handle
    }
}

impl std::fmt::Debug for Predefined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

crate::codec::by_name_or_id!(Predefined, u8, "predefined datatype");
