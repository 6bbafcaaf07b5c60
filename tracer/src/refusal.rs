//! Why a process cannot be traced.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use mpitask_host::process;
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::stack::Refusal;

pub fn explain(pid: u32, tid: u32, error: &io::Error) -> Refusal {
    if process::status(tid).is_none_or(|status| status.liveness == Liveness::Exited) || !process::has_memory(tid) {
        return Refusal::Ended;
    }
    match error.kind() {
        io::ErrorKind::PermissionDenied => {}
        io::ErrorKind::TimedOut => return Refusal::OutOfTime,
        _ => return Refusal::Failed(error.to_string()),
    }
    let user = nix::unistd::geteuid();
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|it| it.trim().parse().ok());
    if let Some(tracer) = process::traced_by(tid) {
        Refusal::Traced(format!("{} (pid {tracer})", process::name(tracer).unwrap_or_default()))
    } else if fs::metadata(format!("/proc/{pid}/mem")).is_ok_and(|memory| memory.uid() != user.as_raw()) {
        Refusal::NotDumpable
    } else {
        scope.filter(|scope| *scope > 0).map_or(Refusal::Forbidden, Refusal::Yama)
    }
}
