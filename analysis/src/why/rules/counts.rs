//! Members that disagree on a count in a collective such as `MPI_Gatherv`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::Wrapping;
use std::ops::Range;

use mpitask_protocol::fingerprint;
use mpitask_protocol::member_counts::{Amounts, MemberCounts};

use super::collectives::call_at;
use crate::why::cause::{Amount, Cause};
use crate::why::finding::Finding;
use crate::why::participant::Participant;
use crate::why::shared_comms::SharedComm;

/// How many receivers are compared with each of their senders, which keeps the work linear.
const MOST_RECEIVERS: usize = 64;

type Member<'m, 'a> = (&'m Participant<'a>, &'a MemberCounts);

/// The positions of the members in each run, and their bytes.
fn spans(amounts: &Amounts, size: usize) -> impl Iterator<Item = (Range<usize>, Wrapping<u64>)> {
    amounts.runs.iter().scan(0, move |end, run| {
        let start = std::mem::replace(end, size.min(*end + run.members as usize));
        Some((start..*end, Wrapping(run.bytes)))
    })
}

/// The members that may not expect what is sent to them. Each compares one sum, in which every sender has a weight of its own.
fn suspects<'s, 'm, 'a>(members: &'s [Member<'m, 'a>], size: usize) -> impl Iterator<Item = &'s Member<'m, 'a>> {
    let (mut weights, mut sent) = (vec![Wrapping(0u64); size + 1], vec![Wrapping(0u64); size + 1]);
    let weight = |participant: &Participant| Wrapping(fingerprint(participant.rank().0) | 1);
    for (participant, counts) in members {
        weights[participant.rank().0 as usize + 1] = weight(participant);
        for (span, bytes) in spans(&counts.sent, size) {
            sent[span.start] += weight(participant) * bytes;
            sent[span.end] -= weight(participant) * bytes;
        }
    }
    for position in 1..=size {
        (weights[position], sent[position]) =
            (weights[position] + weights[position - 1], sent[position] + sent[position - 1]);
    }
    members.iter().filter(move |(participant, counts)| {
        let rank = participant.rank();
        let expected =
            spans(&counts.received, size).map(|(span, bytes)| (weights[span.end] - weights[span.start]) * bytes);
        // What a rank gives for itself may be in place, and then means nothing.
        let own = |amounts: &Amounts| weight(participant) * Wrapping(amounts.bytes_of(rank).unwrap_or(0));
        expected.sum::<Wrapping<u64>>() - own(&counts.received) != sent[rank.0 as usize] - own(&counts.sent)
    })
}

fn mismatch<'a>(number: u64, members: &[Member<'_, 'a>], size: usize) -> Option<Finding<'a>> {
    let mut pairs = Vec::new();
    for (receiver, expecting) in suspects(members, size).take(MOST_RECEIVERS) {
        for (sender, sending) in members.iter().filter(|(sender, _)| sender.rank() != receiver.rank()) {
            let amount = |amounts: &Amounts, member| {
                Some(Amount { bytes: amounts.bytes_of(member)?, item_size: amounts.item_size })
            };
            let amounts = amount(&sending.sent, receiver.rank()).zip(amount(&expecting.received, sender.rank()));
            pairs.extend(
                amounts
                    .filter(|(sent, expected)| sent.bytes != expected.bytes)
                    .map(|amounts| (*sender, *receiver, amounts)),
            );
        }
    }
    let (sender, receiver, (sent, expected)) = *pairs.first()?;
    let ends = || pairs.iter().flat_map(|(sender, receiver, _)| [*sender.at, *receiver.at]);
    // A rank that disagrees with several others, which agree among themselves, is the one that is wrong.
    let is_in_all = |at: &crate::Located| ends().filter(|end| end.position == at.position).count() == pairs.len();
    let common: Vec<_> = [*sender.at, *receiver.at].into_iter().filter(is_in_all).collect();
    let (send, receive) = (call_at(sender, number)?, call_at(receiver, number)?);
    let cause = Cause::CountMismatch { send, sent, receive, expected, other_pairs: pairs.len() - 1 };
    Some(Finding::new(cause, if common.is_empty() { ends().collect() } else { common }, [send, receive]))
}

/// The first of the remembered collectives in which counts differ, with its number.
pub fn finding<'a>(shared_comm: &SharedComm<'a>) -> Option<(u64, Finding<'a>)> {
    let size = shared_comm.participants.len();
    let mut collectives: BTreeMap<u64, Vec<Member>> = BTreeMap::new();
    for participant in shared_comm.participants.iter().filter(|it| (it.rank().0 as usize) < size) {
        let books = participant.at.books();
        let is_of_it = |counts: &&MemberCounts| {
            books.communicator_by_id(counts.comm).is_some_and(|it| it.id == participant.comm.id)
        };
        books
            .member_counts
            .iter()
            .filter(is_of_it)
            .for_each(|it| collectives.entry(it.number).or_default().push((participant, it)));
    }
    collectives.into_iter().find_map(|(number, members)| {
        let functions: BTreeSet<_> =
            members.iter().filter_map(|(it, _)| Some(it.run_at(number)?.call.function.spec().family)).collect();
        Some((number, mismatch(number, &members, size).filter(|_| functions.len() == 1)?))
    })
}
