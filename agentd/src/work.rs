//! Notices when a thread that stays in one call is at work. A thread that waits spins too, so CPU time shows
//! nothing; but a waiting thread touches no new memory, moves no bytes through the kernel and runs no reduction function.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mpitask_host::threads;
use mpitask_shm::ThreadReader;

/// Over a shorter time, the rates below mean little.
const SHORTEST_SPAN: Duration = Duration::from_millis(200);
/// NUMA balancing makes a spinning thread fault on the few pages that it touches.
const FAULTS_PER_SECOND: f64 = 1000.0;
/// Libraries wake one another with a few bytes.
const BYTES_PER_SECOND: f64 = 32_768.0;

#[derive(Clone, Copy, Default)]
struct Counts {
    faults: u64,
    bytes: u64,
    callbacks: u64,
}

/// Follows one rank.
#[derive(Default)]
pub struct Work {
    /// By thread: the serial number of the call that it is in, and its counts at the last look.
    marks: BTreeMap<u32, (u64, Option<(Instant, Counts)>)>,
    seen: Option<Instant>,
}

impl Counts {
    fn of(pid: u32, tid: u32, thread: ThreadReader) -> Self {
        let faults = threads::status(pid, tid).map_or(0, |status| status.faults);
        // A system call counts its bytes when it returns. Those that a long one sends to storage count at once.
        let moved = threads::io(pid, tid).map(|io| [io.rchar, io.wchar, io.read_bytes, io.write_bytes]);
        Self { faults, bytes: moved.into_iter().flatten().fold(0, u64::saturating_add), callbacks: thread.callbacks() }
    }

    fn show_work_since(self, earlier: Self, span: Duration) -> bool {
        let rate = |now: u64, before| now.saturating_sub(before) as f64 / span.as_secs_f64();
        self.callbacks != earlier.callbacks
            || rate(self.faults, earlier.faults) >= FAULTS_PER_SECOND
            || rate(self.bytes, earlier.bytes) >= BYTES_PER_SECOND
    }
}

impl Work {
    /// Reads `/proc` only for threads that are still in the call of the last look, so a busy job costs nothing.
    pub fn look<'a>(&mut self, pid: u32, threads: impl Iterator<Item = ThreadReader<'a>>, now: Instant) {
        let earlier = std::mem::take(&mut self.marks);
        for (thread, pulse) in threads.map(|thread| (thread, thread.pulse())) {
            if pulse.tid == 0 || !pulse.inside || pulse.streak.is_some() {
                continue;
            }
            let mark = match earlier.get(&pulse.tid).filter(|(serial, _)| *serial == pulse.serial) {
                None => None,
                Some((_, recent @ Some((at, _)))) if now - *at < SHORTEST_SPAN => *recent,
                Some((_, mark)) => {
                    let counts = Counts::of(pid, pulse.tid, thread);
                    if mark.is_some_and(|(at, before)| counts.show_work_since(before, now - at)) {
                        self.seen = Some(now);
                    }
                    Some((now, counts))
                }
            };
            self.marks.insert(pulse.tid, (pulse.serial, mark));
        }
    }

    pub fn seconds_since(&self, now: Instant) -> Option<f64> {
        self.seen.map(|seen| (now - seen).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_is_not_work_however_long_it_lasts() {
        let hour = Duration::from_secs(3600);
        let trickle = Counts { faults: 100_000, bytes: 10_000_000, callbacks: 0 };
        assert!(!trickle.show_work_since(Counts::default(), hour));
        assert!(trickle.show_work_since(Counts::default(), Duration::from_secs(1)));
        assert!(Counts { callbacks: 1, ..trickle }.show_work_since(Counts::default(), hour));
    }
}
