//! Makes findings of what ranks have found under `mpitask check`. Each is about some lines, on however many ranks.

use std::collections::BTreeSet;
use std::mem::discriminant;

use itertools::Itertools;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::violation::{Data, Parcel, Rule, Share, Violation};

use super::cause::Cause;
use super::divergence::Difference;
use super::finding::{Finding, Tally};
use super::rules::collectives::{given, of_variants};
use crate::call_ref::CallRef;
use crate::grouping::grouped;
use crate::job::Job;
use crate::process::{Located, RankRef};
use crate::stacks::library_of;

/// Of a collective's members, so many are compared pair by pair.
const MOST_MEMBERS: usize = 1024;

#[derive(Clone, Copy)]
struct Found<'a> {
    at: Located<'a>,
    position: usize,
    violation: &'a Violation,
}

impl<'a> Found<'a> {
    /// The sender's before the receiver's, and the earlier before the later.
    fn calls(&self, job: &Job<'a>) -> Vec<CallRef<'a>> {
        let world = self.at.in_own_world().job;
        let foreign = self
            .violation
            .foreign
            .iter()
            .filter_map(|(rank, call)| Some(CallRef::new(job.resolve(RankRef { job: world, rank: *rank })?, call)));
        foreign.chain(self.violation.own.iter().map(|call| CallRef::new(self.at, call))).collect()
    }

    fn share(&self) -> Option<&'a Share> {
        if let Rule::Collective(share) = &self.violation.rule { Some(share) } else { None }
    }
}

/// The module that has made each call: a library, if that lies between the program's line and MPI.
pub fn makers<'a>(calls: &[CallRef<'a>]) -> impl Iterator<Item = String> {
    calls.iter().filter_map(|CallRef { at, call, .. }| {
        let module = at.books().module_of(at.books().path_of(call).map_or(call.site, |path| path.inner))?;
        Some(String::from_utf8_lossy(&module.path).into_owned())
    })
}

/// The user's own come before those of libraries, and otherwise they are in the order in which the first rank has found them.
pub fn violations<'a>(job: &Job<'a>) -> Vec<Finding<'a>> {
    let of_process = |at: &Located<'a>| {
        let at = *at;
        at.books().violations.iter().enumerate().map(move |(position, violation)| Found { at, position, violation })
    };
    let (shares, others): (Vec<Found>, Vec<Found>) =
        job.processes.iter().flat_map(of_process).partition(|it| it.share().is_some());
    let meetings = grouped(shares, |it| (it.at.in_own_world().job, it.share().map(|share| share.meeting)));
    let collectives = meetings.into_iter().filter_map(|members| Some((of_collective(job, &members)?, members, None)));
    let others = others.into_iter().filter_map(|found| {
        let (calls, rule) = (found.calls(job), &found.violation.rule);
        calls.first()?;
        Some((
            Finding::new(Cause::Violation { rule, calls: calls.clone() }, calls.iter().map(|it| it.at), calls.clone()),
            vec![found],
            Some(discriminant(rule)),
        ))
    });
    let all = collectives.chain(others);
    let lines = |finding: &Finding<'a>| {
        finding.calls.iter().map(|it| (it.call.function, it.at.module_offset(it.call.site))).collect::<BTreeSet<_>>()
    };
    let alike = grouped(all, |(finding, _, rule)| (finding.kind(), *rule, lines(finding)));
    let mut findings: Vec<Finding> = alike
        .into_iter()
        .filter_map(|alike| together(alike.into_iter().map(|(finding, found, _)| (finding, found))))
        .collect();
    findings.sort_by_key(|it| {
        it.tally
            .as_ref()
            .map(|tally| (tally.library.is_some(), tally.violations.iter().map(|(_, position)| *position).min()))
    });
    findings
}

fn together<'a>(mut alike: impl Iterator<Item = (Finding<'a>, Vec<Found<'a>>)>) -> Option<Finding<'a>> {
    let (first, found) = alike.next()?;
    let (others, more): (Vec<_>, Vec<_>) = alike.unzip();
    let all: Vec<Vec<Found>> = [found].into_iter().chain(more).collect();
    let mut finding = first.joined_by(others);
    // The count says that it recurs.
    finding.recurrence = None;
    finding.calls = finding.calls.into_iter().unique_by(|it| (it.at.position, it.key())).collect();
    let libraries: Vec<Option<String>> = finding.calls.iter().map(library_of).collect();
    finding.tally = Some(Tally {
        // All members of a collective have counted it.
        count: all
            .iter()
            .filter_map(|members| members.iter().map(|it| it.violation.count).max())
            .fold(0, u64::saturating_add),
        library: libraries.into_iter().all_equal_value().ok().flatten(),
        violations: all.iter().flatten().map(|it| (it.at.gps(), it.position)).collect(),
    });
    Some(finding)
}

