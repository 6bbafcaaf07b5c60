//! Which code is the user's own. A library that is not known here, and is not installed with the system, counts as
//! theirs.

use mpitask_protocol::libraries::{is_framework, is_one_of, is_python, is_python_library, stem};
use mpitask_protocol::machine::Part;

use crate::text::file_name;

const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"];
/// File names after `lib`, which a version or a variant may follow.
const RUNTIMES: &str = "mpich mpichfort mpicxx mpifort mpitask mpi_mpifh mpi_usempi mpi_usempif08 mpi_cxx open-pal open-rte \
    mca pmi pmix ucp uct ucs ucc fabric psm ibverbs hcoll hwloc event_core event_pthreads pthread stdc++ c++ gcc_s gfortran \
    gomp iomp ifcore ifcoremt intlc imf svml mkl openblas openblasp blas lapack cuda cudart cublas nccl amdhip python \
    torch c10 gloo";
/// These are too short to be followed by a variant.
const EXACT: [&str; 4] = ["c", "m", "omp", "event"];

/// Of an executable, a library or a script.
pub fn is_library(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) || is_known_library(path)
}

/// As [`is_library`], but not merely for being installed with the system.
pub fn is_known_library(path: &str) -> bool {
    let name = file_name(path);
    path.is_empty()
        || ["[", "mca_", "ld-linux"].iter().any(|start| name.starts_with(start))
        || is_python(name)
        || is_python_library(path)
        || is_one_of(path, RUNTIMES)
        || is_c_library(path)
        || Part::of_library(name).is_some()
        || is_framework(path)
}

fn is_c_library(path: &str) -> bool {
    stem(path).and_then(|stem| stem.split('-').next()).is_some_and(|stem| EXACT.contains(&stem))
}

/// Whether an executable is an application that is installed with the system. Most of its code may then be in a library there.
pub fn is_packaged_application(path: &str) -> bool {
    ["/usr/bin/", "/usr/libexec/"].iter().any(|folder| path.starts_with(folder)) && !is_python(file_name(path))
}

pub fn is_openmp(path: &str) -> bool {
    is_one_of(path, "gomp iomp omp")
}

/// What an OpenMP runtime calls while it waits.
pub fn is_below_openmp(path: &str) -> bool {
    is_c_library(path) || is_one_of(path, "pthread") || path.starts_with('[')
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
