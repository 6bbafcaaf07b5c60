//! Reduces the graph under each verdict's rules.

use mpitask_protocol::calls::{Kind as CallKind, Making};
use mpitask_protocol::snapshot::Call;

use super::audit::Flaw;
use super::causes::{self, ranks};
use super::condition::{Condition, Doubt, Standing, is_inside};
use super::finding::{Finding, Kind};
use super::graph::{Hold, Vertex};
use super::knots::Standstill;
use super::waits::{Model, Need};
use super::{Circumstances, GRACE, PATIENCE, Verdict};
use crate::job::{Located, MOST_RANKS};
use crate::mention::Subject;
use crate::ranges;
use crate::text::{bytes, spoken};

/// A verdict, before the graph is folded.
pub struct Judgement<'a> {
    pub verdict: Verdict,
    pub reservation: Option<String>,
    pub findings: Vec<Finding<'a>>,
    pub waiters: Vec<Located<'a>>,
    /// If given, only the waits that are not free in it count.
    pub free: Option<Vec<bool>>,
}

impl<'a> Judgement<'a> {
    fn new(verdict: Verdict, findings: Vec<Finding<'a>>, waiters: Vec<Located<'a>>) -> Self {
        Self { verdict, reservation: None, findings, waiters, free: None }
    }
}

/// Which calls lead from a waiting rank to those that it waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trail {
    /// A partner that has made its call is seldom the one that is late.
    Unmatched,
    /// But a large message may move only while its sender is inside MPI.
    AlsoMatched,
}

/// What is taken to leave a rank free that seems stuck.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heed {
    Nothing,
    /// The flaws that the audit has found.
    Flaws,
    /// Also what the rank itself may still do.
    Doubts,
}

pub struct Judge<'m, 'a> {
    pub model: &'m Model<'a>,
    pub(super) circumstances: Circumstances,
    /// A send that the library would buffer may then be held up by the network.
    pub is_network_stuck: bool,
}

impl<'m, 'a> Judge<'m, 'a> {
    /// Who is stuck for good, if libraries make no use of their freedom after `seconds`.
    pub fn stuck_after(&self, seconds: f64, heed: Heed) -> Standstill<'m, 'a> {
        let is_active = |position: usize| {
            let Standing { condition, doubt, .. } = self.model.standings[position];
            let is_idle = || self.model.waits(position).is_empty();
            let is_polling = || {
                let mut calls = self.model.job.processes[position].books().current_calls();
                calls.any(|call| call.function.spec().polls())
            };
            condition.is_active()
                || condition == Condition::Polling
                || condition == Condition::Stopped && (is_idle() || is_polling())
                || heed >= Heed::Flaws && self.model.audit.of_process(position).is_some()
                || heed >= Heed::Doubts && doubt.is_some()
        };
        let holds = |hold| match hold {
            Hold::Firm => true,
            Hold::Soft(quiet) => f64::from(quiet) >= seconds && !self.is_network_stuck,
            Hold::Underway => false,
            Hold::Doubted => heed == Heed::Nothing,
        };
        Standstill { model: self.model, free: self.model.graph.reduce(is_active, holds) }
    }

