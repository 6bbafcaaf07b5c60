//! Puts a diagnosis together: the verdict on the waits, a crash, the machines, and the nodes that did not answer.

use super::cause::FindingKind;
use super::condition::RankState;
use super::diagnosis::{Diagnosis, Ending, Uncertainty, Verdict};
use super::environment::{self, network};
use super::rank_groups::group_ranks;
use super::rules::{launch, ranks};
use super::verdict::{Judge, Judgement, Leniency};
use super::violations::violations;
use super::waits::{Wait, WaitModel};
use super::{crash, origins};
use crate::call_ref::CallRef;
use crate::job::Job;
use crate::sources::Sources;
use crate::system::System;
use crate::threads::RANKS_FOR_A_THREAD;

/// No report has room for more findings in detail.
const MOST_EXPLAINED: usize = 32;

/// A diagnosis with the graph behind it, which can be asked about any rank.
pub struct WaitAnalysis<'a> {
    pub diagnosis: Diagnosis<'a>,
    pub(super) model: WaitModel<'a>,
    /// For each vertex, whether it can be freed. `None` if no rank is stuck.
    pub(super) free: Option<Vec<bool>>,
}

/// `job` must have been asked for everything but definitions, and compared with a second look. `stall` is in seconds.
pub fn diagnose<'a>(system: &System<'a>, job: &'a Job<'a>, stall: f64, sources: &dyn Sources) -> Diagnosis<'a> {
    analyze(system, job, stall, sources).diagnosis
}

/// As [`diagnose`], for a job that is known to have ended because its command got `signal`. No rank is blamed for
/// having ended first.
pub fn diagnose_signalled<'a>(
    system: &System<'a>,
    job: &'a Job<'a>,
    stall: f64,
    sources: &dyn Sources,
    signal: String,
) -> Diagnosis<'a> {
    let ending = Some(Ending::Signalled(signal));
    let by_itself = diagnose(system, job, stall, sources);
    if !by_itself.has_crashed() {
        return Diagnosis { ending, ..by_itself };
    }
    Diagnosis {
        verdict: Verdict::Unknown,
        certain: false,
        uncertainty: Some(Uncertainty::EndedBySignal),
        findings: Vec::new(),
        groups: Vec::new(),
        ending,
        ..by_itself
    }
}

/// As [`diagnose`], but keeps the graph.
pub fn analyze<'a>(system: &System<'a>, job: &'a Job<'a>, stall: f64, sources: &dyn Sources) -> WaitAnalysis<'a> {
    std::thread::scope(|scope| {
        // Messages are matched while collectives are compared, or without a thread where that is first needed.
        if job.processes.len() >= RANKS_FOR_A_THREAD {
            _ = std::thread::Builder::new().spawn_scoped(scope, || job.matching());
        }
        put_together(system, job, stall, sources)
    })
}

fn put_together<'a>(system: &System<'a>, job: &'a Job<'a>, stall: f64, sources: &dyn Sources) -> WaitAnalysis<'a> {
    let (crashed, silent) = (crash::crashed(job), system.silent_of(job.id).collect::<Vec<_>>());
    let mut has_crashed = vec![false; job.processes.len()];
    crashed.iter().for_each(|at| has_crashed[at.position] = true);
    let states = job.processes.iter().zip(has_crashed).map(|(at, has_crashed)| RankState::of(at.process, has_crashed));
    let model = WaitModel::new(job, states.collect());
    let (between_hosts, other_sockets) = network::stuck_sockets(job);
    let judge = Judge {
        model: &model,
        sources,
        stall,
        is_partial: !silent.is_empty(),
        is_network_stuck: !between_hosts.is_empty(),
    };

    let (leftovers, since_end) = launch::leftovers(job).filter(|_| crashed.is_empty()).unzip();
    let Judgement { verdict, uncertainty, mut findings, waiters, free } = match leftovers {
        Some(finding) => Judgement::new(Verdict::Waiting, vec![finding], Vec::new()),
        None => judge.judge(),
    };
    if !crashed.is_empty() {
        findings.retain(|finding| verdict == Verdict::Deadlock && finding.kind() != FindingKind::NoProgress);
        findings.insert(0, ranks::exited(&crashed, sources));
    }
    let mut warnings = environment::warnings(job, Some(verdict));
    // A test's ranks often share CPUs.
    warnings.retain(|warning| !job.is_checked() || warning.kind() != FindingKind::CpuOverlap);
    match launch::wrong_launcher(job) {
        // Several ranks 0 are a flaw in the books, and this is its cause.
        Some(finding) if verdict != Verdict::Progressing && crashed.is_empty() => findings = vec![finding],
        finding => warnings.extend(finding),
    }
    warnings.extend(network::foreign_sockets(other_sockets).filter(|_| verdict != Verdict::Deadlock));
    if let Some(stuck) = network::blame_sockets(between_hosts, &mut findings) {
        if verdict == Verdict::Stalled { &mut findings } else { &mut warnings }.insert(0, stuck);
    }
    findings.iter_mut().take(MOST_EXPLAINED).for_each(|finding| origins::add(finding, sources));
    let (leaks, errors): (Vec<_>, Vec<_>) = violations(job).into_iter().partition(|it| it.kind() == FindingKind::Leak);
    // A collective whose members disagree may then hang too.
    let is_told = |call: &CallRef| {
        errors
            .iter()
            .flat_map(|it| &it.calls)
            .any(|it| it.call.function.spec().is_collective() && it.key().1 == call.key().1)
    };
    findings.retain(|finding| finding.kind() == FindingKind::RankExited || !finding.calls.iter().any(is_told));
    findings.splice(..0, errors);
    warnings.extend(leaks);
    let mut culprits: Vec<_> = findings.iter().flat_map(|finding| finding.culprits.iter().copied()).collect();
    culprits.sort_unstable();
    culprits.dedup();
    if !silent.is_empty() {
        let position =
            if verdict.is_hang() || !crashed.is_empty() || job.is_unmonitored() { findings.len() } else { 0 };
        findings.insert(position, ranks::silent(silent));
    }
    let counts = |wait: &Wait| free.as_ref().is_none_or(|free| !free[wait.vertex.index()]);
    let waited = waiters.iter().map(|at| model.states[at.position].seconds);
    let seconds = waited.reduce(if verdict.is_hang() { f64::min } else { f64::max }).or(since_end).unwrap_or(0.0);
    let diagnosis = Diagnosis {
        verdict,
        certain: verdict == Verdict::Deadlock && uncertainty.is_none(),
        uncertainty,
        seconds,
        findings,
        warnings,
        unmonitored: if job.is_unmonitored() { job.processes.clone() } else { Vec::new() },
        groups: group_ranks(&model, waiters, &culprits, counts),
        ending: if crashed.is_empty() { crash::killing(job) } else { Some(Ending::Crashed) },
        is_unsettled: verdict != Verdict::Deadlock
            && !job.is_unmonitored()
            && judge.stuck_after(0.0, Leniency::Flaws).stuck().next().is_some(),
    };
    WaitAnalysis { diagnosis, model, free }
}
