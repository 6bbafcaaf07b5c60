//! Reduces the graph under each verdict's rules.

use mpitask_protocol::calls::{Kind, Making};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Call;

use super::audit::Flaw;
use super::cause::FindingKind;
use super::condition::{Condition, RankState, is_inside, makes_only_local_calls};
use super::diagnosis::{GRACE, PATIENCE, Uncertainty, Verdict};
use super::finding::Finding;
use super::graph::{Hold, Vertex};
use super::knots::Standstill;
use super::rules::{self, first_fault, last_resort, ranks};
use super::waits::{Need, WaitModel};
use crate::process::Located;
use crate::sources::Sources;

/// A verdict, before the graph is folded.
pub struct Judgement<'a> {
    pub verdict: Verdict,
    pub uncertainty: Option<Uncertainty<'a>>,
    pub findings: Vec<Finding<'a>>,
    pub waiters: Vec<Located<'a>>,
    /// If given, only the waits that are not free in it count.
    pub free: Option<Vec<bool>>,
}

impl<'a> Judgement<'a> {
    pub fn new(verdict: Verdict, findings: Vec<Finding<'a>>, waiters: Vec<Located<'a>>) -> Self {
        Self { verdict, uncertainty: None, findings, waiters, free: None }
    }

    /// A verdict that has no finding, only a reason why no more can be said.
    fn unexplained(verdict: Verdict, uncertainty: Uncertainty<'a>, waiters: Vec<Located<'a>>) -> Self {
        Self { uncertainty: Some(uncertainty), ..Self::new(verdict, Vec::new(), waiters) }
    }
}

/// Which calls lead from a waiting rank to those that it waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FollowedCalls {
    /// A partner that has made its call is seldom the one that is late.
    Unmatched,
    /// But a large message may move only while its sender is inside MPI.
    AlsoMatched,
}

/// What is taken to leave a rank free that seems stuck.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leniency {
    Nothing,
    /// The flaws that the audit has found.
    Flaws,
    /// Also what the rank itself may still do.
    Doubts,
}

pub struct Judge<'m, 'a> {
    pub model: &'m WaitModel<'a>,
    pub sources: &'m dyn Sources,
    /// In seconds.
    pub stall: f64,
    /// Some node of the job did not answer.
    pub is_partial: bool,
    /// A send that the library would buffer may then be held up by the network.
    pub is_network_stuck: bool,
}

impl<'m, 'a> Judge<'m, 'a> {
    /// Who is stuck for good, if libraries make no use of their freedom after `seconds`.
    pub fn stuck_after(&self, seconds: f64, leniency: Leniency) -> Standstill<'m, 'a> {
        let is_active = |position: usize| {
            let RankState { condition, doubt, .. } = self.model.states[position];
            let is_idle = || self.model.waits(position).is_empty();
            let is_polling = || {
                let mut calls = self.model.job.processes[position].books().current_calls();
                calls.any(|call| call.function.spec().polls())
            };
            condition.is_active()
                || condition == Condition::Polling
                || condition == Condition::Stopped && (is_idle() || is_polling())
                || leniency >= Leniency::Flaws && self.model.audit.of_process(position).is_some()
                || leniency >= Leniency::Doubts && doubt.is_some()
        };
        let holds = |hold| match hold {
            Hold::Firm => true,
            Hold::Soft(quiet) => f64::from(quiet) >= seconds && !self.is_network_stuck,
            Hold::Underway => false,
            Hold::Doubted => leniency == Leniency::Nothing,
        };
        Standstill { model: self.model, free: self.model.graph.reduce(is_active, holds) }
    }

