//! Tells a job that has ended because of a signal that `watch` passed on from one that has crashed.

use mpitask_analysis::why::{Diagnosis, diagnose, diagnose_signalled};
use mpitask_analysis::{Job, System};
use mpitask_client::Symbols;
use mpitask_protocol::vitals::ExitStatus;
use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM};
use nix::sys::signal::Signal;

use crate::children::relay::PassedSignal;

/// These signals ask a job to end, however long its handlers take.
const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const FAULTS: [i32; 4] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL];
/// A job may handle any other signal and go on, so such a signal explains an end only for so many seconds.
const AFTERMATH: f64 = 60.0;
/// A scheduler may signal the ranks so many seconds before `watch`.
const HEAD_START: f64 = 1.0;

/// Those of `passed` that came while `job` ran.
pub fn during<'p>(
    job: &Job,
    passed: &'p [PassedSignal],
) -> impl DoubleEndedIterator<Item = &'p PassedSignal> + use<'p> {
    let started = job.processes.iter().map(|at| at.process.identity.started).fold(f64::INFINITY, f64::min);
    passed.iter().filter(move |signal| signal.at >= started)
}

/// The signal that explains why ranks of `job` have ended without `MPI_Finalize`.
pub fn cause_of_end(job: &Job, passed: &[PassedSignal]) -> Option<i32> {
    let early = || job.processes.iter().map(|at| at.process).filter(|process| !process.identity.finalized);
    let endings = || early().filter_map(|process| process.vitals.ending);
    let first = endings().min_by(|a, b| a.at.total_cmp(&b.at))?;
    if matches!(first.status, Some(ExitStatus::Signal(number)) if FAULTS.contains(&number.into())) {
        return None;
    }
    let has_given_up = early().flat_map(|it| &it.books.threads).any(|it| it.raising || it.abort().is_some())
        || endings().any(|ending| ending.status == Some(ExitStatus::Signal(SIGABRT as u8)));
    let explains =
        |signal: &&PassedSignal| ENDING.contains(&signal.number) || !has_given_up && first.at - signal.at < AFTERMATH;
    during(job, passed).rev().filter(|signal| signal.at < first.at + HEAD_START).find(explains).map(|it| it.number)
}

/// With a `signal` that has ended `job`, the ranks that merely ended first get no blame.
pub fn diagnose_end<'a>(system: &System<'a>, job: &'a Job<'a>, stall: f64, signal: Option<i32>) -> Diagnosis<'a> {
    let symbols = Symbols::of_this_machine();
    match signal {
        Some(signal) => diagnose_signalled(system, job, stall, &symbols, name(signal)),
        None => diagnose(system, job, stall, &symbols),
    }
}

pub fn name(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |signal| signal.to_string())
}

#[cfg(test)]
mod tests {
    use mpitask_model::synthetic;
    use mpitask_protocol::snapshot::Liveness;
    use mpitask_protocol::vitals::Ending;
    use nix::libc::SIGUSR1;

    use super::*;

    /// The job began at 100, and one rank ended at 1000.
    fn is_explained(status: ExitStatus, number: i32, at: f64) -> bool {
        let mut nodes = synthetic::ring(2);
        nodes[0].snapshot.processes.iter_mut().for_each(|process| process.identity.started = 100.0);
        let first = &mut nodes[0].snapshot.processes[0];
        (first.liveness, first.vitals.ending) = (Liveness::Exited, Some(Ending { at: 1000.0, status: Some(status) }));
        cause_of_end(&System::new(&nodes, &[]).jobs[0], &[PassedSignal { number, at }]).is_some()
    }

    #[test]
    fn a_signal_explains_only_an_end_that_it_can_have_caused() {
        let (exit, of) = (ExitStatus::Code(0), |number: i32| ExitStatus::Signal(number as u8));
        assert!(is_explained(exit, SIGTERM, 200.0) && is_explained(of(SIGUSR1), SIGUSR1, 999.0));
        assert!(!is_explained(exit, SIGTERM, 99.0) && !is_explained(exit, SIGTERM, 1002.0));
        assert!(!is_explained(exit, SIGUSR1, 200.0) && !is_explained(of(SIGABRT), SIGUSR1, 999.0));
        assert!(!is_explained(of(SIGSEGV), SIGTERM, 999.0));
    }
}
