//! The kernel's counts that tell why a rank takes long.

use std::time::Instant;

use mpitask_host::{process, threads};
use mpitask_protocol::profile::Usage;

/// In seconds. The kernel's CPU times are too coarse for less.
const SHORTEST_SPAN: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct UsageReading {
    pub at: Instant,
    /// Since the process started.
    total: Usage,
}

impl UsageReading {
    pub fn of(pid: u32, tid: u32, at: Instant) -> Option<Self> {
        let status = process::status(pid)?;
        let [user, system] = status.cpu_seconds();
        let queued = threads::scheduling(pid, tid).map_or(0.0, |it| it.run_delay as f64 / 1e9);
        let bytes = process::io(pid).map_or(0, |io| io.rchar.saturating_add(io.wchar));
        Some(Self { at, total: Usage { seconds: 0.0, user, system, queued, bytes, major_faults: status.major_faults } })
    }

    pub fn since(self, earlier: Self) -> Option<Usage> {
        let (now, then, seconds) = (self.total, earlier.total, (self.at - earlier.at).as_secs_f64());
        (seconds >= SHORTEST_SPAN).then(|| Usage {
            seconds,
            user: now.user - then.user,
            system: now.system - then.system,
            queued: (now.queued - then.queued).max(0.0),
            bytes: now.bytes.saturating_sub(then.bytes),
            major_faults: now.major_faults.saturating_sub(then.major_faults),
        })
    }
}
