//! What a thread that does not run is waiting for: a system call, or a CPU.

use std::fs;
use std::time::{Duration, Instant};

use mpitask_protocol::vitals::{Queueing, SystemCall};
use syscalls::Sysno;

/// The system calls whose first argument is a descriptor, and that may take long.
const ON_DESCRIPTORS: [&str; 12] =
    ["read", "write", "pread", "pwrite", "recv", "send", "accept", "connect", "fsync", "fdatasync", "flock", "fcntl"];

/// A thread that is in the kernel, and not runnable.
#[derive(Debug, PartialEq)]
pub struct Blocked {
    /// `None` in a page fault, or if it was stopped in its own code.
    pub call: Option<SystemCall>,
    pub stack_pointer: u64,
    pub instruction: u64,
}

/// `None` if the thread runs. It is not disturbed, but this needs the right to trace it.
pub fn blocked(pid: u32, tid: u32) -> Option<Blocked> {
    let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let (number, rest) = text.split_once(' ')?;
    let words = rest.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let [ref arguments @ .., stack_pointer, instruction] = words.collect::<Option<Vec<u64>>>()?[..] else {
        return None;
    };
    let call = number.parse().ok().and_then(Sysno::new).map(|call| {
        let name = call.name();
        let descriptor = arguments.first().filter(|_| ON_DESCRIPTORS.iter().any(|start| name.starts_with(start)));
        let file = descriptor.and_then(|descriptor| fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok());
        SystemCall { tid, name: name.to_owned(), file: file.map(|path| path.to_string_lossy().into_owned()) }
    });
    Some(Blocked { call, stack_pointer, instruction })
}

/// The system calls that a process's threads were last seen to sleep in.
#[derive(Default)]
pub struct Sleeps(Vec<(u64, SystemCall)>);

impl Sleeps {
    /// A wait that goes on after a stop, such as the tracer's, has lost its name. It is given the one that it had.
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
    let statistics = crate::procfs::read_short(format!("/proc/{pid}/schedstat"))?;
    Some((Instant::now(), Duration::from_nanos(statistics.split(' ').nth(1)?.parse().ok()?)))
}
