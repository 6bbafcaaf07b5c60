//! Tells the threads that MPI has started from the program's, by the function that each began with.
//!
//! The shim takes the threads that appear during `MPI_Init` for the library's. But it cannot where the program has several threads
//! by then, as after `import numpy`, and libraries start more threads later.

use std::collections::BTreeMap;

use mpitask_host::maps::{self, MappedRange};
use mpitask_host::process;
use mpitask_protocol::libraries::is_one_of;

use crate::system;

/// glibc keeps a thread's start routine within so many bytes after the head of its list of robust mutexes. Its exact place
/// differs between releases, and it is the only pointer to code there.
const DESCRIPTOR_REST: usize = 1024;

/// For one rank, whether each thread that has been asked about is the library's.
#[derive(Default)]
pub struct LibraryThreads(BTreeMap<u32, bool>);

fn is_mpis(mapping: &MappedRange) -> bool {
    let name = mapping.file_name();
    mapping.library().is_some() || name.starts_with("mca_") || is_one_of(name, "open-pal open-rte mca ucs psm")
}

/// `None` if the process may not be read.
fn began_in_mpi(pid: u32, tid: u32, mappings: &[MappedRange]) -> Option<bool> {
    let descriptor = process::memory(pid, system::robust_list(tid)?, DESCRIPTOR_REST)?;
    let words = descriptor.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    let mut code =
        words.filter_map(|word| mappings.iter().find(|it| it.is_code && it.addresses.contains(&word))).peekable();
    Some(code.peek().is_some() && code.all(is_mpis))
}

impl LibraryThreads {
    /// Those of `tids`, which are all the threads that are still in question.
    pub fn among(&mut self, pid: u32, tids: &[u32]) -> Vec<u32> {
        self.0.retain(|tid, _| tids.contains(tid));
        let new: Vec<u32> = tids.iter().copied().filter(|tid| !self.0.contains_key(tid)).collect();
        let mappings = new.first().and_then(|_| maps::of(pid).ok()).unwrap_or_default();
        self.0.extend(new.into_iter().map(|tid| (tid, began_in_mpi(pid, tid, &mappings) == Some(true))));
        self.0.iter().filter(|(_, is_librarys)| **is_librarys).map(|(tid, _)| *tid).collect()
    }
}
