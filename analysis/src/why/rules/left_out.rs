//! A collective that some members have entered and others have not, and which of the two have left the common path.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use mpitask_protocol::calls::{Flow, Kind};
use mpitask_protocol::communicator::CommKind;
use mpitask_protocol::snapshot::CollectiveKey;

use super::case::Case;
use super::messages::skipped_send;
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::stacks::{Callers, Detour, is_by_package_alone};
use crate::why::cause::{Cause, Diversion, Stray};
use crate::why::finding::Finding;
use crate::why::participant::Participant;
use crate::why::shared_comms::SharedComm;
use crate::why::waits::{Need, Wait};

/// How many of a knot's collectives are weighed against one another.
const MOST_COLLECTIVES: usize = 16;

/// One collective that members of the knot wait in.
struct LeftOut<'c, 'a> {
    case: &'c Case<'c, 'a>,
    collective: CallRef<'a>,
    /// `None` where members wait for different ones, as for their neighbours.
    shared: Option<&'c SharedComm<'a>>,
    /// All stuck members that are in the collective, in the knot or not.
    entered: Vec<CallRef<'a>>,
    /// By position.
    missing: BTreeMap<usize, Located<'a>>,
}

/// Of the collectives that the knot waits in, the one that members have most plainly left out.
pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_left_out =
        |wait: &Wait| wait.need() == Need::Members || wait.need() == Need::Partner && case.is_for_finished(wait);
    let mut collectives: BTreeMap<_, Vec<(Located, &Wait)>> = BTreeMap::new();
    for (at, wait) in case.waits().filter(|(_, wait)| is_left_out(wait)) {
        let Some(comm) = CallRef::new(at, wait.call).communicator() else { continue };
        let size = comm.local.size.saturating_add(comm.remote.as_ref().map_or(0, |remote| remote.size));
        let breadth = (!matches!(comm.kind, CommKind::Window | CommKind::File { .. }), comm.kind == CommKind::World);
        collectives.entry((size, breadth, comm.id, wait.call.collective_key())).or_default().push((at, wait));
    }
    let candidates =
        collectives.into_iter().take(MOST_COLLECTIVES).map(|((size, ..), waits)| (size, LeftOut::new(case, &waits)));
    let candidates = candidates.filter(|(_, it)| !it.missing.is_empty());
    let plainest = candidates.min_by_key(|(size, it)| (it.is_consequence(), *size, Reverse(it.entered.len())));
    plainest.map(|(_, it)| it.finding()).into_iter().collect()
}

pub fn diversion(case: &Case, culprit: Located) -> Diversion {
    let waits_only_for = |need| case.standstill.waits(culprit).all(|wait| wait.need() == need);
    if case.standstill.is_finished(culprit) {
        Diversion::Finished
    } else if waits_only_for(Need::Message) {
        Diversion::Receiving
    } else if waits_only_for(Need::Receive) {
        Diversion::Sending
    } else {
        Diversion::OtherCalls
    }
}

