//! Which build of the program, and of each library that MPI rests on, the ranks have.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;

use mpitask_host::maps::{self, FileId, MappedRange};
use mpitask_host::process;
use mpitask_protocol::machine::{Build, Part};
use object::{Object, ReadCache};

use super::cached::{BRIEFLY, Cached, FOR_LONG};

/// A part of a rank's code, with its path and build id.
type LoadedPart = (Part, String, String);

#[derive(Default)]
pub struct Builds {
    by_pid: BTreeMap<u32, Cached<Vec<LoadedPart>>>,
    ids: HashMap<FileId, Option<String>>,
}

impl Builds {
    /// `ranks` gives the index and the pid of each rank, and whether the rank may still be loading libraries.
    pub fn of(&mut self, ranks: impl Iterator<Item = (u32, u32, bool)>) -> Vec<Build> {
        let mut holders: BTreeMap<LoadedPart, Vec<u32>> = BTreeMap::new();
        for (index, pid, is_starting) in ranks {
            let lifetime = if is_starting { BRIEFLY } else { FOR_LONG * 10 };
            for build in self.by_pid.entry(pid).or_default().get(lifetime, || loaded(pid, &mut self.ids)) {
                holders.entry(build.clone()).or_default().push(index);
            }
        }
        holders.into_iter().map(|((part, path, id), holders)| Build { part, path, id, holders }).collect()
    }
}

fn loaded(pid: u32, ids: &mut HashMap<FileId, Option<String>>) -> Vec<LoadedPart> {
    let executable = process::executable(pid).unwrap_or_default().to_string_lossy().into_owned();
    let describe = |mapping: MappedRange| {
        let path = mapping.path.to_string_lossy().into_owned();
        let is_executable = mapping.is_code && path == executable.trim_end_matches(" (deleted)");
        let part = if is_executable { Part::Executable } else { mapping.library()? };
        Some((part, path, ids.entry(mapping.file).or_insert_with(|| identify(mapping.open(pid)?)).clone()?))
    };
    let mut loaded: Vec<LoadedPart> = maps::of(pid).into_iter().flatten().filter_map(describe).collect();
    loaded.dedup();
    loaded
}

fn identify(file: File) -> Option<String> {
    let (size, cache) = (file.metadata().ok()?.len(), ReadCache::new(file));
    let id = object::File::parse(&cache).ok()?.build_id().ok()?;
    Some(id.map_or(format!("{size} bytes"), |id| id.iter().map(|byte| format!("{byte:02x}")).collect()))
}
