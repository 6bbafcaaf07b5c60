//! Whether a job is stuck, and who causes it.
//!
//! The wait-for graph is reduced under several rules. What stays stuck under MPI's own rules is a certain
//! deadlock. What stays stuck unless the library buffers a send or ends a collective early is a deadlock
//! after [`GRACE`], and a certain one after the stall time. What stays stuck only because polls fail, a
//! rank is stopped or data does not move is a stall, and so is what rests on books that fail the audit.

mod audit;
mod backlog;
mod causes;
mod condition;
mod crash;
mod divergence;
pub mod environment;
mod finding;
mod graph;
mod knots;
mod lineup;
mod narrow;
mod outline;
mod relations;
mod rows;
mod silence;
mod suspects;
mod teams;
mod transfers;
mod verdict;
mod waits;

use strum::IntoStaticStr;

pub use self::backlog::Backlog;
use self::causes::ranks;
pub use self::condition::Condition;
use self::condition::Standing;
use self::environment::network;
pub use self::finding::{Finding, Kind, Mention, Subject};
pub use self::lineup::{Camp, Lineup, Parting, Step};
pub use self::outline::Group;
pub use self::relations::Awaited;
pub use self::rows::{Row, common_step, rows};
pub use self::silence::{inquire, silent_nodes};
pub use self::suspects::{may_need_stack, worth_tracing};
use self::verdict::{Heed, Judge, Judgement};
use self::waits::{Model, Wait};
use crate::job::{Job, Located};
use crate::system::System;

/// A shorter wait is part of any job's progress.
pub const PATIENCE: f64 = 0.3;
/// A library that is going to buffer a send or end a collective early has done so by then, even on a
/// crowded CPU.
pub const GRACE: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Progressing,
    Waiting,
    Stalled,
    Deadlock,
    Unknown,
}

#[derive(Clone, Copy)]
struct Circumstances {
    /// In seconds.
    pub stall: f64,
    /// Some node of the job did not answer.
    pub is_partial: bool,
}

pub struct Diagnosis<'a> {
    pub verdict: Verdict,
    /// Nothing can free the ranks.
    pub certain: bool,
    /// Why a deadlock is not certain or cannot be proved, or what is missing for a verdict.
    pub reservation: Option<String>,
    /// For how long it has been so, at least.
    pub seconds: f64,
    /// Causes first.
    pub findings: Vec<Finding<'a>>,
    /// About the machines. They have no part in the verdict.
    pub warnings: Vec<Finding<'a>>,
    /// Of a job that has no shim, the ranks to tell of.
    pub unmonitored: Vec<Located<'a>>,
    /// The culprits and the ranks that wait.
    pub groups: Vec<Group<'a>>,
    /// A rank has ended without `MPI_Finalize`, by itself.
    pub has_crashed: bool,
    /// How the job was killed, if it was. The verdict is then about the moment before.
    pub killed: Option<String>,
    /// It was killed, and that may have been its launcher's answer to a crash.
    pub may_have_crashed: bool,
    /// It will be a deadlock if nothing has moved after [`GRACE`].
    pub is_unsettled: bool,
}

/// A diagnosis with the graph behind it, which can be asked about any rank.
pub struct Inquiry<'a> {
    pub diagnosis: Diagnosis<'a>,
    model: Model<'a>,
    /// For each vertex, whether it can be freed. `None` if no rank is stuck.
    free: Option<Vec<bool>>,
}

impl Verdict {
    pub fn is_hang(self) -> bool {
        matches!(self, Self::Stalled | Self::Deadlock)
    }
}

/// `job` must have been asked for everything but definitions, and compared with a second look. `stall` is in seconds.
pub fn diagnose<'a>(system: &System<'a>, job: &'a Job<'a>, stall: f64) -> Diagnosis<'a> {
    inquire(system, job, stall).diagnosis
}

fn judge<'a>(job: &'a Job<'a>, circumstances: Circumstances) -> Inquiry<'a> {
    let crashed = crash::crashed(job);
    let mut has_crashed = vec![false; job.processes.len()];
    crashed.iter().for_each(|at| has_crashed[at.position] = true);
    let standings =
        job.processes.iter().zip(has_crashed).map(|(at, has_crashed)| Standing::of(at.process, has_crashed));
    let model = Model::new(job, standings.collect());
    let (between_hosts, other_sockets) = network::stuck_sockets(job);
    let judge = Judge { model: &model, circumstances, is_network_stuck: !between_hosts.is_empty() };

    let Judgement { verdict, reservation, mut findings, waiters, free } = judge.judge();
    if !crashed.is_empty() {
        findings.retain(|finding| verdict == Verdict::Deadlock && finding.kind != Kind::NoProgress);
        findings.insert(0, ranks::exited(&crashed));
    }
    let mut warnings = environment::warnings(job, Some(verdict));
    warnings.extend(network::mention_sockets(job, &other_sockets).filter(|_| verdict != Verdict::Deadlock));
    if let Some(stuck) = network::blame_sockets(job, &between_hosts, &mut findings) {
        if verdict == Verdict::Stalled { &mut findings } else { &mut warnings }.insert(0, stuck);
    }
    let mut culprits: Vec<_> = findings.iter().flat_map(|finding| finding.ranks.iter().copied()).collect();
    culprits.sort_unstable();
    culprits.dedup();
    let counts = |wait: &Wait| free.as_ref().is_none_or(|free| !free[wait.vertex.index()]);
    let waited = waiters.iter().map(|at| judge.model.standings[at.position].seconds);
    let killed = if crashed.is_empty() { crash::in_order_of_ending(job) } else { Vec::new() };
    let is_orphaned = crash::is_orphaned(job);
    let may_have_crashed = !is_orphaned && crash::is_unexplained(&killed);
    let first_to_end = |at: &Located| {
        let (rank, manner) = (at.rank(), ranks::manner_of_death(*at));
        if is_orphaned {
            return format!("rank {rank} {manner}, as Open MPI's ranks do when their launcher has gone");
        }
        let doubt = format!(", and may have brought the others down; `mpitask --last --history r{rank}` has its calls");
        format!("rank {rank} {manner} first{}", if may_have_crashed { &doubt } else { "" })
    };
    let diagnosis = Diagnosis {
        verdict,
        certain: verdict == Verdict::Deadlock && reservation.is_none(),
        reservation,
        seconds: waited.reduce(if verdict.is_hang() { f64::min } else { f64::max }).unwrap_or(0.0),
        findings,
        warnings,
        unmonitored: if job.is_unmonitored() { job.processes.clone() } else { Vec::new() },
        groups: outline::outline(judge.model, &waiters, &culprits, counts),
        has_crashed: !crashed.is_empty(),
        killed: killed.first().map(first_to_end),
        may_have_crashed,
        is_unsettled: verdict != Verdict::Deadlock && judge.stuck_after(0.0, Heed::Flaws).stuck().next().is_some(),
    };
    Inquiry { diagnosis, model, free }
}
