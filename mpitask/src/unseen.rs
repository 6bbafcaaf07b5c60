//! Ranks that were started with `mpitask run`, and that the shim cannot get into.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mpitask_agentd::directory::StateDirectory;
use mpitask_protocol::environment;
use object::{Object, ObjectSymbol, ReadCache};

/// The running executables that have MPI linked into them, so that no call goes through the dynamic linker.
pub fn statically_linked(directory: &StateDirectory) -> BTreeSet<PathBuf> {
    let state = [environment::DIR.as_bytes(), b"=", directory.path().as_os_str().as_bytes()].concat();
    let monitored = |process: fs::DirEntry| {
        process.file_name().to_str()?.parse::<u32>().ok()?;
        let variables = fs::read(process.path().join("environ")).ok()?;
        let has = |start: &[u8]| variables.split(|byte| *byte == 0).any(|variable| variable.starts_with(start));
        let link = Some(process.path().join("exe")).filter(|_| has(&state) && has(environment::AGENT.as_bytes()))?;
        Some((fs::read_link(&link).ok()?, link))
    };
    let executables: BTreeMap<_, _> =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(monitored).collect();
    executables.into_iter().filter(|(_, link)| defines_mpi(link) == Some(true)).map(|(path, _)| path).collect()
}

fn defines_mpi(executable: &Path) -> Option<bool> {
    let cache = ReadCache::new(File::open(executable).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    Some(symbols.any(|symbol| symbol.is_definition() && matches!(symbol.name(), Ok("PMPI_Init" | "PMPI_Init_thread"))))
}
