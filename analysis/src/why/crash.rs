//! Tells the rank that crashed from those that the launcher killed because of it.

use mpitask_protocol::abi::Abi;
use mpitask_protocol::snapshot::{Liveness, Thread};
use mpitask_protocol::vitals::{ExitStatus, Forewarning};

use super::diagnosis::Ending;
use crate::job::Job;
use crate::process::Located;

const SIGKILL: u8 = 9;
const SIGTERM: u8 = 15;
/// With SIGHUP and SIGINT: what launchers, schedulers and users end a job with.
const KILLS: [u8; 4] = [1, 2, SIGKILL, SIGTERM];
/// How Open MPI's ranks end once their launcher has gone: 4 exits with PMIx's error, and 5 dies as it prints it.
const ORPHANED: [ExitStatus; 2] = [ExitStatus::Code(195), ExitStatus::Signal(13)];
/// Ranks that end within this many seconds of the first may have been killed by one hand.
const AT_ONCE: f64 = 0.05;

fn has_ended_early(at: &Located) -> bool {
    at.process.liveness == Liveness::Exited && at.process.identity.abi.is_some() && !at.process.identity.finalized
}

pub fn is_aborting(at: &Located) -> bool {
    at.books().threads.iter().any(|thread| thread.abort().is_some())
}

/// The thread in which the library has raised an error that it has not come back from.
pub fn raising_thread<'a>(at: &Located<'a>) -> Option<&'a Thread> {
    at.books().threads.iter().find(|thread| thread.raising)
}

fn ended_at(at: &Located) -> f64 {
    at.process.vitals.ending.map_or(f64::INFINITY, |ending| ending.at)
}

/// `None` if the status of `at` was not seen.
fn was_killed(at: &Located) -> Option<bool> {
    Some(matches!(at.process.vitals.ending?.status?, ExitStatus::Signal(signal) if KILLS.contains(&signal)))
}

fn has_died_of(at: &Located, signal: u8) -> bool {
    at.process.vitals.ending.and_then(|ending| ending.status) == Some(ExitStatus::Signal(signal))
}

/// The ranks that have ended without `MPI_Finalize`.
fn in_order_of_ending<'a>(job: &Job<'a>) -> Vec<Located<'a>> {
    let mut ended: Vec<Located> = job.processes.iter().copied().filter(has_ended_early).collect();
    ended.sort_by(|a, b| ended_at(a).total_cmp(&ended_at(b)));
    ended
}

/// Whether all ranks have ended for no other reason than that their launcher had.
fn is_orphaned(job: &Job) -> bool {
    let is_bystander = |at: &Located| {
        at.process.identity.abi == Some(Abi::OpenMpi)
            && has_ended_early(at)
            && !is_aborting(at)
            && raising_thread(at).is_none()
    };
    let statuses = || job.processes.iter().filter_map(|at| at.process.vitals.ending?.status);
    job.processes.iter().all(is_bystander)
        && statuses().count() > 1
        && statuses().all(|status| ORPHANED.contains(&status))
}

/// The ranks whose own end brought the job down, the first of them first. Empty if none has ended, or if
/// all were killed together.
pub fn crashed<'a>(job: &Job<'a>) -> Vec<Located<'a>> {
    let ended = in_order_of_ending(job);
    let is_seen = |at: &Located| at.process.vitals.ending.is_some();
    let has_first_error =
        ended.iter().any(|at| at.process.vitals.forewarning.is_none() && raising_thread(at).is_some());
    // A rank that has outlived another's end, or the scheduler's signal, has not begun it, whatever the clocks say.
    let is_suspect = |at: &Located| match at.process.vitals.forewarning {
        // Slurm's SIGTERM may reach a rank long before its daemon.
        _ if at.process.identity.slurm.is_some() && has_died_of(at, SIGTERM) => false,
        None => true,
        Some(Forewarning::AnotherErred) => !has_first_error,
        Some(Forewarning::AnotherEnded | Forewarning::Terminated) => false,
    };
    let suspects: Vec<Located> = ended.iter().copied().filter(is_suspect).collect();
    let Some(first) = suspects.first().copied().filter(|_| !is_orphaned(job)) else { return Vec::new() };
    let is_early = |at: &Located| is_seen(at) && ended_at(at) <= ended_at(&first) + AT_ONCE;
    // A scheduler reaches the nodes of a job one after another, so several ranks that were merely first prove nothing.
    let is_alone = ended.iter().filter(|at| is_early(at)).count() == 1;
    let is_survivor = |at: &Located| match at.process.vitals.forewarning {
        Some(Forewarning::Terminated) => false,
        Some(Forewarning::AnotherEnded) if was_killed(at) != Some(true) => true,
        _ => !has_ended_early(at) || is_alone && is_seen(at) && !is_early(at),
    };
    let has_survivor = job.processes.iter().any(is_survivor);

    let those = |test: &dyn Fn(&Located) -> bool| {
        Some(suspects.iter().copied().filter(test).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let is_faulty = |at: &Located| is_early(at) && was_killed(at) == Some(false);
    // A launcher tries SIGTERM first, so an earlier SIGKILL is not its own.
    let is_before_launcher = |at: &Located| {
        has_died_of(&first, SIGKILL) && has_died_of(at, SIGKILL) && ended.iter().any(|it| has_died_of(it, SIGTERM))
    };
    // The death of a peer can be a fatal error to the others.
    let has_fault_before_errors = is_faulty(&first) && raising_thread(&first).is_none();
    those(&is_aborting)
        .or_else(|| those(&|at| !has_fault_before_errors && raising_thread(at).is_some()))
        .or_else(|| those(&is_faulty))
        .or_else(|| those(&|at| is_early(at) && is_before_launcher(at)))
        .or_else(|| those(&|at| is_early(at) && has_survivor))
        .unwrap_or_default()
}

/// How a job has ended in which no rank has crashed. `None` if no rank has ended early.
pub fn killing<'a>(job: &Job<'a>) -> Option<Ending<'a>> {
    let ended = in_order_of_ending(job);
    let first = *ended.first()?;
    Some(if is_orphaned(job) {
        Ending::Orphaned { first }
    } else if ended.iter().any(|at| at.process.vitals.forewarning == Some(Forewarning::Terminated)) {
        Ending::Terminated
    } else if first.process.vitals.ending.is_none() {
        Ending::Unseen
    } else {
        Ending::Killed { first, may_have_crashed: is_unexplained(&ended) }
    })
}

/// Whether the first of ranks that ended together may have brought the others down: no launcher or user was
/// seen to ask any of them to end. The kernel's answer to a lack of memory is SIGKILL too.
fn is_unexplained(ended: &[Located]) -> bool {
    let was_asked = |at: &Located| was_killed(at) == Some(true) && !has_died_of(at, SIGKILL);
    !ended.iter().any(was_asked)
}
