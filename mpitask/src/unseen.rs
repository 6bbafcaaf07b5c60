//! Ranks that were started with `mpitask run`, and that the shim cannot get into.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mpitask_agentd::REGION_SIZE;
use mpitask_agentd::directory::StateDirectory;
use mpitask_analysis::text::{file_name, printable};
use mpitask_protocol::environment;
use object::{Object, ObjectSymbol, ReadCache};

/// Why each such program on this host is not listed.
pub fn explanations(directory: &StateDirectory) -> BTreeSet<String> {
    let state = [environment::DIR.as_bytes(), b"=", directory.path().as_os_str().as_bytes()].concat();
    let monitored = |process: fs::DirEntry| {
        process.file_name().to_str()?.parse::<u32>().ok()?;
        let variables = fs::read(process.path().join("environ")).ok()?;
        let variables = || variables.split(|byte| *byte == 0);
        let is_ours = variables().any(|variable| variable == state)
            && variables().any(|variable| variable.starts_with(environment::AGENT.as_bytes()));
        Some((fs::read_link(process.path().join("exe")).ok().filter(|_| is_ours)?, process.path()))
    };
    let by_executable: BTreeMap<PathBuf, PathBuf> =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(monitored).collect();
    let explain = |(executable, process): (PathBuf, PathBuf)| {
        let name = printable(&executable.to_string_lossy());
        if defines_mpi(&process.join("exe")) == Some(true) {
            return Some(format!("{name} runs unmonitored: MPI is linked into it statically; link it dynamically"));
        }
        if file_size_limit(&process).is_some_and(|limit| limit < REGION_SIZE) {
            let needed = REGION_SIZE.div_ceil(1 << 20);
            return Some(format!("{name} runs unmonitored: raise `ulimit -f` to at least {needed} MiB"));
        }
        let library = printable(&library_of_mpi4py(&process)?);
        Some(format!(
            "{name} has not been seen to start MPI; if it uses only sessions, run it with LD_PRELOAD={library}"
        ))
    };
    by_executable.into_iter().filter_map(explain).collect()
}

fn file_size_limit(process: &Path) -> Option<u64> {
    let limits = fs::read_to_string(process.join("limits")).ok()?;
    limits.lines().find_map(|line| line.strip_prefix("Max file size"))?.split_whitespace().next()?.parse().ok()
}

/// The shim sees `MPI_Session_init` only in a library that was there when the process started.
fn library_of_mpi4py(process: &Path) -> Option<String> {
    let maps = String::from_utf8_lossy(&fs::read(process.join("maps")).ok()?).into_owned();
    let mut paths = maps.lines().filter_map(|line| line.get(line.find('/')?..));
    let is_mpi =
        |path: &&str| ["libmpi.so", "libmpich.so", "libmpi_abi.so"].iter().any(|it| file_name(path).starts_with(it));
    paths.find(is_mpi).filter(|_| maps.contains("/mpi4py/MPI.")).map(str::to_owned)
}

pub fn defines_mpi(executable: &Path) -> Option<bool> {
    let cache = ReadCache::new(File::open(executable).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    Some(symbols.any(|symbol| symbol.is_definition() && matches!(symbol.name(), Ok("PMPI_Init" | "PMPI_Init_thread"))))
}