    fn deadlock(&self) -> Option<Judgement<'a>> {
        let standstill = self.stuck_after(GRACE, Leniency::Flaws);
        let waiters: Vec<Located> = standstill.stuck().collect();
        waiters.first()?;
        let findings = self.with_buffering(&standstill, rules::findings(&standstill, self.sources));
        let uncertainty = self.uncertainty(&standstill);
        Some(Judgement { verdict: Verdict::Deadlock, uncertainty, findings, waiters, free: Some(standstill.free) })
    }

    /// Why a deadlock is not certain.
    fn uncertainty(&self, standstill: &Standstill<'_, 'a>) -> Option<Uncertainty<'a>> {
        let stall = if self.model.job.is_checked() { GRACE } else { self.stall.max(GRACE) };
        if self.is_partial {
            return Some(Uncertainty::NodeSilent);
        } else if self.stuck_after(stall, Leniency::Doubts).stuck().next().is_some() {
            return None;
        }
        let involved = || self.model.job.processes.iter().filter(|at| !standstill.is_free(**at));
        let doubt_of = |at: &Located| self.model.states[at.position].doubt;
        let Some(doubt) = involved().find_map(doubt_of) else {
            let is_sending = standstill.stuck().any(|at| standstill.waits(at).any(|wait| wait.need() == Need::Receive));
            return Some(if is_sending {
                Uncertainty::MayBuffer { stall }
            } else {
                Uncertainty::MayReturnEarly { stall }
            });
        };
        Some(Uncertainty::Doubt {
            doubt,
            ranks: involved().filter(|at| doubt_of(at) == Some(doubt)).copied().collect(),
        })
    }

    /// The flaw in the books that keeps this from being called a deadlock.
    fn flaw(&self) -> Option<Flaw<'a>> {
        let model = self.model;
        let of_process = |at: &Located| model.audit.of_process(at.position);
        if model.doubted.is_empty() && !model.job.processes.iter().any(|at| of_process(at).is_some()) {
            return None;
        }
        let standstill = self.stuck_after(GRACE, Leniency::Nothing);
        standstill.stuck().next()?;
        let of_waits = model.doubted.iter().filter(|(vertex, _)| !standstill.free[vertex.index()]).map(|it| it.1);
        // Ids that are mixed up also make strangers.
        let of_wait = || of_waits.min_by_key(|flaw| matches!(flaw, Flaw::Stranger(..)));
        let involved = model.job.processes.iter().filter(|at| !standstill.is_free(**at));
        involved.filter_map(of_process).next().or_else(of_wait)
    }

    pub fn judge(&self) -> Judgement<'a> {
        if self.model.job.is_unmonitored() {
            return self.likely_cause();
        } else if let Some(deadlock) = self.deadlock() {
            return deadlock;
        }
        let flaw = self.flaw();
        if let Some(judgement) = self.standstill(flaw).or_else(|| self.late_ranks(flaw)) {
            return judgement;
        }
        let unexplained = |verdict, uncertainty| Judgement::unexplained(verdict, uncertainty, self.waiters().collect());
        if let Some(flaw) = flaw {
            unexplained(Verdict::Unknown, Uncertainty::Flaw(flaw))
        } else if let Some(unknown) = self.what_is_unknown() {
            match self.is_closed_and_still() {
                true => unexplained(Verdict::Stalled, Uncertainty::UnplacedMember),
                false => unexplained(Verdict::Unknown, unknown),
            }
        } else if let Some(transfer) = self.long_transfer() {
            unexplained(Verdict::Waiting, transfer)
        } else if self.is_partial {
            // The ranks of the silent nodes may be stuck among themselves.
            Judgement::unexplained(Verdict::Unknown, Uncertainty::NodeSilent, Vec::new())
        } else {
            Judgement::new(Verdict::Progressing, Vec::new(), Vec::new())
        }
    }

    /// Whether every rank has long been stuck, and no process outside the job can help. A member that analysis could
    /// not place in a rebuilt group is then one of those ranks.
    fn is_closed_and_still(&self) -> bool {
        let (job, states) = (self.model.job, &self.model.states);
        let looks_outward = |at: &Located| {
            let is_inside_one = |making| is_inside(at.process, Kind::NewComm(making));
            let is_on_unknown = |call: &Call| call.comm.is_some() && at.books().communicator(call).is_none();
            at.process.identity.knows_other_worlds
                || [Making::Connect, Making::Spawn].into_iter().any(is_inside_one)
                || at.books().current_calls().chain(at.books().requests.iter().map(|it| &it.call)).any(is_on_unknown)
        };
        let is_rebuilt = |at: &Located| at.books().all_communicators().any(|comm| comm.needs_rebuilding());
        job.missing_ranks().is_empty()
            && states.iter().all(|it| !it.condition.is_active() && it.at_rest() >= self.stall)
            && job.processes.iter().any(is_rebuilt)
            && !job.processes.iter().any(looks_outward)
    }

    /// If no rank shows any work, and only the size of a transfer speaks against a hang.
    fn long_transfer(&self) -> Option<Uncertainty<'a>> {
        let states = &self.model.states;
        states.iter().all(|state| state.idle >= GRACE && !state.condition.is_active()).then_some(())?;
        let loads = self.model.job.processes.iter().zip(states).filter_map(|(at, it)| Some((at, it.load?)));
        let (at, load) = loads.filter(|(_, load)| load.rest < 0.0).min_by(|a, b| a.1.rest.total_cmp(&b.1.rest))?;
        Some(Uncertainty::LongTransfer { at: *at, bytes: load.bytes, seconds: -load.rest })
    }

    /// The ranks that have waited for a while.
    pub(super) fn waiters(&self) -> impl Iterator<Item = Located<'a>> {
        self.model.job.processes.iter().copied().filter(|at| {
            let RankState { condition, seconds, .. } = self.model.states[at.position];
            condition != Condition::Stopped && seconds >= PATIENCE && !self.model.waits(at.position).is_empty()
        })
    }

    /// Ranks that no active rank can help, though nothing proves that they will wait for ever.
    fn standstill(&self, flaw: Option<Flaw<'a>>) -> Option<Judgement<'a>> {
        let (model, processes) = (self.model, &self.model.job.processes);
        // Where the books are flawed, any rank that can act may be the one that is waited for.
        let can_act = |position| model.condition(position).is_active();
        let can_any_act = (0..processes.len()).any(can_act) || !model.job.missing_ranks().is_empty();
        let is_active = |position| can_act(position) || can_any_act && model.audit.of_process(position).is_some();
        let free = model.graph.reduce(is_active, |hold| hold != Hold::Doubted || !can_any_act);
        let standstill = Standstill { model, free };
        let is_held = |at: &Located| {
            (standstill.is_finished(*at) || !standstill.is_free(*at)) && standstill.waits(*at).next().is_some()
        };
        let waiters: Vec<Located> = self.waiters().filter(is_held).collect();
        let stopped: Vec<Located> = model.those(Condition::Stopped).map(|position| processes[position]).collect();
        if waiters.is_empty() && stopped.is_empty() {
            return None;
        }
        let findings = if !stopped.is_empty() {
            let are_all = stopped.len() + model.those(Condition::Finished).count() == processes.len();
            vec![ranks::stopped(&stopped, are_all && waiters.is_empty() && model.job.missing_ranks().is_empty())]
        } else if standstill.stuck().next().is_some() {
            self.with_buffering(&standstill, rules::findings(&standstill, self.sources))
        } else {
            let mut findings = last_resort::in_finalize(model.job, &waiters);
            first_fault::add(&standstill, &mut findings);
            findings
        };
        // A poll may be waiting for something that MPI knows nothing of, so it stalls only with the whole job.
        let polls = waiters.iter().any(|at| model.condition(at.position) == Condition::Polling);
        let is_busy = |at: &Located| at.process.is_computing();
        let has_hope = waiters.is_empty() || polls && stopped.is_empty() && processes.iter().any(is_busy);
        let is_still = |state: &RankState| state.condition != Condition::Moving && state.at_rest() >= self.stall;
        let is_recorded = |state: &&RankState| state.condition != Condition::Unknown;
        let verdict = if !has_hope && model.states.iter().filter(is_recorded).all(is_still) {
            Verdict::Stalled
        } else if polls && !findings.iter().any(|finding| finding.kind() == FindingKind::NoProgress)
            || !stopped.is_empty()
        {
            Verdict::Waiting
        } else if flaw.is_some() {
            Verdict::Unknown
        } else {
            return None;
        };
        // A wait for requests that were not recorded does not show as a deadlock at all.
        let of_waiter = || waiters.iter().find_map(|at| model.audit.of_process(at.position));
        let uncertainty = flaw.or_else(|| of_waiter().filter(|_| verdict == Verdict::Stalled)).map(Uncertainty::Flaw);
        Some(Judgement { verdict, uncertainty, findings, waiters, free: Some(standstill.free) })
    }

    /// Ranks that wait for others which have not reached `MPI_Init`, or are busy outside MPI or in local calls.
    fn late_ranks(&self, flaw: Option<Flaw<'a>>) -> Option<Judgement<'a>> {
        let job = self.model.job;
        let waiting = |finding, waiters| {
            Some(Judgement {
                uncertainty: flaw.map(Uncertainty::Flaw),
                ..Judgement::new(Verdict::Waiting, vec![finding], waiters)
            })
        };
        let is_starting =
            |at: &Located| [Kind::Init, Kind::SessionInit].iter().any(|kind| is_inside(at.process, *kind));
        let starting: Vec<Located> = self.waiters().filter(is_starting).collect();
        if !starting.is_empty() && !job.missing_ranks().is_empty() && !self.is_partial {
            return waiting(ranks::startup(job, &starting), starting);
        }
        self.stragglers().and_then(|(finding, waiters)| waiting(finding, waiters))
    }

    /// With the ranks that wait for them.
    pub(super) fn stragglers(&self) -> Option<(Finding<'a>, Vec<Located<'a>>)> {
        let (model, job) = (self.model, self.model.job);
        let (followed, reached) = self.awaited_vertices();
        let seconds = |at: &Located| model.states[at.position].seconds;
        let awaited = model.those(Condition::Outside).filter(|position| reached[*position]);
        let mut late: Vec<Located> =
            awaited.map(|position| job.processes[position]).filter(|at| seconds(at) >= PATIENCE).collect();
        late.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        if late.is_empty() {
            let awaited = model.those(Condition::Moving).filter(|position| reached[*position]);
            late.extend(awaited.map(|position| job.processes[position]).filter(|at| makes_only_local_calls(job, *at)));
        }
        let longest = seconds(late.first()?);
        let waiters = self.waiting_for(&late, followed);
        Some((ranks::straggler(waiters.len(), late, longest), waiters))
    }

    /// What is missing for a verdict, if no rank is recorded or some wait for what is not.
    fn what_is_unknown(&self) -> Option<Uncertainty<'a>> {
        let (model, job) = (self.model, self.model.job);
        let (_, reached) = self.awaited_vertices();
        let is_blind = model.those(Condition::Unknown).count() == job.processes.len();
        let is_awaited =
            reached[model.graph.unknown().index()] || model.those(Condition::Unknown).any(|it| reached[it]);
        (is_blind || is_awaited).then_some(())?;
        let unknown: Vec<WorldRank> =
            job.each_missing_rank().chain(model.those(Condition::Unknown).map(|it| job.processes[it].rank())).collect();
        Some(if job.processes.is_empty() {
            Uncertainty::NodeSilent
        } else if unknown.is_empty() {
            Uncertainty::OutsideWorld
        } else {
            Uncertainty::UnknownRanks(unknown)
        })
    }

    /// For each vertex, whether a rank has been waiting for it, by the fewest calls that explain the wait.
    fn awaited_vertices(&self) -> (FollowedCalls, Vec<bool>) {
        match self.awaited(FollowedCalls::Unmatched) {
            reached if self.explains_the_wait(&reached) => (FollowedCalls::Unmatched, reached),
            _ => (FollowedCalls::AlsoMatched, self.awaited(FollowedCalls::AlsoMatched)),
        }
    }

    /// Whether any of the `reached` vertices can go on by itself.
    fn explains_the_wait(&self, reached: &[bool]) -> bool {
        let model = self.model;
        let can_go_on = |position: usize| {
            model.condition(position).is_active() || model.waits(position).iter().any(|it| it.need() == Need::Progress)
        };
        reached[model.graph.unknown().index()] || (0..model.states.len()).any(|at| reached[at] && can_go_on(at))
    }

    /// What `vertex` waits for.
    fn blames(&self, vertex: Vertex, followed: FollowedCalls) -> Vec<Vertex> {
        match self.model.graph.process_of(vertex) {
            Some(position) => {
                let matched = self.model.matched_partners(position).filter(|_| followed == FollowedCalls::AlsoMatched);
                self.model.waits(position).iter().map(|wait| wait.blame()).chain(matched).collect()
            }
            None => self.model.graph.inputs(vertex).collect(),
        }
    }

    /// For each vertex, whether a rank has been waiting for it, directly or not.
    fn awaited(&self, followed: FollowedCalls) -> Vec<bool> {
        flood(self.model.graph.len(), self.waiters().map(|at| Vertex::new(at.position)).collect(), |vertex| {
            self.blames(vertex, followed)
        })
    }

    /// The ranks that wait for one of `late`, directly or not.
    fn waiting_for(&self, late: &[Located], followed: FollowedCalls) -> Vec<Located<'a>> {
        let (length, processes) = (self.model.graph.len(), &self.model.job.processes);
        let mut edges: Vec<(Vertex, Vertex)> = (0..length)
            .map(Vertex::new)
            .flat_map(|from| self.blames(from, followed).into_iter().map(move |to| (to, from)))
            .collect();
        edges.sort_unstable();
        let waiting = |vertex: Vertex| {
            let first = edges.partition_point(|(to, _)| *to < vertex);
            edges[first..].iter().take_while(|(to, _)| *to == vertex).map(|(_, from)| *from).collect()
        };
        let reached = flood(length, late.iter().map(|at| Vertex::new(at.position)).collect(), waiting);
        processes
            .iter()
            .copied()
            .filter(|at| reached[at.position] && !self.model.waits(at.position).is_empty())
            .collect()
    }
}

/// For each of `length` vertices, whether it can be reached from `open`.
fn flood(length: usize, mut open: Vec<Vertex>, next: impl Fn(Vertex) -> Vec<Vertex>) -> Vec<bool> {
    let mut reached = vec![false; length];
    while let Some(vertex) = open.pop() {
        if !std::mem::replace(&mut reached[vertex.index()], true) {
            open.extend(next(vertex));
        }
    }
    reached
}
