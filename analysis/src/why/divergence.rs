//! Finds the first collective on which the members of a communicator disagree.

use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::snapshot::Call;

use super::participant::Participant;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Divergence {
    /// The number of the first collective that members remember differently.
    pub first: Option<u64>,
    /// The members' digests show that they already differed before this collective, in calls that they have forgotten.
    pub before: Option<u64>,
}

/// What two members disagree on, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Function,
    Root,
    Size,
    Operation,
}

pub fn difference(
    (a, ours): (&Participant, &CollectiveRun),
    (b, theirs): (&Participant, &CollectiveRun),
) -> Option<Difference> {
    let has_size = |call: &Call| call.transfer.datatype != Some(TypeRef::Unknown);
    let (our_root, their_root) = (a.root(&ours.call), b.root(&theirs.call));
    let is_declined = a.declines(&ours.call, their_root) || b.declines(&theirs.call, our_root);
    if ours.call.function.spec().family != theirs.call.function.spec().family {
        Some(Difference::Function)
    } else if is_declined || our_root.zip(their_root).is_some_and(|(ours, theirs)| ours != theirs) {
        Some(Difference::Root)
    } else if ours.signature == theirs.signature {
        None
    } else if ours.call.op() != theirs.call.op() {
        Some(Difference::Operation)
    } else {
        (has_size(&ours.call) && has_size(&theirs.call)).then_some(Difference::Size)
    }
}

/// The gravest difference in collective `number`, among the members that remember it.
pub fn difference_at(participants: &[Participant], number: u64) -> Option<Difference> {
    let calls = || participants.iter().filter_map(|participant| Some((participant, participant.run_at(number)?)));
    let reference = calls().find(|(participant, run)| participant.root(&run.call).is_some()).or(calls().next())?;
    calls().filter_map(|call| difference(reference, call)).min()
}

fn earlier(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

impl Divergence {
    pub fn among(participants: &[Participant]) -> Option<Self> {
        // Members that are far apart remember no collective in common, so there are several references.
        let mut by_count: Vec<&Participant> =
            participants.iter().filter(|participant| participant.count() > 0).collect();
        by_count.sort_by_key(|participant| participant.count());
        let mut references = vec![*by_count.first()?, by_count[by_count.len() / 2], *by_count.last()?];
        let side = references[0].comm.local.signature;
        references.extend(by_count.iter().rfind(|participant| participant.comm.local.signature != side));
        references.dedup_by_key(|participant| (participant.count(), participant.comm.local.signature));

        let mut found = Self::default();
        for (reference, participant) in
            references.iter().flat_map(|reference| participants.iter().map(move |participant| (reference, participant)))
        {
            let Self { first, before } = Self::between(reference, participant);
            found = Self { first: earlier(found.first, first), before: earlier(found.before, before) };
        }
        found.before = found.before.filter(|before| found.first.is_none_or(|first| *before <= first));
        (found != Self::default()).then_some(found)
    }

    fn between(a: &Participant, b: &Participant) -> Self {
        // Like ranks share one log. Only on an intercommunicator does its meaning depend on the member.
        if a.log.map(std::ptr::from_ref) == b.log.map(std::ptr::from_ref)
            && a.comm.remote.is_none()
            && b.comm.remote.is_none()
            && a.comm.local.signature == b.comm.local.signature
        {
            return Self::default();
        }
        let is_trusted = a.at.books().losses.is_empty() && b.at.books().losses.is_empty();
        let mut found = Self::default();
        let (mut ours, mut theirs) = (a.runs().peekable(), b.runs().peekable());
        while let (Some(&our), Some(&their), None) = (ours.peek(), theirs.peek(), found.first) {
            let (our_numbers, their_numbers) = (our.numbers(), their.numbers());
            let start = our_numbers.start.max(their_numbers.start);
            if start < our_numbers.end.min(their_numbers.end) {
                if is_trusted && our.digest_before(start) != their.digest_before(start) {
                    found.before.get_or_insert(start);
                }
                found.first = difference((a, our), (b, their)).map(|_| start);
            }
            if our_numbers.end <= their_numbers.end {
                ours.next()
            } else {
                theirs.next()
            };
        }
        found
    }
}
