//! Why a process cannot be traced.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use mpitask_agentd::procfs;
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::stack::Refusal;

pub fn explain(pid: u32, tid: u32, error: &io::Error) -> Refusal {
    if procfs::status(tid).is_none_or(|status| status.liveness == Liveness::Exited) || is_zombie(tid) {
        return Refusal::Ended;
    }
    match error.kind() {
        io::ErrorKind::PermissionDenied => {}
        io::ErrorKind::TimedOut => return Refusal::OutOfTime,
        _ => return Refusal::Failed(error.to_string()),
    }
    let user = nix::unistd::geteuid();
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|it| it.trim().parse().ok());
    if let Some(tracer) = procfs::status_number(tid, "TracerPid").filter(|tracer| *tracer != 0) {
        let name = fs::read(format!("/proc/{tracer}/comm")).unwrap_or_default();
        Refusal::Traced(format!("{} (pid {tracer})", String::from_utf8_lossy(&name).trim_end()))
    } else if fs::metadata(format!("/proc/{pid}/mem")).is_ok_and(|memory| memory.uid() != user.as_raw()) {
        Refusal::NotDumpable
    } else {
        scope.filter(|scope| *scope > 0).map_or(Refusal::Forbidden, Refusal::Yama)
    }
}

/// As is a main thread that has left the others running.
fn is_zombie(tid: u32) -> bool {
    procfs::status_number(tid, "VmSize").is_none()
}
