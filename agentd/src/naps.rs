//! Notices a loop that sleeps between its polls.
//!
//! On a crowded CPU such a thread is mostly waiting for its turn, just as one that computes between polls is. Only over
//! a longer time do its sleeps and its small CPU time show.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mpitask_host::threads;
use mpitask_shm::ThreadReader;

const SPAN: Duration = Duration::from_millis(400);
/// Falling asleep and waking up take a small part of this, also in Python.
const MOST_CPU_PER_NAP: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
struct Counts {
    at: Instant,
    sleeps: u64,
    cpu: Duration,
}

struct PollingLoop {
    /// The serial number of its first poll.
    first: u64,
    failures: u64,
    counts: Option<Counts>,
    does_nap: bool,
}

/// Follows one rank, by thread.
#[derive(Default)]
pub struct Naps(BTreeMap<u32, PollingLoop>);

impl Counts {
    fn of(pid: u32, tid: u32, at: Instant) -> Option<Self> {
        let cpu = Duration::from_nanos(threads::scheduling(pid, tid)?.sum_exec_runtime);
        Some(Self { at, sleeps: threads::context_switches(pid, tid)?[0], cpu })
    }

    fn show_naps_since(self, earlier: Self) -> bool {
        let sleeps = u32::try_from(self.sleeps.saturating_sub(earlier.sleeps)).unwrap_or(u32::MAX);
        self.cpu.saturating_sub(earlier.cpu) < MOST_CPU_PER_NAP * sleeps
    }
}

impl Naps {
    /// Reads `/proc` only for threads that are still in the loop of the last look, so a busy job costs nothing.
    pub fn look<'a>(&mut self, pid: u32, threads: impl Iterator<Item = ThreadReader<'a>>, now: Instant) {
        let mut earlier = std::mem::take(&mut self.0);
        for pulse in threads.map(ThreadReader::pulse).filter(|pulse| pulse.tid != 0) {
            let Some(streak) = pulse.streak else { continue };
            let new = PollingLoop { first: streak.first, failures: pulse.failures, counts: None, does_nap: false };
            let seen = match earlier.remove(&pulse.tid).filter(|seen| seen.first == streak.first) {
                None => new,
                Some(seen) if seen.failures == pulse.failures || seen.counts.is_some_and(|it| now - it.at < SPAN) => {
                    seen
                }
                Some(seen) => {
                    let counts = Counts::of(pid, pulse.tid, now);
                    let does_nap = counts.zip(seen.counts).is_some_and(|(now, then)| now.show_naps_since(then));
                    PollingLoop { counts, does_nap, ..new }
                }
            };
            self.0.insert(pulse.tid, seen);
        }
    }

    pub fn does_nap(&self, tid: u32) -> bool {
        self.0.get(&tid).is_some_and(|seen| seen.does_nap)
    }
}
