//! Whether every rank of a job is stuck or finished.
//!
//! The answer goes by what each process shows by itself, and not by message counts or communicators. So a diagnosis that is
//! wrong cannot end a job in which any rank still does something.

use std::collections::BTreeMap;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Activity, Liveness, Process};
use mpitask_protocol::vitals::ThreadState;

use crate::job::Job;
use crate::process::Located;
use crate::why::{GRACE, PATIENCE};

/// Why a rank is neither stuck nor finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SignOfLife {
    OutsideMpi,
    CompletesCalls,
    WorkingThread,
    /// At the rank's thread level, that thread may call MPI.
    SleepingThread,
    Polling,
    FileAccess,
    /// The rank's call has lately moved data or reduced it.
    WorkingCall,
    /// The handler may call MPI when a timer expires.
    AlarmHandler,
    /// The rank may be writing its results.
    PastFinalize,
    Stopped,
    Unknown,
    /// The rank is in a call that is not known to be held up.
    CallMayReturn,
}

/// The ranks that show the clearest sign of life in a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActiveRanks {
    pub sign: SignOfLife,
    pub ranks: Vec<u32>,
    /// Set if the ranks are of another world, which shares the job's launcher.
    pub world: Option<JobId>,
}

/// `None` if all ranks are stuck or finished. `job` must have been compared with a second look. `may_return` is asked
/// only about ranks that are blocked, so it can only spare a job.
pub fn of(job: &Job, may_return: impl Fn(&Located) -> bool) -> Option<ActiveRanks> {
    let mut signs: BTreeMap<SignOfLife, Vec<u32>> = BTreeMap::new();
    for at in &job.processes {
        let is_finished = at.process.liveness == Liveness::Exited || at.process.identity.finishing;
        if let Some(sign) =
            sign_of(at.process).or((!is_finished && may_return(at)).then_some(SignOfLife::CallMayReturn))
        {
            signs.entry(sign).or_default().push(at.rank().0);
        }
    }
    let missing: Vec<u32> = job.each_missing_rank().map(|rank| rank.0).collect();
    if !missing.is_empty() || job.size().is_none() {
        signs.entry(SignOfLife::Unknown).or_default().extend(missing);
    }
    signs.pop_first().map(|(sign, ranks)| ActiveRanks { sign, ranks, world: None })
}

fn sign_of(Process { liveness, identity, vitals, books, motion, .. }: &Process) -> Option<SignOfLife> {
    match liveness {
        Liveness::Exited => return None,
        Liveness::Stopped => return Some(SignOfLife::Stopped),
        Liveness::Alive => {}
    }
    let is_recorded = identity.abi.is_some() && !books.threads.is_empty() && !vitals.threads.is_empty();
    let Some(motion) = motion.as_ref().filter(|_| is_recorded) else { return Some(SignOfLife::Unknown) };
    let in_mpi = || books.threads.iter().filter(|thread| thread.is_in_mpi());
    let calls = || books.current_calls().map(|call| call.function);
    let is_in_callback =
        in_mpi().any(|it| it.raising) || !identity.finishing && calls().any(|it| it.spec().kind == Kind::Finalize);
    let is_at_a_file = calls().any(|it| it.spec().kind == Kind::Plain && it.spec().has(Role::File))
        || vitals.threads.iter().any(|thread| thread.state == ThreadState::DiskWait);
    let may_wake = |tid| in_mpi().all(|it| it.tid != tid) && !motion.parked.contains(&tid);
    let has_idle_thread = vitals.threads.iter().any(|thread| may_wake(thread.tid));
    let signs = [
        (identity.finalized, SignOfLife::PastFinalize),
        (motion.moved, SignOfLife::CompletesCalls),
        (in_mpi().next().is_none() || is_in_callback, SignOfLife::OutsideMpi),
        (in_mpi().any(|thread| matches!(*thread.activity, Activity::Polling { .. })), SignOfLife::Polling),
        (books.threads.iter().any(|thread| thread.seconds < PATIENCE), SignOfLife::CompletesCalls),
        (!motion.computing.is_empty(), SignOfLife::WorkingThread),
        (is_at_a_file, SignOfLife::FileAccess),
        (
            vitals.is_in_callback || vitals.seconds_since_work.is_some_and(|seconds| seconds < GRACE),
            SignOfLife::WorkingCall,
        ),
        (vitals.handles_alarm && !identity.finishing, SignOfLife::AlarmHandler),
        (identity.concurrent && !identity.finishing && has_idle_thread, SignOfLife::SleepingThread),
    ];
    signs.into_iter().find_map(|(is_shown, sign)| is_shown.then_some(sign))
}

/// For how many seconds, at least, no rank of `job` has completed a call.
pub fn quiet_seconds(job: &Job) -> f64 {
    let live = || job.processes.iter().map(|at| at.process).filter(|process| process.liveness != Liveness::Exited);
    if live().any(|process| process.motion.as_ref().is_none_or(|motion| motion.moved)) {
        return 0.0;
    }
    let in_calls = live().flat_map(|process| &process.books.threads).map(|thread| thread.seconds);
    let since_end = job.processes.iter().flat_map(|at| &at.process.vitals.leftovers).map(|leftover| leftover.seconds);
    in_calls.chain(since_end).reduce(f64::min).unwrap_or(0.0)
}
