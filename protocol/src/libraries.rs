//! Knows by its path whether a module calls MPI on the program's behalf. The shim and analysis must agree on that.

/// File names after `lib`, which a version or a variant may follow, as in `libhdf5_openmpi`.
const FRAMEWORKS: &str = "hdf5 netcdf netcdff pnetcdf adios cgns pioc piof petsc slepc HYPRE scalapack elpa fftw3 superlu \
    dmumps zmumps parmetis ptscotch p4est sundials tpetra teuchoscomm epetra boost_mpi caf";
const PYTHON_FOLDERS: [&str; 4] = ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];
/// For packages that are installed elsewhere. A user's own scripts may well be in a folder of such a name.
const PYTHON_PACKAGES: [&str; 5] = ["/h5py/", "/petsc4py/", "/netCDF4/", "/numpy/", "/scipy/"];
const PYTHON_MODULES: [&str; 5] =
    ["/h5py/_hl/", "/mpi4py/util/", "/mpi4py/futures/", "/mpi4py/run.py", "/mpi4py/__main__.py"];

/// A library such as PETSc or HDF5.
pub fn is_framework(path: &str) -> bool {
    is_one_of(path, FRAMEWORKS)
}

/// The compiled part of mpi4py.
pub fn is_python_binding(path: &str) -> bool {
    path.contains("/mpi4py/MPI.")
}

/// A script or an extension that comes with Python, or with an installed package.
pub fn is_python_library(path: &str) -> bool {
    PYTHON_FOLDERS.iter().chain(&PYTHON_MODULES).any(|part| path.contains(part))
        || PYTHON_PACKAGES.iter().any(|folder| path.contains(folder) && path.ends_with(".so"))
        || path.starts_with("<frozen ")
        || is_python_binding(path)
}

/// Whether this is the file name of Python's executable, such as `python3.12`.
pub fn is_python(name: &str) -> bool {
    name.strip_prefix("python").is_some_and(|rest| rest.chars().all(|it| it.is_ascii_digit() || it == '.'))
}

/// Such as `hdf5_openmpi` or `c-2.17`.
pub fn stem(path: &str) -> Option<&str> {
    Some(path.rsplit('/').next()?.strip_prefix("lib")?.split_once(".so")?.0)
}

/// Whether the library's stem is one of `names`, which spaces separate, or a variant of one.
pub fn is_one_of(path: &str, names: &str) -> bool {
    let is_variant = |rest: &str| !rest.starts_with(char::is_alphabetic);
    stem(path).is_some_and(|stem| names.split(' ').any(|name| stem.strip_prefix(name).is_some_and(is_variant)))
}
