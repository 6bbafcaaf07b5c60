//! What the shim asks the library. Every query is local, and is made only about a handle that the
//! library has just returned or accepted: an invalid one would invoke the program's error handler.
//! The one exception is the group of a call such as `MPI_Comm_create_group`, which matters only until that call returns.

use std::ffi::{CStr, c_int};
use std::mem::{ManuallyDrop, transmute};

use mpitask_protocol::abi::UNDEFINED;
use mpitask_protocol::communicator::{Dimension, Topology};
use mpitask_protocol::ids::{CommRank, WorldRank};

use crate::format::ValidHandle;
use crate::invocation::Status;
use crate::loader::Library;

/// `MPI_MAX_LIBRARY_VERSION_STRING`, with room to spare.
const VERSION_LENGTH: usize = 16 << 10;

/// Calls a function of the library; `Some` if it exists and succeeds.
macro_rules! ask {
    ($function:expr, $($argument:expr),*) => {
        $function.and_then(|address: usize| {
            // SAFETY: each use passes the function's own parameters, every one of which travels as
            // one word. Outputs are as large as the widest ABI needs, and start as zero.
            let code = unsafe {
                transmute::<usize, unsafe extern "C-unwind" fn($(ask!(@word $argument)),*) -> c_int>(address)(
                    $($argument as usize),*
                )
            };
            (code == 0).then_some(())
        })
    };
    (@word $argument:expr) => { usize };
}

/// The value that a function stores through its last parameter.
macro_rules! answer {
    ($type:ty, $function:expr $(, $argument:expr)*) => {{
        let mut answer: $type = 0;
        ask!($function, $($argument,)* &raw mut answer).map(|()| answer)
    }};
}

pub fn abi_major_version(library: &Library) -> Option<i32> {
    let mut major = 0;
    answer!(i32, library.function("PMPI_Abi_get_version"), &raw mut major).map(|_minor| major)
}

/// The start of the library's description of itself, such as `Open MPI v4.1.4`.
pub fn library_version(library: &Library) -> Option<String> {
    let mut text = vec![0u8; VERSION_LENGTH];
    answer!(i32, library.function("PMPI_Get_library_version"), text.as_mut_ptr())?;
    let text = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy();
    let words =
        text.split(['\n', ',']).next()?.split_whitespace().filter(|word| !word.ends_with(':') && *word != "Version");
    Some(words.collect::<Vec<_>>().join(" "))
}

macro_rules! queries {
    ($($field:ident: $($name:literal)|+,)*) => {
        pub struct Queries {
            $($field: Option<usize>,)*
        }

        impl Queries {
            pub fn new(library: &Library) -> Self {
                Self { $($field: None$(.or_else(|| library.function($name)))+,)* }
            }
        }
    };
}

queries! {
    query_thread: "PMPI_Query_thread",
    error_class: "PMPI_Error_class",
    test_cancelled: "PMPI_Test_cancelled",
    comm_create_keyval: "PMPI_Comm_create_keyval",
    comm_set_attr: "PMPI_Comm_set_attr",
    comm_free_keyval: "PMPI_Comm_free_keyval",
    comm_get_parent: "PMPI_Comm_get_parent",
    comm_test_inter: "PMPI_Comm_test_inter",
    comm_group: "PMPI_Comm_group",
    comm_remote_group: "PMPI_Comm_remote_group",
    group_from_session_pset: "PMPI_Group_from_session_pset",
    group_rank: "PMPI_Group_rank",
    group_size: "PMPI_Group_size",
    group_translate_ranks: "PMPI_Group_translate_ranks",
    group_free: "PMPI_Group_free",
    cartdim_get: "PMPI_Cartdim_get",
    cart_get: "PMPI_Cart_get",
    graphdims_get: "PMPI_Graphdims_get",
    graph_neighbors_count: "PMPI_Graph_neighbors_count",
    graph_neighbors: "PMPI_Graph_neighbors",
    dist_graph_neighbors_count: "PMPI_Dist_graph_neighbors_count",
    dist_graph_neighbors: "PMPI_Dist_graph_neighbors",
    type_size: "PMPI_Type_size_x" | "PMPI_Type_size_c",
    type_get_extent: "PMPI_Type_get_extent_x" | "PMPI_Type_get_extent_c",
}

/// An `MPI_Group` of the shim's own.
pub struct OwnedGroup<'a> {
    queries: &'a Queries,
    handle: u64,
}

impl Drop for OwnedGroup<'_> {
    fn drop(&mut self) {
        ask!(self.queries.group_free, &raw mut self.handle);
    }
}

impl OwnedGroup<'_> {
    pub fn size(&self) -> Option<u32> {
        answer!(u32, self.queries.group_size, self.handle)
    }

    pub fn own_rank(&self) -> Option<u32> {
        answer!(i32, self.queries.group_rank, self.handle)?.try_into().ok()
    }

    /// The world ranks of the members `ranks`.
    pub fn translate(&self, ranks: &[u32], world: &Self) -> Option<Vec<Option<WorldRank>>> {
        let mut found = vec![UNDEFINED; ranks.len()];
        let translate = self.queries.group_translate_ranks;
        ask!(translate, self.handle, ranks.len(), ranks.as_ptr(), world.handle, found.as_mut_ptr())?;
        Some(found.into_iter().map(|rank| rank.try_into().ok().map(WorldRank)).collect())
    }
}

/// An array for `count` answers. Libraries reject a null or dangling one even for none.
fn room(count: u32) -> Vec<u32> {
    vec![0; count as usize + 1]
}

