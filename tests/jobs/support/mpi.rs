//! The MPI libraries under test.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use super::{installed, is_thorough, repository};

/// `NAME,DIRECTORY,SUFFIX` for each, joined by `;`. Its tools are like `DIRECTORY/mpiccSUFFIX`.
const VARIABLE: &str = "MPITASK_TEST_MPIS";
const DEBIAN: &str = "openmpi,/usr/bin,.openmpi;mpich,/usr/bin,.mpich";

#[derive(Clone, Debug)]
pub struct Mpi {
    pub name: String,
    pub directory: PathBuf,
    suffix: String,
}

impl Mpi {
    fn listed() -> Vec<Self> {
        let parse = |entry: &str| match entry.split(',').collect::<Vec<_>>()[..] {
            [name, directory, suffix] => Self { name: name.into(), directory: directory.into(), suffix: suffix.into() },
            _ => panic!("{VARIABLE} has the malformed entry {entry}"),
        };
        env::var(VARIABLE).as_deref().unwrap_or(DEBIAN).split(';').map(parse).collect()
    }

    /// For what may differ between releases. Says which one each turn of a loop is about, for when it fails.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::listed().into_iter().inspect(|mpi| println!("on {}", mpi.name))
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

    /// As `both`, for a slow test: unless the run is thorough, only the one whose `turn` it is.
    pub fn in_turn(turn: usize) -> impl Iterator<Item = Self> {
        let both = Self::listed().into_iter().take(2).enumerate();
        let chosen = both.filter(move |(place, _)| is_thorough() || *place == turn % 2);
        chosen.map(|(_, mpi)| mpi).inspect(|mpi| println!("on {}", mpi.name))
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
        Self { name: name.into(), directory: installed(name).join("bin"), suffix: String::new() }
    }

    #[track_caller]
    pub fn named(name: &str) -> Self {
        let found = Self::listed().into_iter().find(|mpi| mpi.name == name);
        found.unwrap_or_else(|| panic!("this test needs {name}, which `cargo xtask test` provides"))
    }

    /// For what does not depend on the library. MPICH starts quickest.
    pub fn any() -> Self {
        Self::listed().into_iter().min_by_key(Self::is_open_mpi).unwrap()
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

    /// Once in a run, for the same text and flags.
    pub fn compile_with(&self, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        static BUILT: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
        let source = repository("tests").join(source);
        let variant = format!("{:x}", mpitask_protocol::fingerprint((flags, &source)));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&self.name).join(variant);
        fs::create_dir_all(&folder).unwrap();
        let program = folder.join(source.file_stem().unwrap());
        let (text, mut built) = (fs::read(&source).unwrap(), BUILT.lock().unwrap_or_else(PoisonError::into_inner));
        if built.get(&program) == Some(&text) && program.exists() {
            return program;
        }
        let compiler = match source.extension().unwrap().to_str() {
            Some("cpp") => "mpicxx",
            Some("F90" | "f90") => "mpif90",
            _ => "mpicc",
        };
        let mut command = Command::new(self.tool(compiler));
        if self.name == "intel" && compiler == "mpif90" {
            // Its wheel moves gfortran's modules, and its Fortran library cannot find its C library.
            let modules = self.directory.with_file_name("include").join("mpi/gfortran/12.4.0");
            command.arg("-Wl,--no-as-needed").arg(format!("-I{}", modules.display()));
        }
        let compiled = command.current_dir(&folder).arg(&source).arg("-o").arg(&program).args(flags).output().unwrap();
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
        built.insert(program.clone(), text);
        program
    }
}
