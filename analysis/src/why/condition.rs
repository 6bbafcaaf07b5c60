//! What each rank is up to, as a whole.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::snapshot::{Activity, Call, Liveness, Loss, Process};

use crate::job::Job;
use crate::process::Located;
use crate::stacks::{Worker, idle_worker};

/// A rank that has made fewer calls than this has not shown what kind it keeps making.
const LEAST_HISTORY: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Condition {
    /// The rank's calls complete.
    Moving,
    /// The rank does not wait in MPI, and may yet make a call.
    Outside,
    Blocked,
    Polling,
    Stopped,
    /// In or past `MPI_Finalize`: the rank will not communicate again.
    Finished,
    /// The rank ended without `MPI_Finalize`.
    Crashed,
    /// Too little is recorded to tell.
    Unknown,
}

/// Why a rank that seems stuck may not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    SleepingThread,
    /// The rank's thread level forbids the thread to call MPI, but the thread is at work.
    ComputingThread,
    /// Libraries run MPI calls in a signal handler, though the standard does not allow them.
    Timer,
    FailedCollective,
    Stopped,
}

/// Data that is taken to be on its way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub bytes: u64,
    /// For how long the data would have been at rest by now. Negative if the data may still be moving.
    pub rest: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct RankState {
    pub condition: Condition,
    pub doubt: Option<Doubt>,
    /// For how long the rank has been in its condition, at least.
    pub seconds: f64,
    /// For how long the library has not been seen at work in the rank.
    pub idle: f64,
    pub load: Option<Load>,
}

impl Condition {
    /// Whether a rank can go on without any other rank's help.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Moving | Self::Outside | Self::Unknown)
    }
}

/// Without a second look, only a process that has ended is known not to have.
pub fn may_have_moved(process: &Process) -> bool {
    process.motion.as_ref().map_or(process.liveness != Liveness::Exited, |motion| motion.moved)
}

/// Whether a thread of `process` is inside a call of this kind.
pub fn is_inside(process: &Process, kind: Kind) -> bool {
    let is_in_it =
        |activity: &Activity| matches!(activity, Activity::Inside(call) if call.function.spec().kind == kind);
    process.books.threads.iter().any(|thread| is_in_it(&thread.activity))
}

/// Whether the latest calls of `at` all leave other ranks' sends, receives and collectives waiting.
pub fn makes_only_local_calls(job: &Job, at: Located) -> bool {
    let is_local = |call: &Call| {
        let spec = call.function.spec();
        !spec.is_collective()
            && matches!(spec.kind, Kind::Plain | Kind::Rma | Kind::Epoch(_) | Kind::NewType(_) | Kind::Free)
    };
    let busy = job.histories(at).iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
    busy.is_some_and(|thread| {
        thread.history.len() >= LEAST_HISTORY && thread.history.iter().all(|past| is_local(&past.call))
    })
}

impl RankState {
    /// A process that was killed along with its job, and has not crashed itself, is judged as it was last.
    pub fn of(process: &Process, has_crashed: bool) -> Self {
        let Process { liveness, identity, vitals, books, motion, .. } = process;
        let (computing, parked) = motion.as_ref().map_or((&[][..], &[][..]), |it| (&it.computing[..], &it.parked[..]));
        let computes = computing.iter().any(|tid| idle_worker(process, *tid).is_none());
        let in_mpi = || books.threads.iter().filter(|thread| thread.is_in_mpi());
        let polls = in_mpi().any(|thread| matches!(*thread.activity, Activity::Polling { .. }));
        // Such a thread cannot call MPI until another one lets it.
        let is_held = |tid| parked.contains(&tid) || idle_worker(process, tid) == Some(Worker::Idle);
        // A thread of the program's may leave the polling to a helper, as with mpi4py.futures.
        let has_caller_outside = || books.threads.iter().any(|it| !it.is_in_mpi() && !is_held(it.tid));
        let is_in_callbacks = !identity.finishing && is_inside(process, Kind::Finalize);
        let may_hide_calls = [Loss::Threads, Loss::Damage, Loss::Unread].iter().any(|it| books.losses.contains_key(it));

        let condition = match liveness {
            _ if has_crashed => Condition::Crashed,
            _ if identity.abi.is_none() || may_hide_calls => Condition::Unknown,
            _ if may_have_moved(process) => Condition::Moving,
            Liveness::Stopped if !identity.finalized => Condition::Stopped,
            _ if identity.finishing && (!identity.may_resume || *liveness == Liveness::Exited) => Condition::Finished,
            _ if in_mpi().next().is_none() || is_in_callbacks => Condition::Outside,
            _ if books.threads.iter().any(|thread| thread.raising) || vitals.is_in_callback => Condition::Outside,
            _ if computes && (identity.concurrent || polls) => Condition::Outside,
            _ if polls && identity.concurrent && has_caller_outside() => Condition::Outside,
            _ if polls => Condition::Polling,
            _ => Condition::Blocked,
        };
        let has_idle_thread = || {
            let is_idle = |tid| in_mpi().all(|thread| thread.tid != tid) && !is_held(tid);
            let is_unlisted = vitals.threads.is_empty() && *liveness != Liveness::Exited;
            is_unlisted || vitals.threads.iter().any(|thread| is_idle(thread.tid))
        };
        let doubt = match condition {
            Condition::Stopped => Some(Doubt::Stopped),
            _ if books.losses.contains_key(&Loss::Collectives) => Some(Doubt::FailedCollective),
            Condition::Blocked if computes => Some(Doubt::ComputingThread),
            Condition::Blocked if identity.concurrent && has_idle_thread() => Some(Doubt::SleepingThread),
            Condition::Blocked if vitals.handles_alarm => Some(Doubt::Timer),
            _ => None,
        };
        let seconds = match condition {
            Condition::Moving => 0.0,
            Condition::Stopped => vitals.stopped_seconds,
            _ => books.threads.iter().map(|thread| thread.seconds).reduce(f64::min).unwrap_or(0.0),
        };
        let idle = vitals.seconds_since_work.map_or(seconds, |since| since.min(seconds));
        Self { condition, doubt, seconds, idle, load: None }
    }

    /// For how long the library has had nothing new from the rank. Negative if the library may still have work to do.
    pub fn quiet(&self) -> f32 {
        if self.condition == Condition::Stopped { -1.0 } else { self.at_rest() as f32 }
    }

    /// For how long the rank has neither moved nor had data to move.
    pub fn at_rest(&self) -> f64 {
        self.load.map_or(self.idle, |load| load.rest.min(self.idle))
    }
}
