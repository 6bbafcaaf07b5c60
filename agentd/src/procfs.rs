//! What `/proc` says about ranks.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::vitals::{ExitStatus, OsThread, ThreadState};
use mpitask_protocol::wire::DaemonKey;
use mpitask_shm::Mapping;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::directory::{Entry, StateDirectory};

/// `USER_HZ`, on every architecture that mpitask runs on.
const TICKS_PER_SECOND: f64 = 100.0;
const PF_EXITING: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub liveness: Liveness,
    /// Tells the process from a later one with the same pid.
    pub start_time: u64,
    /// Known from when it begins to exit until its parent collects it, unless it is 0.
    pub exit: Option<ExitStatus>,
    pub parent: u32,
    pub state: ThreadState,
    /// Of CPU time, in user mode and in the kernel.
    pub ticks: [u64; 2],
    pub handles_alarm: bool,
    pub faults: u64,
    major_faults: u64,
}

pub fn status(pid: u32) -> Option<Status> {
    read_status(format!("/proc/{pid}/stat"))
}

pub fn thread_status(pid: u32, tid: u32) -> Option<Status> {
    read_status(format!("/proc/{pid}/task/{tid}/stat"))
}

impl Status {
    /// Seconds since 1970.
    pub fn started(&self) -> Option<f64> {
        let uptime: f64 = read_short("/proc/uptime".to_owned())?.split(' ').next()?.parse().ok()?;
        Some(UNIX_EPOCH.elapsed().ok()?.as_secs_f64() - uptime + self.start_time as f64 / TICKS_PER_SECOND)
    }
}

fn read_status(path: String) -> Option<Status> {
    parse_status(&read_short(path)?)
}

/// With half the system calls of `fs::read`.
pub(crate) fn read_short(path: String) -> Option<String> {
    let mut buffer = [0; 1280];
    let length = File::open(path).ok()?.read(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

/// Grows as a thread reads and writes: by what its system calls have returned, and by what a long one has sent to storage.
pub fn bytes_moved(pid: u32, tid: u32) -> u64 {
    let io = read_short(format!("/proc/{pid}/task/{tid}/io")).unwrap_or_default();
    let pairs = io.lines().filter_map(|line| line.split_once(": "));
    let counts = pairs.filter(|(name, _)| ["rchar", "wchar", "read_bytes", "write_bytes"].contains(name));
    counts.filter_map(|(_, count)| count.parse().ok()).fold(0, u64::saturating_add)
}

/// A number in the file `status` of a process or thread, such as `TracerPid`.
pub fn status_number(pid: u32, name: &str) -> Option<u64> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let value = |line: &str| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok();
    String::from_utf8_lossy(&status).lines().find_map(value)
}

/// The one that a process was started with.
pub struct Environment(Vec<u8>);

impl Environment {
    pub fn of(pid: u32) -> Option<Self> {
        fs::read(format!("/proc/{pid}/environ")).ok().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<OsString> {
        let value =
            self.0.split(|byte| *byte == 0).find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(|value| OsStr::from_bytes(value).to_owned())
    }
}

/// Those of the processes of this user.
pub fn own_pids() -> impl Iterator<Item = u32> {
    let user = nix::unistd::geteuid().as_raw();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        (process.metadata().ok()?.uid() == user).then_some(pid)
    })
}

fn parse_status(stat: &str) -> Option<Status> {
    // The name before the fields may itself hold spaces and parentheses.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split_ascii_whitespace().collect();
    // As proc(5) numbers them.
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let (liveness, state) = match *fields.first()? {
        "T" | "t" => (Liveness::Stopped, ThreadState::Sleeping),
        // A main thread that has called `pthread_exit` is a zombie while the others run.
        "Z" | "X" if field(20)? <= 1 => (Liveness::Exited, ThreadState::Sleeping),
        "R" => (Liveness::Alive, ThreadState::Running),
        "D" => (Liveness::Alive, ThreadState::DiskWait),
        _ => (Liveness::Alive, ThreadState::Sleeping),
    };
    let exit = field(52).filter(|code| *code != 0 && field(9).is_some_and(|flags| flags & PF_EXITING != 0));
    Some(Status {
        liveness,
        start_time: field(22)?,
        exit: exit.map(|code| ExitStatus::of_wait(code as u16)),
        parent: field(4)? as u32,
        state,
        ticks: [field(14)?, field(15)?],
        handles_alarm: field(34).is_some_and(|caught| caught & 1 << (Signal::SIGALRM as u32 - 1) != 0),
        faults: field(10)?.saturating_add(field(12)?),
        major_faults: field(12)?,
    })
}

