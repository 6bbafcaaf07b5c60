//! What the operating system knows of a process, and what two looks at it show.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::stack::Trace;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// How long it has been stopped, at least.
    pub stopped_seconds: f64,
    /// Set once it has ended.
    pub ending: Option<Ending>,
    /// The program's threads, without those that the library started in `MPI_Init`.
    pub threads: Vec<OsThread>,
    /// It has a handler for `SIGALRM`.
    pub handles_alarm: bool,
    /// Since a thread that stayed in one call was last seen to move data or compute.
    pub seconds_since_work: Option<f64>,
    /// The library runs a callback of the program's.
    pub is_in_callback: bool,
    /// The CPUs that its main thread may run on.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// The CPUs of its cgroup, or without a cpuset all that are online.
    pub cpuset: Vec<RangeInclusive<u32>>,
    pub queueing: Option<Queueing>,
    pub swapped_bytes: u64,
    /// Of the threads that sleep outside MPI.
    pub system_calls: Vec<SystemCall>,
    pub trace: Option<Trace>,
    /// Set by the client, from a second look.
    pub motion: Option<Motion>,
}

/// How long its main thread has lately been ready to run, and has had no CPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queueing {
    pub seconds: f32,
    /// Out of so many.
    pub span: f32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemCall {
    pub tid: u32,
    pub name: String,
    /// What its descriptor refers to, such as a path or `pipe:[4242]`.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// Seconds since 1970 when the daemon noticed.
    pub at: f64,
    /// `None` if the launcher collected it first, on a kernel that then forgets it.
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
    #[serde(default)]
    pub major_faults: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadState {
    /// On a CPU, or waiting for one.
    Running,
    Sleeping,
    DiskWait,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motion {
    /// It entered or left a call between the looks, so its books may not fit together.
    pub moved: bool,
    /// The threads that worked outside MPI meanwhile, even if they polled.
    pub computing: Vec<u32>,
    /// Those of all its threads, meanwhile.
    #[serde(default)]
    pub major_faults: u64,
    /// It had moved by the time that its stacks were taken, so they are not those of its calls.
    #[serde(default)]
    pub is_trace_later: bool,
}
