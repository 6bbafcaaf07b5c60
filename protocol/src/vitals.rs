//! What the operating system knows of a process.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    /// How long the process has been stopped, at least.
    pub stopped_seconds: f64,
    /// Set once the process has ended.
    pub ending: Option<Ending>,
    /// The program's threads, without those that the library started in `MPI_Init`.
    pub threads: Vec<OsThread>,
    /// The process has a handler for `SIGALRM`.
    pub handles_alarm: bool,
    /// Since a thread that stayed in one call was last seen to move data or compute.
    pub seconds_since_work: Option<f64>,
    /// The library runs a callback of the program's.
    pub is_in_callback: bool,
    /// The CPUs that the main thread may run on.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// The CPUs of the process's cgroup, or without a cpuset all that are online.
    pub cpuset: Vec<RangeInclusive<u32>>,
    pub queueing: Option<Queueing>,
    pub swapped_bytes: u64,
    /// Of the threads that sleep outside MPI.
    pub system_calls: Vec<SystemCall>,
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
    /// What the call's descriptor refers to, such as a path or `pipe:[4242]`.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OsThread {
    pub tid: u32,
    pub state: ThreadState,
    pub cpu_seconds: f64,
    /// Page faults that had to wait for a disk.
    pub major_faults: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadState {
    /// On a CPU, or waiting for one.
    Running,
    Sleeping,
    DiskWait,
}
