//! What `/proc` says about processes. Each function gives `None` for a process that has gone, or may not be looked at.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::vitals::{ExitStatus, ThreadState};
use nix::sys::signal::Signal;
use procfs::Uptime;
use procfs::process::{Io, LimitValue, Limits, Stat, StatFlags};

use crate::files;

/// The file `stat` of a process or a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub liveness: Liveness,
    /// Tells the process from a later one with the same pid.
    pub start_time: u64,
    /// Known from when the process begins to exit until its parent collects it, unless the status is 0.
    pub exit: Option<ExitStatus>,
    pub parent: u32,
    pub state: ThreadState,
    /// CPU time in user mode and in the kernel.
    pub ticks: [u64; 2],
    pub handles_alarm: bool,
    pub faults: u64,
    pub major_faults: u64,
    pub resident_bytes: u64,
}

impl From<Stat> for Status {
    fn from(stat: Stat) -> Self {
        let (liveness, state) = match stat.state {
            'T' | 't' => (Liveness::Stopped, ThreadState::Sleeping),
            // A main thread that has called `pthread_exit` is a zombie while the others run.
            'Z' | 'X' if stat.num_threads <= 1 => (Liveness::Exited, ThreadState::Sleeping),
            'R' => (Liveness::Alive, ThreadState::Running),
            'D' => (Liveness::Alive, ThreadState::DiskWait),
            _ => (Liveness::Alive, ThreadState::Sleeping),
        };
        let exit = stat.exit_code.filter(|code| *code != 0 && stat.flags & StatFlags::PF_EXITING.bits() != 0);
        Self {
            liveness,
            start_time: stat.starttime,
            exit: exit.map(|code| ExitStatus::of_wait(code as u16)),
            parent: stat.ppid as u32,
            state,
            ticks: [stat.utime, stat.stime],
            handles_alarm: stat.sigcatch & 1 << (Signal::SIGALRM as u32 - 1) != 0,
            faults: stat.minflt.saturating_add(stat.majflt),
            major_faults: stat.majflt,
            resident_bytes: stat.rss.saturating_mul(procfs::page_size()),
        }
    }
}

impl Status {
    /// In user mode, and in the kernel.
    pub fn cpu_seconds(&self) -> [f64; 2] {
        self.ticks.map(seconds)
    }

    /// When the process started, in seconds since 1970.
    pub fn started(&self) -> Option<f64> {
        let Uptime { uptime, .. } = files::parse_short("/proc/uptime")?;
        Some(UNIX_EPOCH.elapsed().ok()?.as_secs_f64() - uptime + seconds(self.start_time))
    }
}

pub(crate) fn seconds(ticks: u64) -> f64 {
    ticks as f64 / procfs::ticks_per_second() as f64
}

pub fn status(pid: u32) -> Option<Status> {
    files::parse_short::<Stat>(format!("/proc/{pid}/stat")).map(Status::from)
}

/// The reads and writes of all threads so far.
pub fn io(pid: u32) -> Option<Io> {
    files::parse_short(format!("/proc/{pid}/io"))
}

/// The file `status`, which is slower to read than [`status`].
fn details(pid: u32) -> Option<procfs::process::Status> {
    files::parse(format!("/proc/{pid}/status"))
}

pub fn swapped_bytes(pid: u32) -> Option<u64> {
    Some(details(pid)?.vmswap? << 10)
}

/// False for a zombie, and for a main thread that has ended and left the others running.
pub fn has_memory(pid: u32) -> bool {
    details(pid).is_some_and(|details| details.vmsize.is_some())
}

/// The pid of the debugger or profiler that is attached, if one is.
pub fn traced_by(pid: u32) -> Option<u32> {
    Some(details(pid)?.tracerpid as u32).filter(|tracer| *tracer != 0)
}

/// The short name that `ps` shows.
pub fn name(pid: u32) -> Option<String> {
    files::parse_short::<Stat>(format!("/proc/{pid}/stat")).map(|stat| stat.comm)
}

