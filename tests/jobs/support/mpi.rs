//! The MPI libraries under test.

use std::env;
use std::path::{Path, PathBuf};

use super::{compile, installed, is_thorough, repository};

/// `NAME,DIRECTORY,SUFFIX` for each, joined by `;`. Its tools are like `DIRECTORY/mpiccSUFFIX`.
const VARIABLE: &str = "MPITASK_TEST_MPIS";
const DEBIAN: &str = "openmpi,/usr/bin,.openmpi;mpich,/usr/bin,.mpich";

/// Makes two tests of a `fn NAME(Mpi)`: `NAME::on_openmpi` and `NAME::on_mpich`. Each runs on its family's part of `mpis`.
macro_rules! test_each_family {
    ($name:ident, $mpis:expr) => {
        mod $name {
            use super::Mpi;

            #[test]
            fn on_openmpi() {
                Mpi::run_on_each($mpis.filter(Mpi::is_open_mpi), super::$name);
            }

            #[test]
            fn on_mpich() {
                Mpi::run_on_each($mpis.filter(|mpi| !mpi.is_open_mpi()), super::$name);
            }
        }
    };
}
pub(crate) use test_each_family;

#[derive(Clone, Debug)]
pub struct Mpi {
    pub name: String,
    pub directory: PathBuf,
    suffix: String,
    /// Whether the ranks of the programs that it compiles sleep while they wait; see `tests/programs/naps.c`.
    naps: bool,
    has_clang: bool,
}

impl Mpi {
    fn new(name: &str, directory: PathBuf, suffix: &str) -> Self {
        Self { name: name.into(), directory, suffix: suffix.into(), naps: !is_thorough(), has_clang: false }
    }

    fn listed() -> Vec<Self> {
        let parse = |entry: &str| match entry.split(',').collect::<Vec<_>>()[..] {
            [name, directory, suffix] => Self::new(name, directory.into(), suffix),
            _ => panic!("{VARIABLE} has the malformed entry {entry}"),
        };
        env::var(VARIABLE).as_deref().unwrap_or(DEBIAN).split(';').map(parse).collect()
    }

    /// Fails if there is no MPI to run `test` on.
    pub fn run_on_each(mpis: impl Iterator<Item = Self>, test: fn(Self)) {
        assert!(mpis.map(test).count() > 0, "{VARIABLE} lacks an MPI of this family");
    }

