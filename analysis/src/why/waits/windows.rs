//! What one-sided calls wait for. Libraries differ in which call of an epoch waits, and a lock call may
//! return before the lock is granted, so none of these waits is firm.

use mpitask_protocol::calls::{EpochStep, Kind};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, CommRank};
use mpitask_protocol::snapshot::{Call, Detail, Epoch};
use rustc_hash::FxHashMap;

use super::{Builder, Need};
use crate::call_ref::CallRef;
use crate::job::Job;
use crate::process::Located;
use crate::why::audit::Flaw;
use crate::why::graph::{Hold, Vertex};

/// A lock on a window: its target (`None` for all) and whether it is exclusive.
type Claim = (CommId, Option<CommRank>, bool);

pub struct Locks<'a> {
    held: FxHashMap<CommId, Vec<(Located<'a>, &'a Epoch)>>,
    /// The holders that are in the way of each claim, and for how long they have been quiet.
    in_the_way: FxHashMap<Claim, Option<(Vertex, f32)>>,
}

fn is_step(epoch: &Epoch, step: EpochStep) -> bool {
    epoch.call.function.spec().kind == Kind::Epoch(step)
}

fn target_of(at: Located, call: &Call) -> Option<CommRank> {
    at.books().peer_rank(&call.transfer)
}

fn overlap(a: Option<CommRank>, b: Option<CommRank>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

/// The epochs of one kind that a process has open on a window.
fn epochs<'a>(at: Located<'a>, window: CommId, step: EpochStep) -> impl Iterator<Item = &'a Epoch> {
    let is_on_it = move |epoch: &Epoch| at.books().communicator(&epoch.call).is_some_and(|its| its.id == window);
    at.books().epochs.iter().filter(move |epoch| is_step(epoch, step) && is_on_it(epoch))
}

/// The calls on a window that a process is in.
fn calls<'a>(at: Located<'a>, window: CommId) -> impl Iterator<Item = &'a Call> {
    let is_on_it = move |call: &&Call| at.books().communicator(call).is_some_and(|its| its.id == window);
    at.books().current_calls().filter(is_on_it)
}

/// The locks of `holder`'s that `call` on `window` may have to wait for.
pub fn locks_in_the_way<'a>(
    holder: Located<'a>,
    window: CommId,
    call: CallRef,
) -> impl Iterator<Item = &'a Epoch> + use<'a> {
    let target = target_of(call.at, call.call);
    epochs(holder, window, EpochStep::Lock).filter(move |epoch| overlap(target_of(holder, &epoch.call), target))
}

impl<'a> Locks<'a> {
    pub fn new(job: &Job<'a>) -> Self {
        let mut held: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for at in &job.processes {
            for epoch in at.books().epochs.iter().filter(|epoch| is_step(epoch, EpochStep::Lock)) {
                let Some(window) = at.books().communicator(&epoch.call) else { continue };
                // One that is in a call to the same target may itself be waiting for the lock.
                let contends = |call: &Call| {
                    !call.function.spec().is_collective() && overlap(target_of(*at, call), target_of(*at, &epoch.call))
                };
                if !calls(*at, window.id).any(contends) {
                    held.entry(window.id).or_default().push((*at, epoch));
                }
            }
        }
        Self { held, in_the_way: FxHashMap::default() }
    }
}