pub fn executable(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub fn working_directory(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// Up to `most` bytes from `address` on. The process is not disturbed, but the caller needs the right to trace it.
pub fn memory(pid: u32, address: u64, most: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; most];
    let length = fs::File::open(format!("/proc/{pid}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    bytes.truncate(length);
    Some(bytes)
}

/// The inode of the pipe that a descriptor refers to.
pub fn pipe(pid: u32, descriptor: u32) -> Option<u64> {
    let target = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    target.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()
}

pub fn descriptors(pid: u32) -> impl Iterator<Item = u32> {
    files::numbers(format!("/proc/{pid}/fd"))
}

/// `procfs` refuses a command line that is not UTF-8, and drops empty words.
pub fn command_line(pid: u32) -> Option<Vec<OsString>> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let words = bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|byte| *byte == 0);
    Some(words.map(|word| OsStr::from_bytes(word).to_owned()).collect())
}

/// The soft limit in bytes, if there is one.
pub fn file_size_limit(pid: u32) -> Option<u64> {
    match files::parse::<Limits>(format!("/proc/{pid}/limits"))?.max_file_size.soft_limit {
        LimitValue::Value(bytes) => Some(bytes),
        LimitValue::Unlimited => None,
    }
}

/// The environment that a process was started with.
pub struct Environment(Vec<u8>);

impl Environment {
    pub fn of(pid: u32) -> Option<Self> {
        fs::read(format!("/proc/{pid}/environ")).ok().map(Self)
    }

    /// If a name is there twice, the first counts, as for the process's own `getenv`. `procfs` would give the last.
    pub fn get(&self, name: &str) -> Option<OsString> {
        let value =
            self.0.split(|byte| *byte == 0).find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(|value| OsStr::from_bytes(value).to_owned())
    }
}

/// The pids of this user's processes.
pub fn own_pids() -> impl Iterator<Item = u32> {
    let user = nix::unistd::geteuid().as_raw();
    files::numbers("/proc").filter(move |pid| fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == user))
}

/// The live processes below any of `ancestors`, parents first.
pub fn descendants(ancestors: &[u32]) -> Vec<u32> {
    let mut others: Vec<(u32, Status)> = files::numbers("/proc").filter_map(|pid| Some((pid, status(pid)?))).collect();
    others.retain(|(_, status)| status.liveness != Liveness::Exited);
    let (mut found, mut next) = (ancestors.to_vec(), 0);
    while let Some(parent) = found.get(next).copied() {
        found.extend(others.extract_if(.., |(_, status)| status.parent == parent).map(|(pid, _)| pid));
        next += 1;
    }
    found.split_off(ancestors.len())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::symlink;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::threads;

    #[test]
    fn this_process_is_alive() {
        assert_eq!(status(std::process::id()).unwrap().liveness, Liveness::Alive);
    }

    #[test]
    fn a_name_need_not_be_text_and_cannot_pose_as_a_state() {
        let scratch = tempfile::tempdir().unwrap();
        let program = scratch.path().join(OsStr::from_bytes(b"a) T (\n\xff:) Z 1"));
        symlink("/bin/sh", &program).unwrap();
        let words = ["-c", "ulimit -f 8; echo; read line", ""];
        let mut command = Command::new(&program);
        command.args(words).env("VALUE", &program).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        BufReader::new(shell.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();

        let pid = shell.id();
        let seen = status(pid).unwrap();
        assert_eq!((seen.liveness, seen.parent), (Liveness::Alive, std::process::id()));
        assert!((seen.started().unwrap() - UNIX_EPOCH.elapsed().unwrap().as_secs_f64()).abs() < 60.0);
        assert_eq!(name(pid).unwrap(), "a) T (\n\u{fffd}:) Z 1");
        assert!(has_memory(pid) && swapped_bytes(pid).is_some());
        assert!(matches!(file_size_limit(pid), Some(4096 | 8192)));
        assert_eq!(command_line(pid).unwrap(), [&[program.clone().into()], &words.map(OsString::from)[..]].concat());
        assert_eq!(Environment::of(pid).unwrap().get("VALUE"), Some(program.into()));
        assert!(threads::io(pid, pid).unwrap().wchar > 0 && threads::context_switches(pid, pid).is_some());
        assert!(own_pids().any(|own| own == pid) && descendants(&[std::process::id()]).contains(&pid));

        shell.wait().unwrap();
        assert_eq!(status(pid), None);
    }
}
