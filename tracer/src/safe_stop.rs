//! Whether, and when, a thread can be stopped without its noticing.
//!
//! A stop interrupts the system call that the thread is in. Some calls go on as if nothing had happened. Others fail with
//! `EINTR`, begin their timeout anew, or return with only a part of their data moved. The kernel names the call of a thread
//! that sleeps, but not of one that runs, so a running thread is watched for a while first.

use std::thread::sleep;
use std::time::{Duration, Instant};

use mpitask_host::system_calls::{self, Blocked};
use mpitask_host::threads;
use mpitask_protocol::vitals::{SystemCall, ThreadState};

const UNAFFECTED: [&str; 13] = [
    "nanosleep",
    "clock_nanosleep",
    "futex",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    "pause",
    "rt_sigsuspend",
    "wait4",
    "waitid",
    "sched_yield",
    "restart_syscall",
];
const PATIENCE: Duration = Duration::from_millis(300);
/// The patience with a thread that has shown nothing by then, as on a crowded CPU.
const MOST_PATIENCE: Duration = Duration::from_millis(1500);
const GLANCE: Duration = Duration::from_millis(1);
/// A write of no more than this to a pipe is never cut.
const SMALL_TRANSFER: u64 = 4096;
/// CPU times count in hundredths of a second, so a step of one may be mere rounding.
const LEAST_TICKS: u64 = 2;
/// A loop around `sched_yield` is mostly in the kernel too, but not for so long without a tick outside.
const LEAST_KERNEL_TICKS: u64 = 15;
/// Giving up its CPU so often between two glances, unblocked, shows such a loop sooner.
const LEAST_YIELDS: u64 = 10;
/// On a crowded CPU such a loop seldom has a turn, but each is far shorter than a scheduler would make it.
const LONGEST_YIELDING_TURN: Duration = Duration::from_micros(50);

/// How a thread's stack can be had.
pub enum Access {
    Stop,
    /// A stop would disturb the thread, so its stack is read without one.
    ReadUnstopped(Blocked),
    /// The thread keeps running in system calls, or has not been seen to do anything else.
    Never,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    user_ticks: u64,
    system_ticks: u64,
    bytes: u64,
    transfers: u64,
    blockings: u64,
    preemptions: u64,
    /// CPU time, or 0 if the kernel does not tell.
    nanoseconds: u64,
}

impl Counters {
    fn of(pid: u32, tid: u32) -> Option<Self> {
        let [user_ticks, system_ticks] = threads::status(pid, tid)?.ticks;
        let (bytes, transfers) = threads::io(pid, tid).map_or((0, 0), |io| (io.rchar + io.wchar, io.syscr + io.syscw));
        let [blockings, preemptions] = threads::context_switches(pid, tid).unwrap_or_default();
        let nanoseconds = threads::scheduling(pid, tid).map_or(0, |times| times.sum_exec_runtime);
        Some(Self { user_ticks, system_ticks, bytes, transfers, blockings, preemptions, nanoseconds })
    }

    fn keeps_yielding_since(&self, then: &Self, glances: u64) -> bool {
        let turns = self.preemptions.saturating_sub(then.preemptions);
        let cpu = Duration::from_nanos(self.nanoseconds.saturating_sub(then.nanoseconds));
        let has_brief_turns = turns >= LEAST_YIELDS && !cpu.is_zero() && cpu < LONGEST_YIELDING_TURN * turns as u32;
        self.blockings == then.blockings && (turns >= LEAST_YIELDS * glances || has_brief_turns)
    }

    fn has_moved_much_since(&self, then: &Self) -> bool {
        self.bytes.saturating_sub(then.bytes) > SMALL_TRANSFER * self.transfers.saturating_sub(then.transfers)
    }
}

fn is_unaffected(SystemCall { name, file, .. }: &SystemCall) -> bool {
    let is_stream = |file: &String| file.starts_with("pipe:") || file.starts_with("/dev/pts/");
    UNAFFECTED.contains(&name.as_str()) || name == "read" && file.as_ref().is_some_and(is_stream)
}

/// An MPI library expects its transfers to be cut short, so a thread that `is_in_mpi` need not be watched.
pub fn choose(pid: u32, tid: u32, is_in_mpi: bool) -> Access {
    let (started, mut first) = (Instant::now(), None);
    for glances in 1.. {
        if let Some(blocked) = system_calls::blocked(pid, tid) {
            let is_held = threads::status(pid, tid).is_some_and(|status| status.state == ThreadState::DiskWait);
            return if !is_held && blocked.call.as_ref().is_none_or(is_unaffected) {
                Access::Stop
            } else {
                Access::ReadUnstopped(blocked)
            };
        }
        let Some(now) = (!is_in_mpi).then(|| Counters::of(pid, tid)).flatten() else { return Access::Stop };
        let then = *first.get_or_insert(now);
        let is_in_own_code =
            now.keeps_yielding_since(&then, glances) || now.user_ticks >= then.user_ticks + LEAST_TICKS;
        if is_in_own_code && !now.has_moved_much_since(&then) {
            return Access::Stop;
        }
        let is_in_kernel =
            now.system_ticks >= then.system_ticks + LEAST_KERNEL_TICKS && now.user_ticks == then.user_ticks;
        if started.elapsed() >= if is_in_kernel || now.has_moved_much_since(&then) { PATIENCE } else { MOST_PATIENCE } {
            break;
        }
        sleep(GLANCE);
    }
    Access::Never
}