impl<'a> Builder<'a, '_> {
    fn holders(&mut self, claim @ (window, target, exclusive): Claim) -> Option<(Vertex, f32)> {
        if let Some(known) = self.locks.in_the_way.get(&claim) {
            return *known;
        }
        let held = self.locks.held.get(&window).into_iter().flatten();
        let conflicting = held
            .filter(|(at, epoch)| (exclusive || epoch.is_exclusive()) && overlap(target_of(*at, &epoch.call), target));
        let holders: Vec<Vertex> = conflicting.map(|(at, _)| Vertex::new(at.position)).collect();
        let quiet = self.quiet(holders.iter().copied());
        let found = (!holders.is_empty()).then(|| (self.graph.any(Hold::Firm, holders), quiet));
        *self.locks.in_the_way.entry(claim).or_insert(found)
    }

    pub(super) fn add_one_sided(&mut self, at: Located<'a>, call: &'a Call, window: &'a Communicator) -> Vertex {
        let (kind, target) = (call.function.spec().kind, target_of(at, call));
        let helper = match target {
            Some(target) => self.vertex_of(self.job.peer(window, target)),
            None => self.any_peer(at, window).0,
        };
        let own_lock = locks_in_the_way(at, window.id, CallRef::new(at, call)).next().map(|epoch| epoch.is_exclusive());
        let locking = (kind == Kind::Epoch(EpochStep::Lock)).then_some(call.detail == Some(Detail::ExclusiveLock));
        if let Some((holders, quiet)) =
            locking.or(own_lock).and_then(|exclusive| self.holders((window.id, target, exclusive)))
        {
            let quiet = quiet.min(self.quiet([Vertex::new(at.position), helper]));
            let vertex = self.graph.any(Hold::Soft(quiet), [holders, helper]);
            return self.wait(call, Need::Lock, vertex, holders);
        }
        let (partners, step) = match kind {
            // The call's group is recorded only once the library has accepted it.
            Kind::Epoch(EpochStep::Start) => {
                let vertex = self.soft(at, &[helper]);
                return self.wait(call, Need::Partner, vertex, vertex);
            }
            Kind::Epoch(EpochStep::Wait) => (window.exposed_to.as_ref(), EpochStep::Complete),
            _ if epochs(at, window.id, EpochStep::Start).next().is_some() => {
                (window.accessing.as_ref(), EpochStep::Post)
            }
            _ => (None, EpochStep::Flush),
        };
        let members = partners.into_iter().flat_map(Group::members).map(|rank| self.job.process(rank?));
        let partners: Vec<_> =
            members.map(|it| (self.vertex_of(it), it.and_then(|partner| is_late(partner, step, at, window)))).collect();
        let those =
            |answer| partners.iter().filter(|(_, is_late)| *is_late == answer).map(|it| it.0).collect::<Vec<_>>();
        // One that has done its part may still have to help the data along.
        let all: Vec<Vertex> = partners.iter().map(|(vertex, _)| *vertex).collect();
        let (vertex, blamed) = match (those(Some(true)), those(None)) {
            (late, _) if !late.is_empty() => (self.soft(at, &all), late),
            (_, unknown) if !unknown.is_empty() => {
                let any = self.graph.any(Hold::Firm, all);
                (self.doubted(Flaw::UncountedEpochs(at, window), any), unknown)
            }
            _ => {
                let vertex = self.underway(helper);
                return self.wait(call, Need::Progress, vertex, helper);
            }
        };
        let blame = self.graph.any(Hold::Firm, blamed);
        self.wait(call, Need::Partner, vertex, blame)
    }
}

/// Whether `partner` has yet to take `step`, its post or its complete, for the present epoch of `at` on `window`.
/// `None` if that is not known: an epoch that is closed may be over or not have begun, and only counts tell which.
fn is_late(partner: Located, step: EpochStep, at: Located, window: &Communicator) -> Option<bool> {
    let theirs = partner.books().all_communicators().find(|theirs| theirs.id == window.id)?;
    let names_us = |group: &Option<Group>| group.as_ref().is_some_and(|group| group.contains(at.rank()));
    if step == EpochStep::Post {
        let posts = theirs.posts?;
        return Some(!names_us(&theirs.exposed_to) || posts < window.starts?);
    }
    let starts = theirs.starts?;
    let is_open = epochs(partner, window.id, EpochStep::Start).next().is_some();
    let is_completing = calls(partner, window.id).any(|call| call.function.spec().kind == Kind::Epoch(step));
    let completes = starts.saturating_sub((is_open && !is_completing).into());
    Some(!names_us(&theirs.accessing) || completes < window.posts?)
}
