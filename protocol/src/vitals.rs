//! What the operating system knows of a process.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::shared::{MostlyOne, Shared, with_common};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    /// The program's threads, without those that the library started in `MPI_Init`.
    pub threads: MostlyOne<OsThread>,
    /// Since a thread that stayed in one call was last seen to move data or compute.
    pub seconds_since_work: Option<f64>,
    /// The CPUs that the main thread may run on.
    pub cpus: Shared<Vec<RangeInclusive<u32>>>,
    pub queueing: Option<Queueing>,
    /// Of all threads, since the process started.
    pub cpu_seconds: Option<f64>,
    pub resident_bytes: Option<u64>,
    pub common: Shared<CommonVitals>,
}

with_common!(Vitals, CommonVitals);

/// The part of [`Vitals`] that is mostly the same on all ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommonVitals {
    /// How long the process has been stopped, at least.
    pub stopped_seconds: f64,
    /// Set once the process has ended, unless nobody saw that.
    pub ending: Option<Ending>,
    /// What had happened while the process still lived. This orders ends without any clock.
    pub forewarning: Option<Forewarning>,
    /// The process has a handler for `SIGALRM`.
    pub handles_alarm: bool,
    /// The library runs a callback of the program's.
    pub is_in_callback: bool,
    /// The CPUs of the process's cgroup, or without a cpuset all that are online.
    pub cpuset: Vec<RangeInclusive<u32>>,
    pub swapped_bytes: u64,
    /// Of the threads that have called MPI, and have stayed in one call or outside MPI for a while.
    pub system_calls: Vec<SystemCall>,
    /// Set once all ranks of the node have ended.
    pub leftovers: Vec<Leftover>,
}

/// A later one takes the place of an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Forewarning {
    /// Another rank had met an MPI error, which may have been fatal.
    AnotherErred,
    /// Another rank had ended without `MPI_Finalize`, or was about to.
    AnotherEnded,
    /// The scheduler had sent SIGTERM to all of the job's processes.
    Terminated,
}

/// A process that a rank has started and left behind. The launcher waits for it, since it holds the rank's output open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftover {
    pub pid: u32,
    pub name: String,
    pub launcher: String,
    /// Since the node's last rank ended.
    pub seconds: f64,
}

/// How long a process's main thread has lately been ready to run, and has had no CPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queueing {
    pub seconds: f32,
    /// The seconds that were observed.
    pub span: f32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemCall {
    pub tid: u32,
    pub name: String,
    /// The path that the call was given, or what its descriptor refers to, such as `pipe:[4242]`.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// Seconds since 1970 when the daemon noticed.
    pub at: f64,
    /// `None` if the launcher collected the status first, on a kernel that then forgets it.
    pub status: Option<ExitStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitStatus {
    Code(u8),
    Signal(u8),
}

impl ExitStatus {
    pub fn of_wait(status: u16) -> Self {
        match status as u8 & 0x7f {
            0 => Self::Code((status >> 8) as u8),
            signal => Self::Signal(signal),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OsThread {
    pub tid: u32,
    pub state: ThreadState,
    pub cpu_seconds: f64,
    /// Page faults that had to wait for a disk.
    pub major_faults: u64,
    /// Set if only another thread of the process can wake this one: how often it has left a CPU.
    pub parked_after: Option<u64>,
    /// The thread polls, has lately slept between its polls, and has used little CPU time for each.
    pub naps: bool,
    /// A C++ exception is unwinding the thread's stack.
    pub is_unwinding: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadState {
    /// On a CPU, or waiting for one.
    #[default]
    Running,
    Sleeping,
    DiskWait,
}
