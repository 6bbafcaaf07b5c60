//! The MPI calls that the checks make for themselves. They go straight to the library, and are not recorded.

use std::ffi::c_int;

use mpitask_protocol::abi::{self, UNDEFINED};
use mpitask_protocol::calls::Function;
use mpitask_protocol::op::Op;
use mpitask_protocol::predefined::Predefined;

use super::stand_ins;
use crate::invocation::MOST_ARGUMENTS;
use crate::loader;
use crate::rank::Rank;

/// `MPI_ERR_OTHER` or its neighbour, in every ABI.
const NO_SUCH_FUNCTION: c_int = 16;

/// # Safety
/// `words` must begin with valid arguments of the MPI function at `address`.
pub unsafe fn invoke(address: Option<usize>, words: &[usize]) -> c_int {
    type W = usize;
    type Any = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> c_int;
    let [a, b, c, d, e, f, g, h, i, j, k, l, m]: [W; MOST_ARGUMENTS] =
        std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
    // SAFETY: every parameter travels as one word, and C's convention lets a function ignore further ones.
    address.map_or(NO_SUCH_FUNCTION, |it| unsafe {
        std::mem::transmute::<W, Any>(it)(a, b, c, d, e, f, g, h, i, j, k, l, m)
    })
}

pub fn address_of(name: &str) -> Option<usize> {
    Function::named(name).map_or_else(|| loader::library()?.function(&["P", name].concat()), stand_ins::original)
}

/// Calls the library's function, and gives its error code. This is `unsafe`, as [`invoke`] is.
macro_rules! mpi {
    ($name:literal $(, $argument:expr)*) => {{
        static ADDRESS: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
        let address = *ADDRESS.get_or_init(|| $crate::check::library::address_of(concat!("MPI_", $name)));
        $crate::check::library::invoke(address, &[$($argument as usize),*])
    }};
}
pub(super) use mpi;

/// Calls a function whose last parameter is an output, and gives that. A narrow handle fills the low half of the word.
macro_rules! output {
    ($type:ty, $name:literal $(, $argument:expr)*) => {{
        let mut output: $type = Default::default();
        ($crate::check::library::mpi!($name, $($argument,)* &raw mut output) == 0).then_some(output)
    }};
}
pub(super) use output;

/// Room for an `MPI_Status` of any library.
pub type Status = [u64; 4];

/// A request that the checks have made. It is null once complete.
pub struct OwnRequest(pub u64);

impl OwnRequest {
    pub fn test(&mut self) -> bool {
        let (mut is_complete, mut status) = (0i32, Status::default());
        // SAFETY: the request is the library's. One that fails counts as complete.
        unsafe { mpi!("Test", &raw mut self.0, &raw mut is_complete, &raw mut status) != 0 || is_complete != 0 }
    }

    pub fn wait(&mut self) -> c_int {
        let mut status = Status::default();
        // SAFETY: as above.
        unsafe { mpi!("Wait", &raw mut self.0, &raw mut status) }
    }

    pub fn start(&mut self) {
        // SAFETY: as above.
        unsafe { mpi!("Start", &raw mut self.0) };
    }

    pub fn free(mut self) {
        // SAFETY: as above.
        unsafe { mpi!("Request_free", &raw mut self.0) };
    }
}

/// A communicator that the library has made, and that has not been freed.
#[derive(Clone, Copy)]
pub struct Comm(u64);

impl Comm {
    /// # Safety
    /// The library must know `handle` as a communicator, for as long as the result is used.
    pub unsafe fn new(handle: u64) -> Self {
        Self(handle)
    }

    pub fn raw(self) -> u64 {
        self.0
    }

    /// Another with the same members, made collectively. A duplicate would run the program's callbacks.
    pub fn twin(self) -> Option<Self> {
        // SAFETY: the communicator is valid, and each output has room.
        unsafe {
            match output!(i32, "Comm_test_inter", self.0)? {
                0 => output!(u64, "Comm_split", self.0, 0, 0).map(Self),
                _ => output!(u64, "Intercomm_merge", self.0, 0).map(Self),
            }
        }
    }

    pub fn barrier_init(self, info: usize) -> Option<OwnRequest> {
        // SAFETY: the library has just accepted `info`.
        unsafe { output!(u64, "Barrier_init", self.0, info) }.map(OwnRequest)
    }

    /// A receive that is never started. The communicator outlives its handle until this is freed.
    pub fn hold(self, byte: u64) -> Option<OwnRequest> {
        // SAFETY: the receive has no data, and every communicator has a peer 0.
        unsafe { output!(u64, "Recv_init", 0, 0, byte, 0, 0, self.0) }.map(OwnRequest)
    }

    pub fn free(mut self) {
        // SAFETY: the communicator is valid.
        unsafe { mpi!("Comm_free", &raw mut self.0) };
    }
}

/// The predefined handles that the checks use, and a communicator of their own on which errors return.
#[derive(Clone, Copy)]
pub struct Library {
    pub world: Comm,
    pub byte: u64,
    pub packed: u64,
    pub number: u64,
    pub sum: u64,
    pub no_op: Option<u64>,
}

impl Library {
    /// Returns once every rank has called it. The calls of a rank that never does cannot pair with this one, as they could with
    /// a collective on the world.
    pub fn join(rank: &Rank) -> Option<Self> {
        const TAG: usize = 32_001;
        let handle = |handle| loader::library()?.handle(rank.abi, handle);
        let datatype = |name| handle(Predefined::named(name)?.handle());
        // SAFETY: the handles are predefined, or have just been returned.
        let world = unsafe {
            let mut group = output!(u64, "Comm_group", rank.comm_world.raw())?;
            let world = output!(u64, "Comm_create_group", rank.comm_world.raw(), group, TAG)?;
            mpi!("Group_free", &raw mut group);
            mpi!("Comm_set_errhandler", world, handle(abi::ERRORS_RETURN)?);
            Comm(world)
        };
        let [byte, packed, number] = ["MPI_BYTE", "MPI_PACKED", "MPI_UINT64_T"].map(datatype);
        let sum = handle(Op::named("MPI_SUM")?.handle())?;
        Some(Self { world, byte: byte?, packed: packed?, number: number?, sum, no_op: handle(abi::NO_OP) })
    }

    /// What a completed receive has taken, or a probe has found.
    pub fn arrival(&self, rank: &Rank, status: &Status) -> Option<Arrival> {
        // SAFETY: the library has written the status.
        let bytes = unsafe { output!(i32, "Get_count", status.as_ptr(), self.byte) };
        let int = |at: usize| status.get(at / 2).map(|word| (word >> (at % 2 * 32)) as i32);
        let (source, tag) = (int(rank.format.status_source())?, int(rank.format.status_source() + 1)?);
        Some(Arrival { source, tag, bytes: bytes.filter(|it| *it != UNDEFINED).map(|it| it as u64) })
    }
}

/// Only for a request that the program has tried to cancel: for others, MPICH may leave the mark of an earlier one.
pub fn was_cancelled(status: &Status) -> bool {
    // SAFETY: the library has written the status.
    unsafe { output!(i32, "Test_cancelled", status.as_ptr()) != Some(0) }
}

#[derive(Clone, Copy)]
pub struct Arrival {
    pub source: i32,
    pub tag: i32,
    pub bytes: Option<u64>,
}
