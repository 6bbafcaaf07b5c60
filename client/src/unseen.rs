//! Ranks that were started with `mpitask run`, and that the shim cannot get into.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use mpitask_analysis::text::printable;
use mpitask_host::maps;
use mpitask_host::process::{self, Environment};
use mpitask_protocol::environment;
use mpitask_protocol::obstacle::Obstacle;
use mpitask_shm::REGION_SIZE;
use mpitask_statedir::StateDirectory;
use object::{Object, ObjectSymbol, ReadCache};

pub(crate) fn obstacle(mappings: &[maps::MappedRange]) -> Option<Obstacle> {
    Obstacle::ALL.into_iter().find(|it| mappings.iter().any(|mapping| mapping.file_name().contains(it.mark())))
}

/// Why each such program on this host is not listed.
pub fn explanations(directory: &StateDirectory) -> BTreeSet<String> {
    let monitored = |pid: u32| {
        let variables = Environment::of(pid)?;
        let agent = variables.get(environment::AGENT)?;
        variables.get(environment::DIR).filter(|its| its == directory.path())?;
        // A daemon has these variables too, and reading mpitask's own symbols takes long.
        Some((process::executable(pid).filter(|executable| *executable != agent)?, pid))
    };
    let by_executable: BTreeMap<PathBuf, u32> = process::own_pids().filter_map(monitored).collect();
    let explain = |(executable, pid): (PathBuf, u32)| {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let name = printable(&executable.to_string_lossy());
        if defines_mpi(&process.join("exe")) == Some(true) {
            return Some(format!("{name} runs unmonitored: MPI is linked into it statically; link it dynamically"));
        }
        if let Some(obstacle) = maps::of(pid).ok().and_then(|mappings| obstacle(&mappings)) {
            return Some(format!("{name} runs unmonitored: {obstacle}"));
        }
        if process::file_size_limit(pid).is_some_and(|limit| limit < REGION_SIZE) {
            let needed = REGION_SIZE.div_ceil(1 << 20);
            return Some(format!("{name} runs unmonitored: raise `ulimit -f` to at least {needed} MiB"));
        }
        None
    };
    by_executable.into_iter().filter_map(explain).collect()
}

pub fn defines_mpi(executable: &Path) -> Option<bool> {
    let cache = ReadCache::new(File::open(executable).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    Some(symbols.any(|symbol| symbol.is_definition() && matches!(symbol.name(), Ok("PMPI_Init" | "PMPI_Init_thread"))))
}
