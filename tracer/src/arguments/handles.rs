//! Which MPI a process has, and the values of its predefined handles there.

use std::collections::HashMap;
use std::sync::Arc;

use mpitask_protocol::abi::{Abi, HandleSource, PredefinedHandle};
use mpitask_protocol::machine::Part;

use crate::address_space::AddressSpace;
use crate::image::Image;

/// In Fortran, Open MPI numbers each kind of handle by itself. The others use C's values.
const OPEN_MPI_FORTRAN: [&str; 3] = [
    "comm_world comm_self",
    "datatype_null byte packed ub lb character logical integer integer1 integer2 integer4 integer8 integer16 real real4 real8 real16 \
     dblprec cplex complex8 complex16 complex32 dblcplex 2real 2dblprec 2integer 2cplex 2dblcplex",
    "op_null op_max op_min op_sum op_prod op_land op_band op_lor op_bor op_lxor op_bxor op_maxloc op_minloc",
];

pub struct Handles {
    pub abi: Abi,
    /// Of Open MPI's objects.
    addresses: HashMap<String, u64>,
}

impl Handles {
    /// `None` also if the process has several MPIs, as under a layer that translates between them.
    pub fn of(space: &mut AddressSpace) -> Option<Self> {
        let executable = mpitask_host::process::executable(space.pid);
        let code = space.mappings.iter().filter(|mapping| mapping.is_code);
        let wanted = code.filter(|it| it.library() == Some(Part::Mpi) || Some(&it.path) == executable.as_ref());
        let mut starts: Vec<_> =
            wanted.map(|it| (it.library().is_none(), it.file_name().to_owned(), it.addresses.start)).collect();
        // The executable may have its own copies of the library's objects, which then count.
        starts.sort();
        let modules: Vec<(String, (Arc<Image>, u64))> =
            starts.into_iter().filter_map(|(_, name, start)| Some((name, space.image(start)?))).collect();
        let family = |(name, (image, _)): &(String, (Arc<Image>, u64))| {
            let has = |symbol| image.mpi_symbols().contains_key(symbol);
            match name.starts_with("libmpi_abi") {
                true => Some(Abi::Standard),
                false if has("ompi_mpi_comm_world") => Some(Abi::OpenMpi),
                false => has("MPIR_Dup_fn").then_some(Abi::Mpich),
            }
        };
        let mut families = modules.iter().filter_map(family);
        let abi = families.next().filter(|first| families.all(|other| other == *first))?;
        let symbols = modules.iter().flat_map(|(_, (image, bias))| {
            image.mpi_symbols().iter().map(|(name, address)| (name.clone(), address.wrapping_add(*bias)))
        });
        Some(Self { abi, addresses: symbols.collect() })
    }

    pub fn value(&self, handle: PredefinedHandle, is_fortran: bool) -> Option<u64> {
        match self.abi.handle(handle)? {
            HandleSource::Value(value) => Some(value.into()),
            HandleSource::AddressOf(symbol) if is_fortran => {
                let name = symbol.strip_prefix("ompi_mpi_")?;
                OPEN_MPI_FORTRAN.iter().find_map(|kind| Some(kind.split(' ').position(|it| it == name)? as u64))
            }
            HandleSource::AddressOf(symbol) => self.addresses.get(symbol).copied(),
        }
    }
}
