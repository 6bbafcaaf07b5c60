//! The modules that have called MPI, and whose code each is.

use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;

use mpitask_protocol::calls::Function;
use mpitask_protocol::fingerprint;
use mpitask_protocol::libraries::{is_framework, is_python_binding, is_python_library};
use mpitask_protocol::snapshot::Module;

use crate::loader::elf::{LoadedModule, find_in_modules, with_module_at};
use crate::loader::{library, shim_range};
use crate::python;
use crate::rank::Rank;

const BINDINGS: [&str; 9] = [
    "libmpi_ilp64",
    "libmpi_mpifh",
    "libmpi_usempi",
    "libmpi_cxx",
    "libmpifort",
    "libmpichfort",
    "libmpicxx",
    "libmpichcxx",
    "libfmpich",
];
const LIBRARY_PLUGINS: [&str; 2] = ["mca_", "libmca_"];
const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodeOwner {
    Program,
    /// A library such as PETSc, which calls MPI for the program.
    Framework,
    /// mpi4py.
    PythonBinding,
    /// Another compiled module of an installed Python package.
    PythonExtension,
    /// MPI's Fortran or C++ binding.
    Binding,
    /// Another PMPI tool.
    Tool,
    Library,
    Shim,
}

#[derive(Clone)]
pub struct Caller {
    pub range: Range<usize>,
    pub owner: CodeOwner,
    /// Tells the module from another at the same address.
    build: u64,
}

/// Filled from the front, and read without a lock. Of two at one address, the later has replaced the earlier.
static CALLERS: [OnceLock<Caller>; 512] = [const { OnceLock::new() }; 512];

/// Python never unloads an extension.
static PYTHON_BINDING: OnceLock<Range<usize>> = OnceLock::new();

fn latest(is_wanted: impl Fn(&Range<usize>) -> bool) -> Option<&'static Caller> {
    CALLERS.iter().map_while(OnceLock::get).filter(|caller| is_wanted(&caller.range)).last()
}

/// The first time that a module is met, this asks the linker and publishes the answer.
pub fn module_at(rank: &Rank, site: usize) -> Caller {
    latest(|range| range.contains(&site)).cloned().unwrap_or_else(|| learn(rank, site))
}

/// Whether `site` lies in mpi4py, as far as that has been met. This is quicker than [`module_at`].
#[inline(always)]
pub fn is_python_binding_at(site: usize) -> bool {
    PYTHON_BINDING.get().is_some_and(|range| range.contains(&site))
}

/// Whether `site` lies in code of the program's that has been met before. Asks nobody.
pub fn is_programs(site: usize) -> bool {
    latest(|range| range.contains(&site)).is_some_and(|caller| caller.owner == CodeOwner::Program)
}

/// A newly loaded module may lie where an unloaded caller did, and would pass for that caller.
pub fn look_for_replacements(rank: &Rank) {
    let mut starts = Vec::new();
    find_in_modules(|module| {
        let own = module.range();
        let earlier = latest(|range| range.start < own.end && own.start < range.end);
        starts.extend(earlier.filter(|caller| caller.build != build(module)).map(|_| own.start));
        None::<()>
    });
    starts.into_iter().for_each(|start| _ = learn(rank, start));
}

fn learn(rank: &Rank, site: usize) -> Caller {
    // Generated code lies in no module.
    let page = site & !(PAGE - 1);
    let mut caller = Caller { range: page..page.saturating_add(PAGE), owner: CodeOwner::Program, build: 0 };
    if CALLERS.last().is_some_and(|last| last.get().is_some()) {
        return caller;
    }
    let shim = shim_range();
    let look = |loaded: &LoadedModule| {
        (Caller { range: loaded.range(), owner: owner(loaded, &shim), build: build(loaded) }, describe(loaded))
    };
    if let Some((found, mut module)) = with_module_at(site, look) {
        caller = found;
        // Not while the linker is asked, since another thread that looks for the interpreter may be waiting for it.
        let is_pythons = matches!(caller.owner, CodeOwner::PythonBinding | CodeOwner::PythonExtension);
        if is_pythons && python::interpreter().is_none() {
            caller.owner = CodeOwner::Program;
        } else if caller.owner == CodeOwner::PythonBinding {
            let _ = PYTHON_BINDING.set(caller.range.clone());
        }
        module.path = absolute(&module.path);
        rank.objects().store.add_module(&module);
    }
    CALLERS.iter().any(|cell| cell.get().is_none() && cell.set(caller.clone()).is_ok());
    caller
}

fn build(module: &LoadedModule) -> u64 {
    fingerprint((module.path, module.build_id(), module.bias))
}

/// Whether the module at `site` asks the linker for `name`, without which it cannot call our wrapper.
pub fn imports(site: usize, name: &str) -> bool {
    with_module_at(site, |module| module.imports(name)).unwrap_or(false)
}

fn owner(module: &LoadedModule, shim: &Range<usize>) -> CodeOwner {
    let range = module.range();
    let name = module.path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    let path = module.path.to_string_lossy();
    if range == *shim {
        CodeOwner::Shim
    } else if name.is_empty() {
        CodeOwner::Program
    } else if starts_with(&LIBRARY_PLUGINS) || library().is_some_and(|library| library.range == range) {
        CodeOwner::Library
    } else if starts_with(&BINDINGS) {
        CodeOwner::Binding
    } else if is_python_binding(&path) {
        CodeOwner::PythonBinding
    } else if Function::all().any(|function| module.address_of(function.name()).is_some()) {
        CodeOwner::Tool
    } else if is_framework(&path) {
        CodeOwner::Framework
    } else if is_python_library(&path) && !name.starts_with(b"lib") {
        CodeOwner::PythonExtension
    } else {
        CodeOwner::Program
    }
}

fn describe(module: &LoadedModule) -> Module {
    Module {
        path: module.path.to_bytes().to_vec(),
        build_id: module.build_id().unwrap_or_default().to_vec(),
        start: module.range().start as u64,
        end: module.range().end as u64,
        bias: module.bias as u64,
        function: None,
    }
}

/// The linker gives the executable no name, and a library the path that it was opened by.
fn absolute(path: &[u8]) -> Vec<u8> {
    let path = Path::new(std::ffi::OsStr::from_bytes(path));
    let absolute = if path.as_os_str().is_empty() { std::env::current_exe() } else { std::path::absolute(path) };
    absolute.unwrap_or_default().into_os_string().into_vec()
}
