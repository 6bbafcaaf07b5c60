//! What `/proc` says about threads.

use mpitask_protocol::vitals::OsThread;
use procfs::process::{Io, Schedstat, Stat};

use crate::files;
use crate::process::{self, Status};

/// The threads of `pid` that `is_wanted` takes.
pub fn of(pid: u32, is_wanted: impl Fn(u32) -> bool) -> Vec<OsThread> {
    let thread = |tid| {
        let Status { state, ticks: [user, system], major_faults, .. } = status(pid, tid)?;
        Some(OsThread { tid, state, cpu_seconds: process::seconds(user + system), major_faults, ..OsThread::default() })
    };
    files::numbers(format!("/proc/{pid}/task")).filter(|tid| is_wanted(*tid)).filter_map(thread).collect()
}

pub fn status(pid: u32, tid: u32) -> Option<Status> {
    files::parse_short::<Stat>(format!("/proc/{pid}/task/{tid}/stat")).map(Status::from)
}

/// The thread's reads and writes so far.
pub fn io(pid: u32, tid: u32) -> Option<Io> {
    files::parse_short(format!("/proc/{pid}/task/{tid}/io"))
}

/// For how many nanoseconds the thread has run, and has waited for a CPU. Not every kernel tells.
pub fn scheduling(pid: u32, tid: u32) -> Option<Schedstat> {
    files::parse_short(format!("/proc/{pid}/task/{tid}/schedstat"))
}

/// How often the thread has blocked, and how often it has lost its CPU while it could have run.
pub fn context_switches(pid: u32, tid: u32) -> Option<[u64; 2]> {
    let details: procfs::process::Status = files::parse(format!("/proc/{pid}/task/{tid}/status"))?;
    Some([details.voluntary_ctxt_switches?, details.nonvoluntary_ctxt_switches?])
}
