//! Which code is the user's own. A library that is not known here, and is not installed with the system, counts as
//! theirs.

use mpitask_protocol::machine::Part;

use crate::text::file_name;

const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"];
const PYTHON_FOLDERS: [&str; 4] = ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];
/// For packages that are installed elsewhere. A user's own scripts may well be in a folder of such a name.
const PYTHON_PACKAGES: [&str; 5] = ["/h5py/", "/petsc4py/", "/netCDF4/", "/numpy/", "/scipy/"];
const PYTHON_MODULES: [&str; 5] =
    ["/h5py/_hl/", "/mpi4py/util/", "/mpi4py/futures/", "/mpi4py/run.py", "/mpi4py/__main__.py"];

/// File names after `lib`, which a version or a variant may follow, as in `libhdf5_openmpi`. These call MPI for the program.
const FRAMEWORKS: &str = "hdf5 netcdf netcdff pnetcdf adios cgns pioc piof petsc slepc HYPRE scalapack elpa fftw3 superlu \
    dmumps zmumps parmetis ptscotch p4est sundials tpetra teuchoscomm epetra boost_mpi caf";
const RUNTIMES: &str = "mpich mpichfort mpicxx mpifort mpitask mpi_mpifh mpi_usempi mpi_usempif08 mpi_cxx open-pal open-rte \
    mca pmi pmix ucp uct ucs ucc fabric psm ibverbs hcoll hwloc event_core event_pthreads pthread stdc++ c++ gcc_s gfortran \
    gomp iomp ifcore ifcoremt intlc imf svml mkl openblas openblasp blas lapack cuda cudart cublas nccl amdhip python";
/// These are too short to be followed by a variant.
const EXACT: [&str; 4] = ["c", "m", "omp", "event"];

/// Of an executable, a library or a script.
pub fn is_library(path: &str) -> bool {
    let name = file_name(path);
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || PYTHON_FOLDERS.iter().any(|folder| path.contains(folder))
        || path.is_empty()
        || ["[", "<frozen ", "mca_", "ld-linux"].iter().any(|start| name.starts_with(start))
        || name.strip_prefix("python").is_some_and(|rest| rest.chars().all(|it| it.is_ascii_digit() || it == '.'))
        || is_one_of(path, RUNTIMES)
        || stem(path).and_then(|stem| stem.split('-').next()).is_some_and(|stem| EXACT.contains(&stem))
        || Part::of_library(name).is_some()
        || is_binding(path)
        || PYTHON_PACKAGES.iter().any(|folder| path.contains(folder) && path.ends_with(".so"))
        || PYTHON_MODULES.iter().any(|part| path.contains(part))
        || is_framework(path)
}

pub fn is_framework(path: &str) -> bool {
    is_one_of(path, FRAMEWORKS)
}

/// A binding's frames say nothing that the MPI call below them does not.
pub fn is_binding(path: &str) -> bool {
    path.contains("/mpi4py/MPI.")
}

/// Such as `hdf5_openmpi` or `c-2.17`.
fn stem(path: &str) -> Option<&str> {
    Some(file_name(path).strip_prefix("lib")?.split_once(".so")?.0)
}

fn is_one_of(path: &str, names: &str) -> bool {
    let is_variant = |rest: &str| !rest.starts_with(char::is_alphabetic);
    stem(path).is_some_and(|stem| names.split(' ').any(|name| stem.strip_prefix(name).is_some_and(is_variant)))
}

pub fn is_system_header(file: &str) -> bool {
    file.starts_with("/usr/include/")
        || ["/include/c++/", "/lib/gcc/", "/lib/clang/"].iter().any(|it| file.contains(it))
}

/// Whether a function in the program's own module is a library's: from a header, or linked statically.
pub fn is_library_code(symbol: Option<&str>, file: Option<&str>) -> bool {
    const PETSC: [&str; 9] = ["Petsc", "Vec", "Mat", "KSP", "SNES", "PC", "DM", "TS", "IS"];
    let starts = |starts: &[&str]| symbol.is_some_and(|symbol| starts.iter().any(|start| symbol.starts_with(start)));
    file.is_some_and(is_system_header)
        || symbol == Some("_start")
        || starts(&["H5", "ncmpi"])
        || starts(&PETSC) && file.is_some_and(|file| file.contains("petsc") && file.contains("/src/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_known_wherever_they_are_installed() {
        let theirs = ["/sw/petsc/lib/libpetsc.so.3.20", "/sw/ompi/mca_pml_ob1.so", "/u/env/bin/python3.12", "[vdso]"];
        assert!(theirs.iter().all(|path| is_library(path)));
        let own = [
            "/u/libcore.so",
            "/u/libeventgen.so",
            "/u/libmpi_utils.so",
            "/u/python_driver.py",
            "/usr/bin/lmp",
            "/u/mpi4py/ring.py",
        ];
        assert!(!own.iter().any(|path| is_library(path)));
    }
}
