//! The sentences that `mpitask watch` prints about a job, apart from its reports.

use std::fmt;

use mpitask_analysis::text::printable;
use mpitask_analysis::watch::active_ranks::{ActiveRanks, SignOfLife};
use mpitask_analysis::watch::policy::SpareReason;
use mpitask_protocol::ids::JobId;

use crate::ranges;
use crate::text::spoken;

pub enum Notice<'a> {
    NoRanks,
    TimeLimitNear {
        job: JobId,
    },
    Sigterm,
    /// `stall` is in seconds, and is set if `why` must be given that stall time to see what `watch` saw.
    Saved {
        path: &'a str,
        stall: Option<f64>,
    },
    /// No rank has completed a call for `seconds`, and the job is left running.
    LongWait {
        job: JobId,
        seconds: f64,
        has_kill_waiting: bool,
    },
    /// The job hangs, and is left running.
    Spared {
        job: JobId,
        reason: &'a SpareReason,
        has_kill_stalled: bool,
    },
    Ending {
        job: JobId,
        is_hang: bool,
    },
    CannotEnd {
        job: JobId,
        error: &'a str,
    },
    RanksLeft {
        hosts: Vec<&'a str>,
    },
    ProcessesLeft {
        pids: &'a [u32],
    },
    EndedBySignal {
        job: JobId,
        signal: &'a str,
    },
    /// The job has ended, and nothing was kept of it.
    DaemonsKilled {
        job: JobId,
    },
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRanks => f.write_str(
                "no rank has registered, so nothing is watched; \
                 if the launcher does not pass on its environment, put `mpitask run` before the program",
            ),
            Self::TimeLimitNear { job } => write!(f, "Slurm's time limit is near; this is job {job} as it is now"),
            Self::Sigterm => f.write_str("SIGTERM has arrived"),
            Self::Saved { path, stall } => {
                let stall = stall.map(|seconds| format!(" --stall {seconds}")).unwrap_or_default();
                write!(f, "saved for `mpitask why{stall} --from {path}`")
            }
            Self::LongWait { job, seconds, has_kill_waiting } => write!(
                f,
                "no rank of job {job} has completed a call for {}; it is left running, since it may only be slow{}",
                spoken(*seconds),
                if *has_kill_waiting { "" } else { "; --kill-waiting TIME would end it" }
            ),
            Self::Spared { job, reason, has_kill_stalled } => {
                write!(f, "job {job} is left running, since {}", spare_reason(reason, *has_kill_stalled))
            }
            Self::Ending { job, is_hang } => {
                write!(f, "ending job {job}, which {}", if *is_hang { "hangs" } else { "has waited for too long" })
            }
            Self::CannotEnd { job, error } => {
                write!(f, "job {job} cannot be ended from this host: {error}; end its launcher, or cancel it")
            }
            Self::RanksLeft { hosts } => {
                let hosts = ranges::hosts(hosts.iter().copied());
                write!(f, "ranks are left on {}; end the job's launcher, or cancel it", printable(&hosts))
            }
            Self::ProcessesLeft { pids } => write!(f, "these processes could not be ended: {pids:?}"),
            Self::EndedBySignal { job, signal } => write!(f, "job {job} has ended after {signal}"),
            Self::DaemonsKilled { job } => write!(
                f,
                "there is no report on job {job}: its daemons were killed with it, before they could keep its state"
            ),
        }
    }
}

fn spare_reason(reason: &SpareReason, has_kill_stalled: bool) -> String {
    match reason {
        SpareReason::SilentNode => "a node does not answer".to_owned(),
        SpareReason::Signalled => "it may be handling the signal that it has got".to_owned(),
        SpareReason::NotOwnJob => "it was not started by this watch; --kill-stalled would end it".to_owned(),
        SpareReason::NotCertain => "its hang is not certain; --kill-stalled would end it".to_owned(),
        SpareReason::ActiveRanks(active) => {
            let or_else = if has_kill_stalled { ", or after the stall time" } else { "" };
            format!("{}; it will be ended once all its ranks are stuck or finished{or_else}", active_ranks(active))
        }
    }
}

/// Such as `ranks 2-3 are outside MPI`.
fn active_ranks(ActiveRanks { sign, ranks, world }: &ActiveRanks) -> String {
    if ranks.is_empty() {
        return "the number of its ranks is not known".to_owned();
    }
    let (is, has) = if ranks.len() == 1 { ("is", "has") } else { ("are", "have") };
    let (verb, rest) = match sign {
        SignOfLife::OutsideMpi => (is, "outside MPI"),
        SignOfLife::CompletesCalls => (is, "still completing calls"),
        SignOfLife::WorkingThread => (has, "a thread at work"),
        SignOfLife::SleepingThread => (has, "a thread that could still call MPI"),
        SignOfLife::Polling => (is, "polling, and may have other work"),
        SignOfLife::FileAccess => (is, "reading or writing a file"),
        SignOfLife::WorkingCall => (is, "in a call that moves data"),
        SignOfLife::AlarmHandler => (has, "a handler for SIGALRM, which could still call MPI"),
        SignOfLife::PastFinalize => (is, "still running after MPI_Finalize"),
        SignOfLife::Stopped => (is, "stopped"),
        SignOfLife::Unknown => (is, "not known to be stuck"),
        SignOfLife::CallMayReturn => (is, "in a call that may still return"),
    };
    let world = world.map(|world| format!("of job {world}, which has the same launcher, ")).unwrap_or_default();
    format!("{} {world}{verb} {rest}", ranges::briefly(ranks.iter().copied()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn active_ranks_are_named_with_their_world_if_it_is_another() {
        let active = |ranks, world| active_ranks(&ActiveRanks { sign: SignOfLife::CallMayReturn, ranks, world });
        assert_eq!(active(vec![2, 3], None), "ranks 2-3 are in a call that may still return");
        assert_eq!(
            active(vec![2], Some(JobId(7))),
            format!("rank 2 of job {}, which has the same launcher, is in a call that may still return", JobId(7))
        );
    }
}
