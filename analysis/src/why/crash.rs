//! Tells the rank that crashed from those that the launcher killed because of it.

use mpitask_protocol::abi::Abi;
use mpitask_protocol::snapshot::{Liveness, Thread};
use mpitask_protocol::vitals::ExitStatus;

use super::diagnosis::Ending;
use crate::job::Job;
use crate::process::Located;

/// SIGHUP, SIGINT, SIGKILL and SIGTERM: what launchers, schedulers and users end a job with.
const KILLS: [u8; 4] = [1, 2, 9, 15];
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
    let Some(first) = ended.first().copied().filter(|_| !is_orphaned(job)) else { return Vec::new() };
    let is_early = |at: &Located| ended_at(at) <= ended_at(&first) + AT_ONCE;
    // A scheduler reaches the nodes of a job one after another, so several ranks that were merely first prove nothing.
    let is_alone = ended.iter().filter(|at| is_early(at)).count() == 1;
    let has_survivor = job.processes.iter().any(|at| !is_early(at) && (is_alone || ended_at(at).is_infinite()));

    let those = |test: &dyn Fn(&Located) -> bool| {
        Some(ended.iter().copied().filter(test).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let is_faulty = |at: &Located| is_early(at) && was_killed(at) == Some(false);
    // The death of a peer can be a fatal error to the others.
    let has_fault_before_errors = is_faulty(&first) && raising_thread(&first).is_none();
    those(&is_aborting)
        .or_else(|| those(&|at| !has_fault_before_errors && raising_thread(at).is_some()))
        .or_else(|| those(&is_faulty))
        .or_else(|| those(&|at| is_early(at) && has_survivor))
        .unwrap_or_default()
}

/// How a job has ended in which no rank has crashed. `None` if no rank has ended early.
pub fn killing<'a>(job: &Job<'a>) -> Option<Ending<'a>> {
    let ended = in_order_of_ending(job);
    let first = *ended.first()?;
    Some(if is_orphaned(job) {
        Ending::Orphaned { first }
    } else {
        Ending::Killed { first, may_have_crashed: is_unexplained(&ended) }
    })
}

/// Whether the first of ranks that ended together may have brought the others down: no launcher or user was
/// seen to ask any of them to end. The kernel's answer to a lack of memory is SIGKILL too.
fn is_unexplained(ended: &[Located]) -> bool {
    let was_asked = |at: &Located| {
        was_killed(at) == Some(true) && at.process.vitals.ending.and_then(|it| it.status) != Some(ExitStatus::Signal(9))
    };
    !ended.iter().any(was_asked)
}
