//! Watches parts of the memory of processes, without pausing those.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

pub struct Span {
    pub pid: u32,
    pub address: u64,
    pub length: usize,
}

impl Span {
    fn read(&self, memory: &File) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        memory.read_exact_at(&mut bytes, self.address).ok().map(|()| bytes)
    }
}

/// Reads `spans` in turn for up to `time`, and gives the pids of those that were seen to change.
pub fn changing(spans: impl Iterator<Item = Span>, time: Duration) -> Vec<u32> {
    let open = |span: Span| {
        let memory = File::open(format!("/proc/{}/mem", span.pid)).ok()?;
        Some((span.read(&memory)?, memory, span))
    };
    let (mut unchanged, mut changed, started) = (Vec::from_iter(spans.filter_map(open)), Vec::new(), Instant::now());
    while !unchanged.is_empty() && started.elapsed() < time {
        let differing =
            unchanged.extract_if(.., |(first, memory, span)| span.read(memory).is_some_and(|now| now != *first));
        changed.extend(differing.map(|(.., span)| span.pid));
    }
    changed
}
