//! What a thread that does not run is waiting for: a system call, or a CPU.

use std::time::{Duration, Instant};

use mpitask_host::system_calls::{Blocked, blocked};
use mpitask_host::threads;
use mpitask_protocol::vitals::{Queueing, SystemCall};

/// If only another thread of `pid` can wake `tid`: how often that has left a CPU. If two looks give the same number, the thread has
/// not run between them.
pub fn parked_after(pid: u32, tid: u32) -> Option<u64> {
    blocked(pid, tid).filter(|it| it.is_parked)?;
    threads::context_switches(pid, tid).map(|switches| switches.iter().sum())
}

/// The system calls that a process's threads were last seen to sleep in.
#[derive(Default)]
pub struct Sleeps(Vec<(u64, SystemCall)>);

impl Sleeps {
    /// A wait that goes on after a stop, such as the tracer's, has lost its name, and is given the earlier one.
    pub fn look(&mut self, pid: u32, tids: impl Iterator<Item = u32>) -> Vec<SystemCall> {
        let named = |tid| {
            let Blocked { call, stack_pointer, .. } = blocked(pid, tid)?;
            let earlier = || self.0.iter().find(|(then, call)| *then == stack_pointer && call.tid == tid).cloned();
            call.filter(|call| call.name != "restart_syscall").map(|call| (stack_pointer, call)).or_else(earlier)
        };
        self.0 = tids.filter_map(named).collect();
        self.0.iter().map(|(_, call)| call.clone()).collect()
    }
}

/// Two readings of how long a process's main thread has been on a run queue, the older first.
pub struct QueueMarks([Option<(Instant, Duration)>; 2]);

impl QueueMarks {
    /// How often to [`Self::advance`]. A report then covers one to two such periods.
    pub const PERIOD: Duration = Duration::from_secs(15);

    pub fn new(pid: u32) -> Self {
        Self([mark(pid); 2])
    }

    pub fn advance(&mut self, pid: u32) {
        self.0 = [self.0[1], mark(pid)];
    }

    pub fn queueing(&self, pid: u32) -> Option<Queueing> {
        let ((then, before), (now, queued)) = (self.0[0]?, mark(pid)?);
        Some(Queueing { seconds: queued.saturating_sub(before).as_secs_f32(), span: (now - then).as_secs_f32() })
    }
}

fn mark(pid: u32) -> Option<(Instant, Duration)> {
    let queued = threads::scheduling(pid, pid)?.run_delay;
    Some((Instant::now(), Duration::from_nanos(queued)))
}