impl<'c, 'a> LeftOut<'c, 'a> {
    fn new(case: &'c Case<'c, 'a>, waits: &[(Located<'a>, &Wait<'a>)]) -> Self {
        let (at, first) = waits[0];
        let collective = CallRef::new(at, first.call);
        let is_shared =
            first.need() == Need::Members && first.call.function.spec().kind != Kind::Collective(Flow::Neighbors);
        let shared = collective.communicator().and_then(|comm| case.standstill.model.shared_comms.get(&comm.id));
        let shared = shared.filter(|_| is_shared);
        let entry = |participant: &Participant<'a>| {
            let mut calls = case.standstill.waits(*participant.at).map(|wait| CallRef::new(*participant.at, wait.call));
            calls.find(|it| {
                it.call.collective_key() == first.call.collective_key()
                    && it.communicator().is_some_and(|comm| comm.id == participant.comm.id)
            })
        };
        let entered = match shared {
            Some(shared) => shared.participants.iter().filter_map(entry).collect(),
            None => waits.iter().map(|(at, wait)| CallRef::new(*at, wait.call)).collect(),
        };
        let blames: BTreeMap<_, &Wait> = waits.iter().map(|(_, wait)| (wait.blame(), *wait)).collect();
        let missing =
            blames.values().flat_map(|wait| case.standstill.blamed(wait)).map(|at| (at.position, at)).collect();
        Self { case, collective, shared, entered, missing }
    }

    /// The one rank that a send or a receive waits for.
    fn partner(&self, wait: &Wait) -> Option<usize> {
        self.case.standstill.model.graph.process_of(wait.blame()).filter(|_| wait.need() != Need::Members)
    }

    fn waits_only_for(&self, at: Located, is_awaited: impl Fn(usize) -> bool) -> bool {
        !self.case.standstill.is_finished(at)
            && self.case.standstill.waits(at).all(|wait| self.partner(wait).is_some_and(&is_awaited))
    }

    /// Whether the missing members only wait for ranks that have no part in this collective, so that the fault lies there.
    fn is_consequence(&self) -> bool {
        let Some(SharedComm { participants, .. }) = self.shared else { return false };
        let is_outsider = |position| participants.binary_search_by_key(&position, |it| it.at.position).is_err();
        self.missing.values().all(|at| self.waits_only_for(*at, is_outsider))
    }

    /// The missing members, without those that merely wait for another of them.
    fn absent(&self) -> Vec<Located<'a>> {
        let is_held_up = |at: &Located| self.waits_only_for(*at, |position| self.missing.contains_key(&position));
        let tests: [&dyn Fn(&Located) -> bool; 3] =
            [&|at| self.case.standstill.is_finished(*at), &|at| self.case.has(*at) && !is_held_up(at), &|_| true];
        let mut choices = tests.iter().map(|test| self.missing.values().copied().filter(test).collect::<Vec<_>>());
        choices.find(|absent| !absent.is_empty()).unwrap_or_default()
    }

    fn calls_of(&self, at: Located<'a>) -> Vec<CallRef<'a>> {
        let waits: Vec<CallRef> = self.case.standstill.waits(at).map(|wait| CallRef::new(at, wait.call)).collect();
        if waits.is_empty() { CallRef::latest(at).into_iter().collect() } else { waits }
    }

    /// The ranks in the collective that `absent` wait for in a send or a receive.
    fn owing(&self, absent: &[Located<'a>]) -> Vec<Located<'a>> {
        let waits = absent.iter().flat_map(|at| self.case.standstill.waits(*at));
        let transfers = waits.filter(|wait| matches!(wait.need(), Need::Message | Need::Receive));
        let partners: BTreeSet<usize> = transfers.filter_map(|wait| self.partner(wait)).collect();
        self.entered.iter().map(|call| call.at).filter(|at| partners.contains(&at.position)).collect()
    }

    fn detour(&self, calls: &[CallRef]) -> Option<Detour> {
        let traced = calls.iter().find(|call| !call.at.process.stacks().is_empty()).or(calls.first())?;
        Callers::of(traced, self.case.sources).detour
    }

    /// `elsewhere` are the calls of the absent members.
    fn stray(&self, absent: &[Located<'a>], elsewhere: &[CallRef<'a>]) -> Stray<'a> {
        let is_astray = |calls| self.detour(calls).as_ref().is_some_and(Detour::is_telling);
        let are_idle = |calls: &[CallRef]| !calls.is_empty() && calls.iter().all(is_by_package_alone);
        let here = is_astray(&self.entered) || are_idle(elsewhere) && !are_idle(&self.entered);
        let there = is_astray(elsewhere);
        let owing = self.owing(absent);
        if !owing.is_empty() && here == there {
            return Stray::EitherOf { owing };
        }
        let have_entered = match (self.shared, self.collective.call.collective_key()) {
            (Some(shared), Some(CollectiveKey::Number(number))) => {
                shared.participants.iter().filter(|it| it.count() >= number).count()
            }
            (Some(_), Some(CollectiveKey::Like(..))) => self.entered.len(),
            _ => return Stray::Absent,
        };
        // The members that have returned from the collective are on the side of those in it.
        let others = if elsewhere.iter().map(CallRef::key).all_equal() { absent.len() } else { 0 };
        match (here, there) {
            (false, true) => Stray::Absent,
            (true, false) if have_entered <= absent.len() || self.entered.len() == 1 => Stray::Entered,
            _ if 2 * have_entered <= others => Stray::Entered,
            _ if have_entered <= others => Stray::EitherOf { owing: Vec::new() },
            _ => Stray::Absent,
        }
    }

    fn finding(self) -> Finding<'a> {
        let absent = self.absent();
        let elsewhere: Vec<CallRef> = absent.iter().flat_map(|at| self.calls_of(*at)).collect();
        let instead = diversion(self.case, absent[0]);
        let has_entered = |at: &Located| self.entered.iter().any(|call| call.at.position == at.position);
        if let (Diversion::Receiving, [_]) = (instead, &absent[..])
            && let Some(finding) = skipped_send(self.case, &elsewhere, has_entered)
        {
            return finding;
        }
        let entered: Vec<Located> = self.entered.iter().map(|call| call.at).collect();
        let stray = self.stray(&absent, &elsewhere);
        let culprits = match &stray {
            Stray::Absent => absent.clone(),
            Stray::Entered => entered.clone(),
            Stray::EitherOf { owing } => absent.iter().chain(owing).copied().collect(),
        };
        let cause = Cause::CollectiveMissing { collective: self.collective, entered, absent, instead, stray };
        Finding::new(cause, culprits, self.entered.into_iter().chain(elsewhere))
    }
}