    /// For what may differ between releases. Says which one each turn of a loop is about, for when it fails.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::listed().into_iter().inspect(|mpi| println!("on {}", mpi.name))
    }

    /// Those that can run `tests/programs/random/`. Even without the shim, MVAPICH 4.1 hangs in `MPI_Dist_graph_create` and
    /// crashes in `MPI_Wait` there.
    pub fn for_random_programs() -> impl Iterator<Item = Self> {
        Self::all().filter(|mpi| mpi.name != "mvapich")
    }

    /// As `all`, for a slow test: unless the run is thorough, only the last two, which are version 5 of each family.
    pub fn newest() -> impl Iterator<Item = Self> {
        let listed = Self::listed();
        let left_out = if is_thorough() { 0 } else { listed.len().saturating_sub(2) };
        listed.into_iter().skip(left_out).inspect(|mpi| println!("on {}", mpi.name))
    }

    /// One Open MPI and one MPICH, for what differs at most between the two.
    pub fn both() -> impl Iterator<Item = Self> {
        Self::all().take(2)
    }

    /// All but `both`.
    pub fn others() -> impl Iterator<Item = Self> {
        assert!(Self::listed().len() > 2, "this test needs the MPIs that `cargo xtask test` provides");
        Self::listed().into_iter().skip(2).inspect(|mpi| println!("on {}", mpi.name))
    }

    /// The first of that family.
    pub fn open_mpi() -> Self {
        Self::listed().into_iter().find(Self::is_open_mpi).unwrap()
    }

    /// The first of that family.
    pub fn mpich() -> Self {
        Self::listed().into_iter().find(|mpi| !mpi.is_open_mpi()).unwrap()
    }

    /// The wheels have none, so a test that uses these is marked `ignore`.
    pub fn with_fortran() -> impl Iterator<Item = Self> {
        let has_fortran = |mpi: &Self| ["openmpi", "mpich", "mvapich", "intel"].contains(&mpi.name.as_str());
        assert!(Self::listed().iter().any(has_fortran), "no MPI has Fortran");
        Self::all().filter(has_fortran)
    }

    /// Those whose library has a name that mpi4py's wheel is linked to.
    pub fn for_mpi4py_wheel() -> impl Iterator<Item = Self> {
        let intel = Self::listed().into_iter().filter(|mpi| mpi.name == "intel");
        ["openmpi5", "mpich5"].map(Self::wheel).into_iter().chain(intel).inspect(|mpi| println!("on {}", mpi.name))
    }

    pub fn wheel(name: &str) -> Self {
        Self::new(name, installed(name).join("bin"), "")
    }

    #[track_caller]
    pub fn named(name: &str) -> Self {
        let found = Self::listed().into_iter().find(|mpi| mpi.name == name);
        found.unwrap_or_else(|| panic!("this test needs {name}, which `cargo xtask test` provides"))
    }

    /// For what does not depend on the library. MPICH starts quickest.
    pub fn any() -> Self {
        Self::mpich()
    }

    /// For a test of what ranks do with a CPU: they spin while they wait, as in a real job.
    pub fn spinning(self) -> Self {
        Self { naps: false, ..self }
    }

    /// For a test that times ranks which outnumber the cores: they sleep while they wait, even in a thorough run.
    pub fn napping(self) -> Self {
        Self { naps: true, ..self }
    }

    /// Only for Debian's MPIs.
    pub fn with_clang(self) -> Self {
        Self { has_clang: true, ..self }
    }

    pub fn is_open_mpi(&self) -> bool {
        self.name.starts_with("openmpi")
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        let candidates = [format!("{name}{}", self.suffix), name.to_owned()].map(|name| self.directory.join(name));
        let found = candidates.into_iter().find(|path| path.exists());
        found.unwrap_or_else(|| panic!("{} has no {name}; `cargo xtask test` installs it", self.name))
    }

    /// The shared library, for a program that loads it by name.
    pub fn library(&self) -> PathBuf {
        self.directory.with_file_name("lib").join(if self.is_open_mpi() { "libmpi.so.40" } else { "libmpi.so.12" })
    }

    /// Compiles a program under `tests/`.
    pub fn compile(&self, source: &str) -> PathBuf {
        self.compile_with(source, &["-g"])
    }

    pub fn compile_with(&self, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let source = repository("tests").join(source);
        let compiler = match source.extension().unwrap().to_str() {
            Some("cpp") => "mpicxx",
            Some("F90" | "f90") => "mpif90",
            _ => "mpicc",
        };
        let mut added = Vec::new();
        if self.name == "intel" && compiler == "mpif90" {
            // Its wheel moves gfortran's modules, and its Fortran library cannot find its C library.
            let modules = self.directory.with_file_name("include").join("mpi/gfortran/12.4.0");
            added.extend(["-Wl,--no-as-needed".to_owned(), format!("-I{}", modules.display())]);
        }
        // A test that links a library, or leaves libraries out, means to get just what it asks for.
        if self.naps && !flags.iter().any(|flag| ["-shared", "-Wl,--as-needed"].contains(flag)) {
            let folder = compile::nap_library().parent().unwrap().display().to_string();
            // The hosts of a testbed have the library in /usr/local/bin.
            added.push(format!("-Wl,-L{folder},-rpath,{folder}:/usr/local/bin"));
            added.push("-Wl,--push-state,--no-as-needed,-lpthread_naps,--pop-state".to_owned());
        }
        let mut tool = self.tool(compiler);
        if self.has_clang {
            tool = if compiler == "mpicxx" { "clang++" } else { "clang" }.into();
            let package = if self.is_open_mpi() { "ompi-cxx" } else { "mpich" };
            added.extend(compile::package_flags(package).split_whitespace().map(str::to_owned));
        }
        let flags: Vec<&str> = added.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        compile::cached(&tool, &source, source.file_stem().unwrap().to_str().unwrap(), &flags)
    }
}