/// The threads of `pid` that `is_wanted` takes.
pub fn threads(pid: u32, is_wanted: impl Fn(u32) -> bool) -> Vec<OsThread> {
    let thread = |entry: fs::DirEntry| {
        let tid = entry.file_name().to_str()?.parse().ok().filter(|tid| is_wanted(*tid))?;
        let Status { state, ticks: [user, system], major_faults, .. } = thread_status(pid, tid)?;
        let cpu_seconds = (user + system) as f64 / TICKS_PER_SECOND;
        Some(OsThread { tid, state, cpu_seconds, major_faults })
    };
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().filter_map(thread).collect()
}

/// The live processes below `ancestor`, parents first.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    descendants_of_all(&[ancestor])
}

/// The live processes below any of `ancestors`.
pub fn descendants_of_all(ancestors: &[u32]) -> Vec<u32> {
    let pids =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    let mut others: Vec<(u32, Status)> = pids.filter_map(|pid| Some((pid, status(pid)?))).collect();
    others.retain(|(_, status)| status.liveness != Liveness::Exited);
    let (mut found, mut next) = (ancestors.to_vec(), 0);
    while let Some(parent) = found.get(next).copied() {
        found.extend(others.extract_if(.., |(_, status)| status.parent == parent).map(|(pid, _)| pid));
        next += 1;
    }
    found.split_off(ancestors.len())
}

/// The CPUs that `pid` may run on.
pub fn cpus(pid: u32) -> Vec<RangeInclusive<u32>> {
    let Ok(allowed) = sched_getaffinity(Pid::from_raw(pid as i32)) else { return Vec::new() };
    let cpus: Vec<u32> = (0..CpuSet::count() as u32).filter(|cpu| allowed.is_set(*cpu as usize) == Ok(true)).collect();
    cpus.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// The regions of this user's live ranks that belong to one of the daemons `keys`, with their pids.
pub fn regions(keys: &[DaemonKey]) -> impl Iterator<Item = (DaemonKey, u32, File)> {
    all_regions().filter(|(key, ..)| keys.contains(key))
}

fn all_regions() -> impl Iterator<Item = (DaemonKey, u32, File)> {
    own_pids().filter_map(|pid| {
        fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().find_map(|descriptor| {
            let target = fs::read_link(descriptor.path()).ok()?;
            let name = target.to_str()?.strip_prefix("/memfd:")?.trim_end_matches(" (deleted)");
            let key = DaemonKey::from_name(name.split_once('.')?.0).filter(|key| key.region_name(pid) == name)?;
            Some((key, pid, File::open(descriptor.path()).ok()?))
        })
    })
}

/// The entries that this host's ranks under `directory` should have, whether or not they are there.
pub fn entries(directory: &StateDirectory) -> HashSet<Entry> {
    let (user, path) = (nix::unistd::geteuid().as_raw(), directory.path().as_os_str().as_encoded_bytes());
    let entry = |(key, _, file): (DaemonKey, u32, File)| {
        let mapping = Mapping::open(&file).ok().filter(|mapping| mapping.region().is_readable())?;
        let job = mapping.region().identity()?.job.filter(|job| DaemonKey::new(user, path, *job) == key)?;
        Entry::here(job, key).ok()
    };
    all_regions().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_a_state() {
        let stat = "7 (a) R (b) T 1 7 7 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 4242 2 3";
        let status = parse_status(stat).unwrap();
        assert_eq!((status.liveness, status.start_time), (Liveness::Stopped, 4242));
    }

    #[test]
    fn this_process_is_alive() {
        assert_eq!(status(std::process::id()).unwrap().liveness, Liveness::Alive);
    }
}