    fn deadlock(&self) -> Option<Judgement<'a>> {
        let standstill = self.stuck_after(GRACE, Heed::Flaws);
        let waiters: Vec<Located> = standstill.stuck().collect();
        waiters.first()?;
        let findings = causes::findings(&standstill);
        let reservation = self.reservation(&standstill);
        Some(Judgement { verdict: Verdict::Deadlock, reservation, findings, waiters, free: Some(standstill.free) })
    }

    /// Why a deadlock is not certain.
    fn reservation(&self, standstill: &Standstill) -> Option<String> {
        let stall = self.circumstances.stall.max(GRACE);
        if self.circumstances.is_partial {
            return Some("a node did not answer".to_owned());
        } else if self.stuck_after(stall, Heed::Doubts).stuck().next().is_some() {
            return None;
        }
        let involved = || self.model.job.processes.iter().filter(|at| !standstill.is_free(**at));
        let doubt_of = |at: &Located| self.model.standings[at.position].doubt;
        let Some(doubt) = involved().find_map(doubt_of) else {
            let is_sending = standstill.stuck().any(|at| standstill.waits(at).any(|wait| wait.need == Need::Receive));
            let freedom = if is_sending { "buffer a send" } else { "let a rank out of its call early" };
            return Some(format!(
                "the library may still {freedom}; that is ruled out after {} without a move",
                spoken(stall)
            ));
        };
        let subject = Subject::of(involved().filter(|at| doubt_of(at) == Some(doubt)).copied());
        Some(match doubt {
            Doubt::SleepingThread => {
                format!("{} a sleeping thread that could still call MPI", subject.does("has", "have"))
            }
            Doubt::ComputingThread => format!("{} a thread that still computes", subject.does("has", "have")),
            Doubt::Timer => format!("{} a handler for SIGALRM, which could call MPI", subject.does("has", "have")),
            Doubt::FailedCollective => format!("a collective of {subject} has failed, so the record is incomplete"),
            Doubt::Stopped => format!("{} stopped, and a debugger may change what happens", subject.does("is", "are")),
        })
    }

    /// The flaw in the books that keeps this from being called a deadlock.
    fn flaw(&self) -> Option<Flaw<'a>> {
        let model = self.model;
        let of_process = |at: &Located| model.audit.of_process(at.position);
        if model.doubted.is_empty() && !model.job.processes.iter().any(|at| of_process(at).is_some()) {
            return None;
        }
        let standstill = self.stuck_after(GRACE, Heed::Nothing);
        standstill.stuck().next()?;
        let of_waits = model.doubted.iter().filter(|(vertex, _)| !standstill.free[vertex.index()]).map(|it| it.1);
        // Ids that are mixed up also make strangers.
        let of_wait = || of_waits.min_by_key(|flaw| matches!(flaw, Flaw::Stranger(..)));
        let involved = model.job.processes.iter().filter(|at| !standstill.is_free(**at));
        involved.filter_map(of_process).next().or_else(of_wait)
    }

    pub fn judge(&self) -> Judgement<'a> {
        if let Some(deadlock) = self.deadlock() {
            return deadlock;
        }
        let flaw = self.flaw();
        let mut judgement = self.standstill(flaw.is_some()).unwrap_or_else(|| self.waiting());
        // A wait for requests that were not recorded does not show as a deadlock at all.
        let of_waiter = || judgement.waiters.iter().find_map(|at| self.model.audit.of_process(at.position));
        if let Some(flaw) = flaw.or_else(|| of_waiter().filter(|_| judgement.verdict == Verdict::Stalled)) {
            judgement.reservation = Some(format!("no deadlock can be proved, as {}", flaw.explain(self.model.job)));
            if judgement.verdict == Verdict::Progressing {
                (judgement.verdict, judgement.waiters) = (Verdict::Unknown, self.waiters().collect());
            }
        } else if judgement.verdict == Verdict::Unknown && self.is_closed_and_still() {
            judgement.verdict = Verdict::Stalled;
            judgement.reservation =
                Some("no deadlock can be proved, as a member of a large communicator has no record of it".to_owned());
        } else if let Some(reason) = self.long_transfer().filter(|_| judgement.verdict == Verdict::Progressing) {
            judgement = Judgement::new(Verdict::Waiting, Vec::new(), self.waiters().collect());
            judgement.reservation = Some(reason);
        }
        judgement
    }

    /// Whether every rank has long been stuck, and no process outside the job can help. A member that analysis could
    /// not place in a rebuilt group is then one of those ranks.
    fn is_closed_and_still(&self) -> bool {
        let (job, standings) = (self.model.job, &self.model.standings);
        let looks_outward = |at: &Located| {
            let is_inside_one = |making| is_inside(at.process, CallKind::NewComm(making));
            let is_on_unknown = |call: &Call| call.comm.is_some() && at.books().communicator(call).is_none();
            at.process.identity.knows_other_worlds
                || [Making::Connect, Making::Spawn].into_iter().any(is_inside_one)
                || at.books().current_calls().chain(at.books().requests.iter().map(|it| &it.call)).any(is_on_unknown)
        };
        let is_rebuilt = |at: &Located| at.books().communicators.values().any(|comm| comm.needs_rebuilding());
        job.missing_ranks().is_empty()
            && standings.iter().all(|it| !it.condition.is_active() && it.at_rest() >= self.circumstances.stall)
            && job.processes.iter().any(is_rebuilt)
            && !job.processes.iter().any(looks_outward)
    }

    /// If no rank shows any work, and only the size of a transfer speaks against a hang.
    fn long_transfer(&self) -> Option<String> {
        let standings = &self.model.standings;
        standings.iter().all(|standing| standing.idle >= GRACE && !standing.condition.is_active()).then_some(())?;
        let loads = self.model.job.processes.iter().zip(standings).filter_map(|(at, it)| Some((at, it.load?)));
        let (at, load) = loads.filter(|(_, load)| load.rest < 0.0).min_by(|a, b| a.1.rest.total_cmp(&b.1.rest))?;
        let (size, time) = (bytes(load.bytes), spoken(-load.rest));
        Some(format!("rank {} has {size} in matched calls, which may take another {time} to move", at.rank()))
    }

    /// The ranks that have waited for a while.
    fn waiters(&self) -> impl Iterator<Item = Located<'a>> {
        self.model.job.processes.iter().copied().filter(|at| {
            let Standing { condition, seconds, .. } = self.model.standings[at.position];
            condition != Condition::Stopped && seconds >= PATIENCE && !self.model.waits(at.position).is_empty()
        })
    }

    /// Ranks that no active rank can help, though nothing proves that they will wait for ever.
    fn standstill(&self, is_flawed: bool) -> Option<Judgement<'a>> {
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
            causes::findings(&standstill)
        } else {
            let mut findings = ranks::stuck_in_finalize(model.job, &waiters);
            causes::add_earlier_mismatch(&standstill, &mut findings);
            findings
        };
        // A poll may be waiting for something that MPI knows nothing of, so it stalls only with the whole job.
        let polls = waiters.iter().any(|at| model.condition(at.position) == Condition::Polling);
        let is_busy = |at: &Located| at.process.is_computing();
        let has_hope = waiters.is_empty() || polls && stopped.is_empty() && processes.iter().any(is_busy);
        let is_still = |standing: &Standing| {
            standing.condition != Condition::Moving && standing.at_rest() >= self.circumstances.stall
        };
        let is_recorded = |standing: &&Standing| standing.condition != Condition::Unknown;
        let verdict = if !has_hope && model.standings.iter().filter(is_recorded).all(is_still) {
            Verdict::Stalled
        } else if polls && !findings.iter().any(|finding| finding.kind == Kind::NoProgress) || !stopped.is_empty() {
            Verdict::Waiting
        } else if is_flawed {
            Verdict::Unknown
        } else {
            return None;
        };
        Some(Judgement { free: Some(standstill.free), ..Judgement::new(verdict, findings, waiters) })
    }

    fn waiting(&self) -> Judgement<'a> {
        let (model, job) = (self.model, self.model.job);
        let is_starting =
            |at: &Located| [CallKind::Init, CallKind::SessionInit].iter().any(|kind| is_inside(at.process, *kind));
        let starting: Vec<Located> = self.waiters().filter(is_starting).collect();
        if !starting.is_empty() && !job.missing_ranks().is_empty() && !self.circumstances.is_partial {
            return Judgement::new(Verdict::Waiting, vec![ranks::startup(job, &starting)], starting);
        }
        let (trail, reached) = match self.awaited(Trail::Unmatched) {
            reached if self.explains_the_wait(&reached) => (Trail::Unmatched, reached),
            _ => (Trail::AlsoMatched, self.awaited(Trail::AlsoMatched)),
        };
        let seconds = |at: &Located| model.standings[at.position].seconds;
        let awaited = |condition| {
            model
                .those(condition)
                .filter(|position| reached[*position])
                .map(|position| job.processes[position])
                .collect::<Vec<_>>()
        };
        let mut late = awaited(Condition::Outside);
        late.retain(|at| seconds(at) >= PATIENCE);
        late.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        if let Some(first) = late.first() {
            let waiters = self.waiting_for(&late, trail);
            let finding = ranks::straggler(&waiters, &late, seconds(first));
            return Judgement::new(Verdict::Waiting, vec![finding], waiters);
        }
        let is_blind = model.those(Condition::Unknown).count() == job.processes.len();
        if !is_blind && !reached[model.graph.unknown().index()] && awaited(Condition::Unknown).is_empty() {
            return Judgement::new(Verdict::Progressing, Vec::new(), Vec::new());
        }
        let unknown: Vec<u32> = job
            .missing_ranks()
            .into_iter()
            .flatten()
            .take(MOST_RANKS)
            .chain(model.those(Condition::Unknown).map(|it| job.processes[it].rank().0))
            .collect();
        let reservation = if job.is_unmonitored() {
            "it was started without `mpitask run`, so only its stacks on this host are known".to_owned()
        } else if unknown.is_empty() {
            "ranks wait for a process outside their world, or on a communicator that was not recorded".to_owned()
        } else {
            format!("too little is known of {}", ranges::briefly(unknown))
        };
        Judgement {
            reservation: Some(reservation),
            ..Judgement::new(Verdict::Unknown, Vec::new(), self.waiters().collect())
        }
    }

    /// Whether any of the `reached` vertices can go on by itself.
    fn explains_the_wait(&self, reached: &[bool]) -> bool {
        let model = self.model;
        let can_go_on = |position: usize| {
            model.condition(position).is_active() || model.waits(position).iter().any(|it| it.need == Need::Progress)
        };
        reached[model.graph.unknown().index()] || (0..model.standings.len()).any(|at| reached[at] && can_go_on(at))
    }

    /// What `vertex` waits for.
    fn blames(&self, vertex: Vertex, trail: Trail) -> Vec<Vertex> {
        match self.model.graph.process_of(vertex) {
            Some(position) => {
                let matched = self.model.matched_partners(position).filter(|_| trail == Trail::AlsoMatched);
                self.model.waits(position).iter().map(|wait| wait.blame).chain(matched).collect()
            }
            None => self.model.graph.inputs(vertex).collect(),
        }
    }

    /// For each vertex, whether a rank has been waiting for it, directly or not.
    fn awaited(&self, trail: Trail) -> Vec<bool> {
        flood(self.model.graph.len(), self.waiters().map(|at| Vertex::new(at.position)).collect(), |vertex| {
            self.blames(vertex, trail)
        })
    }

    /// The ranks that wait for one of `late`, directly or not.
    fn waiting_for(&self, late: &[Located], trail: Trail) -> Vec<Located<'a>> {
        let (length, processes) = (self.model.graph.len(), &self.model.job.processes);
        let mut edges: Vec<(Vertex, Vertex)> = (0..length)
            .map(Vertex::new)
            .flat_map(|from| self.blames(from, trail).into_iter().map(move |to| (to, from)))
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
