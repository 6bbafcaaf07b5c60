//! Finds the first collective on which the members of a communicator disagree.

use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{CommRank, Peer};
use mpitask_protocol::snapshot::Call;

use super::teams::Seat;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Divergence {
    /// The number of the first collective that members remember differently.
    pub first: Option<u64>,
    /// Their digests show that they already differed before this one, in calls that they have forgotten.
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

impl<'a> Seat<'a> {
    fn runs(&self) -> impl Iterator<Item = &'a CollectiveRun> + use<'a> {
        let count = self.count;
        self.log.into_iter().flat_map(|log| &log.runs).filter(move |run| run.numbers().start <= count)
    }

    pub fn run_at(&self, number: u64) -> Option<&'a CollectiveRun> {
        self.log?.run_at(number).filter(|_| number <= self.count)
    }

    /// The root as a side and a rank on it, which all members of an intercommunicator would name alike.
    pub fn root(&self, call: &Call) -> Option<(u64, CommRank)> {
        match call.transfer.peer? {
            Peer::Rank(rank) => Some((self.comm.peers().signature, rank)),
            Peer::Root => Some((self.comm.local.signature, self.comm.rank)),
            _ => None,
        }
    }

    /// Whether it gives `MPI_PROC_NULL` on an intercommunicator, though it is `root` to another member.
    pub fn declines(&self, call: &Call, root: Option<(u64, CommRank)>) -> bool {
        call.transfer.peer == Some(Peer::Null) && root == Some((self.comm.local.signature, self.comm.rank))
    }
}

pub fn difference((a, ours): (&Seat, &CollectiveRun), (b, theirs): (&Seat, &CollectiveRun)) -> Option<Difference> {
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
pub fn difference_at(seats: &[Seat], number: u64) -> Option<Difference> {
    let calls = || seats.iter().filter_map(|seat| Some((seat, seat.run_at(number)?)));
    let reference = calls().find(|(seat, run)| seat.root(&run.call).is_some()).or(calls().next())?;
    calls().filter_map(|call| difference(reference, call)).min()
}

fn earlier(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

impl Divergence {
    pub fn among(seats: &[Seat]) -> Option<Self> {
        // Members that are far apart remember no collective in common, so there are several references.
        let mut by_count: Vec<&Seat> = seats.iter().filter(|seat| seat.count > 0).collect();
        by_count.sort_by_key(|seat| seat.count);
        let mut references = vec![*by_count.first()?, by_count[by_count.len() / 2], *by_count.last()?];
        let side = references[0].comm.local.signature;
        references.extend(by_count.iter().rfind(|seat| seat.comm.local.signature != side));
        references.dedup_by_key(|seat| (seat.count, seat.comm.local.signature));

        let mut found = Self::default();
        for (reference, seat) in references.iter().flat_map(|reference| seats.iter().map(move |seat| (reference, seat)))
        {
            let Self { first, before } = Self::between(reference, seat);
            found = Self { first: earlier(found.first, first), before: earlier(found.before, before) };
        }
        found.before = found.before.filter(|before| found.first.is_none_or(|first| *before <= first));
        (found != Self::default()).then_some(found)
    }

    fn between(a: &Seat, b: &Seat) -> Self {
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
