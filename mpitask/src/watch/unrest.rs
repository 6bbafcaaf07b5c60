//! Whether every rank of a job is stuck or finished.
//!
//! This goes by what each process shows by itself, and not by message counts or communicators. So a diagnosis that is
//! wrong cannot end a job in which any rank still does something.

use std::collections::BTreeMap;
use std::fmt;

use mpitask_analysis::why::{GRACE, PATIENCE};
use mpitask_analysis::{Job, Located, ranges};
use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Activity, Liveness, Process};
use mpitask_protocol::vitals::ThreadState;

/// Why a rank is neither stuck nor finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    OutsideMpi,
    CompletesCalls,
    WorkingThread,
    /// At the rank's thread level, that thread may call MPI.
    SleepingThread,
    Polling,
    FileAccess,
    /// Its call has lately moved data or reduced it.
    WorkingCall,
    /// The handler may call MPI when a timer expires.
    AlarmHandler,
    /// It may be writing its results.
    PastFinalize,
    Stopped,
    Unknown,
    /// It is in a call that is not known to be held up.
    CallMayReturn,
}

/// The ranks that show the clearest sign of life in a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unrest {
    pub sign: Sign,
    pub ranks: Vec<u32>,
    /// Set if they are of another world, which shares the job's launcher.
    pub world: Option<JobId>,
}

/// `None` if all ranks are stuck or finished. `job` must have been compared with a second look. `may_return` is asked
/// about ranks that are blocked, so it can only spare a job.
pub fn of(job: &Job, may_return: impl Fn(&Located) -> bool) -> Option<Unrest> {
    let mut signs: BTreeMap<Sign, Vec<u32>> = BTreeMap::new();
    for at in &job.processes {
        let is_finished = at.process.liveness == Liveness::Exited || at.process.identity.finishing;
        if let Some(sign) = sign_of(at.process).or((!is_finished && may_return(at)).then_some(Sign::CallMayReturn)) {
            signs.entry(sign).or_default().push(at.rank().0);
        }
    }
    let missing: Vec<u32> = job.missing_ranks().into_iter().flatten().take(ranges::MOST_RANKS).collect();
    if !missing.is_empty() || job.size().is_none() {
        signs.entry(Sign::Unknown).or_default().extend(missing);
    }
    signs.pop_first().map(|(sign, ranks)| Unrest { sign, ranks, world: None })
}

fn sign_of(Process { liveness, identity, vitals, books, .. }: &Process) -> Option<Sign> {
    match liveness {
        Liveness::Exited => return None,
        Liveness::Stopped => return Some(Sign::Stopped),
        Liveness::Alive => {}
    }
    let is_recorded = identity.abi.is_some() && !books.threads.is_empty() && !vitals.threads.is_empty();
    let Some(motion) = vitals.motion.as_ref().filter(|_| is_recorded) else { return Some(Sign::Unknown) };
    let in_mpi = || books.threads.iter().filter(|thread| thread.is_in_mpi());
    let calls = || books.current_calls().map(|call| call.function);
    let is_in_callback =
        in_mpi().any(|it| it.raising) || !identity.finishing && calls().any(|it| it.spec().kind == Kind::Finalize);
    let is_at_a_file = calls().any(|it| it.spec().kind == Kind::Plain && it.name().starts_with("MPI_File_"))
        || vitals.threads.iter().any(|thread| thread.state == ThreadState::DiskWait);
    let has_idle_thread = vitals.threads.iter().any(|thread| in_mpi().all(|it| it.tid != thread.tid));
    let signs = [
        (identity.finalized, Sign::PastFinalize),
        (motion.moved, Sign::CompletesCalls),
        (in_mpi().next().is_none() || is_in_callback, Sign::OutsideMpi),
        (in_mpi().any(|thread| matches!(thread.activity, Activity::Polling { .. })), Sign::Polling),
        (books.threads.iter().any(|thread| thread.seconds < PATIENCE), Sign::CompletesCalls),
        (!motion.computing.is_empty(), Sign::WorkingThread),
        (is_at_a_file, Sign::FileAccess),
        (vitals.is_in_callback || vitals.seconds_since_work.is_some_and(|seconds| seconds < GRACE), Sign::WorkingCall),
        (vitals.handles_alarm && !identity.finishing, Sign::AlarmHandler),
        (identity.concurrent && !identity.finishing && has_idle_thread, Sign::SleepingThread),
    ];
    signs.into_iter().find_map(|(is_shown, sign)| is_shown.then_some(sign))
}

/// For how many seconds, at least, no rank of `job` has completed a call.
pub fn quiet_seconds(job: &Job) -> f64 {
    let live = || job.processes.iter().map(|at| at.process).filter(|process| process.liveness != Liveness::Exited);
    if live().any(|process| process.vitals.motion.as_ref().is_none_or(|motion| motion.moved)) {
        return 0.0;
    }
    live().flat_map(|process| &process.books.threads).map(|thread| thread.seconds).reduce(f64::min).unwrap_or(0.0)
}

