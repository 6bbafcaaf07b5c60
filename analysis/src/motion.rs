//! Compares two looks at a job.
//!
//! Ranks are read at different moments. But if every second look begins after all the first have ended,
//! the ranks that did not move were all in those calls at one moment, with the books that were read.

use mpitask_protocol::shared::Shared;
use mpitask_protocol::snapshot::{Activity, Liveness, Motion, NodeSnapshot, Process, Thread};
use mpitask_protocol::vitals::{OsThread, ThreadState};

/// A thread that uses this share of a CPU is working.
const BUSY: f64 = 0.3;
/// A loop that only polls spends at least this share of its time inside MPI, or else very little per poll.
const LEAST_INSIDE: f32 = 0.125;
const LONGEST_IDLE_TURN: f64 = 3e-6;
/// The resolution of CPU times.
const TICK: f64 = 0.01;

/// Notes in each process of `first` what it did until `second`.
pub fn compare(first: &mut NodeSnapshot, second: &NodeSnapshot) {
    let gap = second.taken - first.taken;
    // Most ranks have done the same as the one before.
    let mut latest: Option<Shared<Motion>> = None;
    for process in &mut first.processes {
        let found = second.processes.binary_search_by_key(&process.index, |later| later.index);
        let later = found.ok().map(|at| &second.processes[at]).filter(|later| later.pid == process.pid);
        let faults = |it: &Process| it.vitals.threads.iter().fold(0, |sum: u64, it| sum.wrapping_add(it.major_faults));
        let motion = later.map(|later| Motion {
            moved: has_moved(process, later),
            computing: computing(process, later, gap),
            parked: parked(process, later),
            major_faults: faults(later).saturating_sub(faults(process)),
            is_trace_later: false,
        });
        if motion.as_ref() != latest.as_deref() {
            latest = motion.map(Shared::from);
        }
        process.motion.clone_from(&latest);
    }
}

/// Calls per second, failed polls included, between two looks at one process that were `gap` seconds apart.
pub fn call_rate(before: &Process, now: &Process, gap: f64) -> Option<f64> {
    let calls = |thread: &Thread| {
        let earlier = before.books.threads.iter().find(|earlier| earlier.slot == thread.slot);
        let (serial, failed) = earlier.map_or((0, 0), |earlier| (earlier.serial, failures(&earlier.activity)));
        let polls = failures(&thread.activity).saturating_sub(if serial == thread.serial { failed } else { 0 });
        thread.serial.saturating_sub(serial) as f64 + polls as f64
    };
    (before.pid == now.pid && gap > 0.0).then(|| now.books.threads.iter().map(calls).sum::<f64>() / gap)
}

fn failures(activity: &Activity) -> u64 {
    match activity {
        Activity::Polling { polls, .. } => polls.iter().fold(0, |sum, poll| sum.wrapping_add(poll.failures)),
        _ => 0,
    }
}

/// Whether a process has entered or left a call, stopped or ended between two looks.
pub fn has_moved(before: &Process, now: &Process) -> bool {
    let position = |thread: &Thread| (thread.tid, thread.serial, std::mem::discriminant(&*thread.activity));
    before.liveness != now.liveness
        || !before.books.threads.iter().map(position).eq(now.books.threads.iter().map(position))
}

fn parked(before: &Process, now: &Process) -> Vec<u32> {
    let has_not_run = |thread: &&OsThread| {
        let is_same = |earlier: &OsThread| (earlier.tid, earlier.parked_after) == (thread.tid, thread.parked_after);
        thread.parked_after.is_some() && before.vitals.threads.iter().any(is_same)
    };
    now.vitals.threads.iter().filter(has_not_run).map(|thread| thread.tid).collect()
}

fn computing(before: &Process, now: &Process, gap: f64) -> Vec<u32> {
    fn activity(process: &Process, tid: u32) -> &Activity {
        let thread = process.books.threads.iter().find(|thread| thread.tid == tid);
        thread.map_or(&Activity::Outside, |thread| &thread.activity)
    }
    let is_computing = |thread: &&OsThread| {
        // A thread that has just begun is at work.
        let Some(earlier) = before.vitals.threads.iter().find(|earlier| earlier.tid == thread.tid) else { return true };
        let cpu = thread.cpu_seconds - earlier.cpu_seconds;
        // On a crowded CPU a thread may get no time at all, and still want it.
        let is_awake =
            !thread.naps && [earlier.state, thread.state].iter().all(|state| *state != ThreadState::Sleeping);
        let is_busy = is_awake || cpu > TICK * 1.5 && cpu >= BUSY * gap;
        match activity(now, thread.tid) {
            Activity::Outside => is_busy,
            Activity::Inside(_) => false,
            polling @ Activity::Polling { inside, .. } => {
                let polls = failures(polling).wrapping_sub(failures(activity(before, thread.tid)));
                is_busy && *inside < LEAST_INSIDE && cpu.max(TICK) > polls as f64 * LONGEST_IDLE_TURN
            }
        }
    };
    let threads = now.vitals.threads.iter().filter(|_| now.liveness == Liveness::Alive);
    threads.filter(is_computing).map(|thread| thread.tid).collect()
}