fn of_collective<'a>(job: &Job<'a>, members: &[Found<'a>]) -> Option<Finding<'a>> {
    let parts: Vec<(CallRef, &Share)> =
        members.iter().filter_map(|it| Some((CallRef::new(it.at, it.violation.own.first()?), it.share()?))).collect();
    let (first, _) = parts.first()?;
    let differing = |difference| {
        let made =
            parts.iter().filter_map(|(it, _)| Some((given(job, it.at, it.communicator()?, it.call, difference)?, *it)));
        let made: Vec<_> = made.filter(|(given, _)| *given != super::Given::NullRoot).collect();
        let is_equal = made.iter().map(|(given, _)| given).all_equal()
            || difference == Difference::Function
                && made.iter().map(|(_, it)| it.call.function.spec().family).all_equal();
        (!is_equal).then(|| of_variants(first.communicator()?, first.call.number(), difference, made, false))?
    };
    let unexplained = || {
        let calls: Vec<CallRef> = parts.iter().map(|(call, _)| *call).collect();
        Finding::new(
            Cause::Violation { rule: &members[0].violation.rule, calls: calls.clone() },
            calls.iter().map(|it| it.at),
            calls.clone(),
        )
    };
    let by_header = [Difference::Function, Difference::Root, Difference::Operation].into_iter().find_map(differing);
    Some(by_header.or_else(|| unlike_shares(&parts[..parts.len().min(MOST_MEMBERS)])).unwrap_or_else(unexplained))
}

/// What the member with `share` has among `parcels` for `peer`, in an order that both ends agree on.
fn for_peer<'a>(share: &Share, parcels: &'a [Parcel], (rank, its): (WorldRank, &Share)) -> Vec<&'a Data> {
    let is_peer = share.side.is_none() || share.side != its.side;
    let meant =
        parcels.iter().filter(|parcel| parcel.peer.map_or(is_peer, |peer| peer == rank) && parcel.data.bytes > 0);
    meant.map(|parcel| &parcel.data).sorted_by_key(|data| (data.bytes, data.hash)).collect()
}

/// The members that disagree with the most others are to blame.
fn unlike_shares<'a>(parts: &[(CallRef<'a>, &'a Share)]) -> Option<Finding<'a>> {
    // A member with too many parcels has recorded none.
    let told = || parts.iter().filter(|(_, share)| share.sends.len() + share.receives.len() > 0);
    let unlike =
        told().cartesian_product(told().collect::<Vec<_>>()).filter_map(|((send, sender), (receive, receiver))| {
            let sent = for_peer(sender, &sender.sends, (receive.at.in_own_world().rank, receiver));
            let expected = for_peer(receiver, &receiver.receives, (send.at.in_own_world().rank, sender));
            let mut pairs =
                (0..sent.len().max(expected.len())).map(|nth| (sent.get(nth).copied(), expected.get(nth).copied()));
            let (sent, expected) =
                pairs.find(|(sent, expected)| !sent.zip(*expected).is_some_and(|(a, b)| a.agrees_with(b)))?;
            Some((*send, sent, *receive, expected))
        });
    let unlike: Vec<_> = unlike.collect();
    let quarrels = unlike.iter().flat_map(|(send, _, receive, _)| [send.at.position, receive.at.position]).counts();
    let most = *quarrels.values().max()?;
    let culprits = parts.iter().map(|(call, _)| call.at).filter(|at| quarrels.get(&at.position) == Some(&most));
    let &(send, sent, receive, expected) =
        unlike.iter().min_by_key(|(send, _, receive, _)| send.at.position == receive.at.position)?;
    let calls = parts.iter().map(|(call, _)| *call).filter(|call| quarrels.contains_key(&call.at.position));
    Some(Finding::new(Cause::UnlikeShares { send, sent, receive, expected }, culprits, calls))
}
