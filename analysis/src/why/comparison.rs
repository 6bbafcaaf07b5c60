//! A communicator's collectives side by side, up to the one at which its members part.

use std::ops::RangeInclusive;

use mpitask_protocol::communicator::Communicator;

use super::analyze::WaitAnalysis;
use super::diagnosis::Verdict;
use super::participant::Participant;
use super::shared_comms::SharedComm;
use crate::call_ref::CallRef;
use crate::grouping::grouped;
use crate::process::Located;

/// How many collectives are shown before the one at which members part.
const BEFORE: u64 = 2;
const MOST_SETS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disagreement {
    /// Members made this collective differently.
    Differ(u64),
    /// Members differed before this collective, in calls that they have forgotten.
    DifferedBefore(u64),
    /// Some members have entered this collective, and some have not.
    Missing(u64),
}

pub struct CollectiveComparison<'a> {
    pub comm: &'a Communicator,
    pub members: usize,
    pub disagreement: Option<Disagreement>,
    pub numbers: RangeInclusive<u64>,
    /// The smallest first. Of many, those just before the largest are left out.
    pub sets: Vec<MemberSet<'a>>,
    pub sets_left_out: usize,
}

/// Members that made the same calls.
pub struct MemberSet<'a> {
    pub members: Vec<Located<'a>>,
    /// One for each of [`CollectiveComparison::numbers`].
    pub steps: Vec<Participation<'a>>,
}

pub enum Participation<'a> {
    Made(Vec<CallRef<'a>>),
    Forgotten,
    /// With what the members do instead, if this is the first collective that they have not entered.
    NotEntered(Vec<CallRef<'a>>),
}

impl<'a> WaitAnalysis<'a> {
    /// Compares at most `most` communicators, those whose members disagree first. Also gives how many have collectives.
    pub fn comparisons(&self, most: usize) -> (Vec<CollectiveComparison<'a>>, usize) {
        let shared_comms = self
            .model
            .shared_comms
            .values()
            .filter(|shared_comm| shared_comm.participants.iter().any(|participant| participant.count() > 0));
        let mut shared_comms: Vec<_> =
            shared_comms.map(|shared_comm| (self.disagreement(shared_comm), shared_comm)).collect();
        shared_comms.sort_by_key(|(disagreement, shared_comm)| {
            let gravity =
                disagreement.map_or(2, |disagreement| matches!(disagreement, Disagreement::Missing(_)).into());
            (
                gravity,
                shared_comm.participants.len(),
                shared_comm.participants[0].at.position,
                shared_comm.participants[0].comm.id,
            )
        });
        (
            shared_comms
                .iter()
                .take(most)
                .map(|(disagreement, shared_comm)| self.comparison(shared_comm, *disagreement))
                .collect(),
            shared_comms.len(),
        )
    }

    fn disagreement(&self, shared_comm: &SharedComm) -> Option<Disagreement> {
        let (least, most) = counts(shared_comm).into_inner();
        // Ranks that move are read at different moments.
        let is_behind = least < most && shared_comm.is_numbered && self.diagnosis.verdict != Verdict::Progressing;
        let divergence = shared_comm.divergence.unwrap_or_default();
        let differs =
            divergence.first.map(Disagreement::Differ).or(divergence.before.map(Disagreement::DifferedBefore));
        differs.or(is_behind.then(|| Disagreement::Missing(least + 1)))
    }

    fn comparison(&self, shared_comm: &SharedComm<'a>, disagreement: Option<Disagreement>) -> CollectiveComparison<'a> {
        let last = match disagreement {
            Some(Disagreement::Differ(at) | Disagreement::DifferedBefore(at) | Disagreement::Missing(at)) => at,
            None => *counts(shared_comm).start().max(&1),
        };
        let numbers = last.saturating_sub(BEFORE).max(1)..=last;
        let mut sets = grouped(&shared_comm.participants, |participant| {
            let made = |number| {
                participant.run_at(number).map(|run| {
                    (CallRef::new(*participant.at, &run.call).key(), run.signature, participant.root(&run.call))
                })
            };
            let instead = CallRef::latest(*participant.at).filter(|_| participant.count() < last).map(|it| it.key());
            (numbers.clone().map(made).collect::<Vec<_>>(), participant.count().min(last), instead)
        });
        sets.sort_by_key(Vec::len);
        let sets_left_out = sets.len().saturating_sub(MOST_SETS);
        sets.drain(sets.len() - 1 - sets_left_out..sets.len() - 1);
        let set = |participants: &Vec<&Participant<'a>>| MemberSet {
            members: participants.iter().map(|participant| *participant.at).collect(),
            steps: numbers.clone().map(|number| participation(participants, number)).collect(),
        };
        CollectiveComparison {
            comm: shared_comm.participants[0].comm,
            members: shared_comm.participants.len(),
            disagreement,
            sets: sets.iter().map(set).collect(),
            numbers,
            sets_left_out,
        }
    }
}

fn participation<'a>(participants: &[&Participant<'a>], number: u64) -> Participation<'a> {
    let made = |it: &&Participant<'a>| Some(CallRef::new(*it.at, &it.run_at(number)?.call));
    match number.checked_sub(participants[0].count()) {
        Some(1) => Participation::NotEntered(participants.iter().filter_map(|it| CallRef::latest(*it.at)).collect()),
        Some(2..) => Participation::NotEntered(Vec::new()),
        _ => match participants.iter().filter_map(made).collect::<Vec<_>>() {
            calls if calls.is_empty() => Participation::Forgotten,
            calls => Participation::Made(calls),
        },
    }
}

/// From the fewest collectives that a member has entered to the most.
fn counts(shared_comm: &SharedComm) -> RangeInclusive<u64> {
    let counts = || shared_comm.participants.iter().map(|participant| participant.count());
    counts().min().unwrap_or(0)..=counts().max().unwrap_or(0)
}