fn ranks(array: &[u32], count: u32) -> Vec<CommRank> {
    array.iter().take(count as usize).copied().map(CommRank).collect()
}

impl Queries {
    fn own(&self, handle: Option<u64>) -> Option<OwnedGroup<'_>> {
        handle.map(|handle| OwnedGroup { queries: self, handle })
    }

    pub fn group(&self, comm: ValidHandle) -> Option<OwnedGroup<'_>> {
        self.own(answer!(u64, self.comm_group, comm.raw()))
    }

    /// `None` unless `comm` is an intercommunicator.
    pub fn remote_group(&self, comm: ValidHandle) -> Option<OwnedGroup<'_>> {
        answer!(i32, self.comm_test_inter, comm.raw()).filter(|inter| *inter != 0)?;
        self.own(answer!(u64, self.comm_remote_group, comm.raw()))
    }

    pub fn world_of_session(&self, session: ValidHandle) -> Option<OwnedGroup<'_>> {
        self.own(answer!(u64, self.group_from_session_pset, session.raw(), c"mpi://WORLD".as_ptr()))
    }

    pub fn thread_level(&self) -> Option<i32> {
        answer!(i32, self.query_thread)
    }

    pub fn error_class(&self, code: c_int) -> Option<i32> {
        answer!(i32, self.error_class, code)
    }

    pub fn test_cancelled(&self, status: Status) -> Option<bool> {
        answer!(i32, self.test_cancelled, status.address()).map(|flag| flag != 0)
    }

    /// A group of the program's, which is not freed.
    pub fn borrow_group(&self, group: ValidHandle) -> ManuallyDrop<OwnedGroup<'_>> {
        ManuallyDrop::new(OwnedGroup { queries: self, handle: group.raw() })
    }

    /// Has `deleted` called when `comm` is freed, after the callbacks of all attributes that are set later.
    pub fn on_deletion(&self, comm: ValidHandle, deleted: extern "C" fn() -> c_int) -> Option<()> {
        extern "C" fn never_copy(_: usize, _: c_int, _: usize, _: usize, _: usize, copy: &mut c_int) -> c_int {
            *copy = 0;
            0
        }
        let mut key: c_int = 0;
        ask!(self.comm_create_keyval, never_copy as *const (), deleted as *const (), &raw mut key, 0)?;
        let set = ask!(self.comm_set_attr, comm.raw(), key, 0);
        ask!(self.comm_free_keyval, &raw mut key).and(set)
    }

    pub fn parent(&self) -> Option<ValidHandle> {
        // SAFETY: the library has just returned the handle, which lasts until the program frees it.
        answer!(u64, self.comm_get_parent).map(|parent| unsafe { ValidHandle::new(parent) })
    }

    pub fn cartesian(&self, comm: ValidHandle) -> Option<Topology> {
        let count = answer!(u32, self.cartdim_get, comm.raw())?;
        let (mut sizes, mut periods, mut coordinates) = (room(count), room(count), room(count));
        if count > 0 {
            ask!(self.cart_get, comm.raw(), count, sizes.as_mut_ptr(), periods.as_mut_ptr(), coordinates.as_mut_ptr())?;
        }
        let dimensions = (sizes.into_iter().zip(periods).take(count as usize))
            .map(|(size, period)| Dimension { size, periodic: period != 0 });
        Some(Topology::Cartesian { dimensions: dimensions.collect() })
    }

    pub fn graph(&self, comm: ValidHandle, rank: CommRank) -> Option<Topology> {
        let mut nodes = 0u32;
        let edges = answer!(u32, self.graphdims_get, comm.raw(), &raw mut nodes)?;
        let count = answer!(u32, self.graph_neighbors_count, comm.raw(), rank.0)?;
        let mut neighbors = room(count);
        ask!(self.graph_neighbors, comm.raw(), rank.0, count, neighbors.as_mut_ptr())?;
        Some(Topology::Graph { nodes, edges, neighbors: ranks(&neighbors, count) })
    }

    pub fn dist_graph(&self, comm: ValidHandle) -> Option<Topology> {
        let (mut incoming, mut outgoing) = (0u32, 0u32);
        answer!(i32, self.dist_graph_neighbors_count, comm.raw(), &raw mut incoming, &raw mut outgoing)?;
        let (mut sources, mut destinations) = (room(incoming), room(outgoing));
        let mut weights = room(incoming.max(outgoing));
        let weights = weights.as_mut_ptr();
        let neighbors = self.dist_graph_neighbors;
        ask!(
            neighbors,
            comm.raw(),
            incoming,
            sources.as_mut_ptr(),
            weights,
            outgoing,
            destinations.as_mut_ptr(),
            weights
        )?;
        Some(Topology::DistGraph { sources: ranks(&sources, incoming), destinations: ranks(&destinations, outgoing) })
    }

    /// The world rank of each member. `None` if one is of another world.
    pub fn members(&self, group: &OwnedGroup, world: &OwnedGroup) -> Option<Vec<WorldRank>> {
        group.translate(&Vec::from_iter(0..group.size()?), world)?.into_iter().collect()
    }

    /// Size, lower bound and extent.
    pub fn measure(&self, datatype: ValidHandle) -> Option<(i64, i64, i64)> {
        let mut lower_bound = 0i64;
        let extent = answer!(i64, self.type_get_extent, datatype.raw(), &raw mut lower_bound)?;
        Some((answer!(i64, self.type_size, datatype.raw())?, lower_bound, extent))
    }
}