/// Such as `ranks 2-3 are outside MPI`.
impl fmt::Display for Unrest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranks.is_empty() {
            return write!(f, "the number of its ranks is not known");
        }
        let (is, has) = if self.ranks.len() == 1 { ("is", "has") } else { ("are", "have") };
        write!(f, "{} ", ranges::briefly(self.ranks.iter().copied()))?;
        self.world.iter().try_for_each(|world| write!(f, "of job {world}, which has the same launcher, "))?;
        match self.sign {
            Sign::OutsideMpi => write!(f, "{is} outside MPI"),
            Sign::CompletesCalls => write!(f, "{is} still completing calls"),
            Sign::WorkingThread => write!(f, "{has} a thread at work"),
            Sign::SleepingThread => write!(f, "{has} a thread that could still call MPI"),
            Sign::Polling => write!(f, "{is} polling, and may have other work"),
            Sign::FileAccess => write!(f, "{is} reading or writing a file"),
            Sign::WorkingCall => write!(f, "{is} in a call that moves data"),
            Sign::AlarmHandler => write!(f, "{has} a handler for SIGALRM, which could still call MPI"),
            Sign::PastFinalize => write!(f, "{is} still running after MPI_Finalize"),
            Sign::Stopped => write!(f, "{is} stopped"),
            Sign::Unknown => write!(f, "{is} not known to be stuck"),
            Sign::CallMayReturn => write!(f, "{is} in a call that may still return"),
        }
    }
}

#[cfg(test)]
mod tests {
    use mpitask_analysis::Node;
    use mpitask_model::synthetic;
    use mpitask_protocol::calls::Function;
    use mpitask_protocol::vitals::OsThread;

    use super::*;

    /// Four ranks in a certain deadlock, after `change` to rank 2.
    fn unrest_after(change: impl FnOnce(&mut Process)) -> Option<Unrest> {
        let mut nodes = blocked();
        change(&mut nodes[0].snapshot.processes[2]);
        of(&Job::all(&nodes)[0], |_| false)
    }

    fn blocked() -> Vec<Node> {
        let mut nodes = synthetic::ring(4);
        for process in &mut nodes[0].snapshot.processes {
            process.vitals.threads = vec![thread(process.books.threads[0].tid, ThreadState::Running)];
        }
        nodes
    }

    fn thread(tid: u32, state: ThreadState) -> OsThread {
        OsThread { tid, state, cpu_seconds: 1.0, major_faults: 0 }
    }

    fn enter(process: &mut Process, function: &str) {
        let Activity::Inside(call) = &mut process.books.threads[0].activity else { panic!("it is in no call") };
        call.function = Function::all().find(|it| it.name() == function).unwrap();
    }

    #[test]
    fn blocked_ended_and_finalizing_ranks_are_at_rest() {
        assert_eq!(unrest_after(|_| {}), None);
        assert_eq!(unrest_after(|it| it.liveness = Liveness::Exited), None);
        assert_eq!(unrest_after(|it| (it.identity.finishing = true, enter(it, "MPI_Finalize")).0), None);
        // As a pool of OpenMP threads does, which may not call MPI.
        assert_eq!(unrest_after(|it| it.vitals.threads.push(thread(7, ThreadState::Sleeping))), None);
    }

    #[test]
    fn any_sign_of_life_in_one_rank_counts() {
        type Change = fn(&mut Process);
        let cases: [(Change, Sign); 18] = [
            (|it| it.books.threads[0].activity = Activity::Outside, Sign::OutsideMpi),
            (|it| it.books.threads[0].raising = true, Sign::OutsideMpi),
            (|it| enter(it, "MPI_Finalize"), Sign::OutsideMpi),
            (|it| it.vitals.motion.as_mut().unwrap().moved = true, Sign::CompletesCalls),
            (|it| it.books.threads[0].seconds = 0.1, Sign::CompletesCalls),
            (|it| it.vitals.motion.as_mut().unwrap().computing.push(7), Sign::WorkingThread),
            (
                |it| (it.identity.concurrent = true, it.vitals.threads.push(thread(7, ThreadState::Sleeping))).0,
                Sign::SleepingThread,
            ),
            (
                |it| it.books.threads[0].activity = Activity::Polling { polls: Vec::new(), more: false, inside: 1.0 },
                Sign::Polling,
            ),
            (|it| enter(it, "MPI_File_write_at"), Sign::FileAccess),
            (|it| it.vitals.threads[0].state = ThreadState::DiskWait, Sign::FileAccess),
            (|it| (it.identity.finishing, it.identity.finalized) = (true, true), Sign::PastFinalize),
            (|it| it.vitals.is_in_callback = true, Sign::WorkingCall),
            (|it| it.vitals.seconds_since_work = Some(0.5), Sign::WorkingCall),
            (|it| it.vitals.handles_alarm = true, Sign::AlarmHandler),
            (|it| it.liveness = Liveness::Stopped, Sign::Stopped),
            (|it| it.identity.abi = None, Sign::Unknown),
            (|it| it.books.threads.clear(), Sign::Unknown),
            (|it| it.vitals.motion = None, Sign::Unknown),
        ];
        for (number, (change, sign)) in cases.into_iter().enumerate() {
            assert_eq!(unrest_after(change), Some(Unrest { sign, ranks: vec![2], world: None }), "case {number}");
        }
    }

    #[test]
    fn a_rank_that_was_not_heard_from_or_whose_call_may_return_counts() {
        let mut nodes = blocked();
        let unrest = of(&Job::all(&nodes)[0], |at| at.position > 1).unwrap();
        assert_eq!(unrest.to_string(), "ranks 2-3 are in a call that may still return");
        nodes[0].snapshot.processes.pop();
        assert_eq!(
            of(&Job::all(&nodes)[0], |_| false),
            Some(Unrest { sign: Sign::Unknown, ranks: vec![3], world: None })
        );
    }

    #[test]
    fn a_job_is_as_quiet_as_its_liveliest_rank() {
        let mut nodes = blocked();
        nodes[0].snapshot.processes[1].books.threads[0].seconds = 4.0;
        assert_eq!(quiet_seconds(&Job::all(&nodes)[0]), 4.0);
        nodes[0].snapshot.processes[3].vitals.motion.as_mut().unwrap().moved = true;
        assert_eq!(quiet_seconds(&Job::all(&nodes)[0]), 0.0);
    }
}
