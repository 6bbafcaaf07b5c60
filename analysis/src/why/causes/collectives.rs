//! Collectives that members disagree on, leave out, or make from two threads at once.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::calls::{Flow, Kind as CallKind, Making};
use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::communicator::CommKind;
use mpitask_protocol::ids::{CommId, Peer, Tag};
use mpitask_protocol::snapshot::Activity;

use super::{Case, whereabouts};
use crate::datatype::measures;
use crate::job::{Job, Located};
use crate::text::{join, ordinal};
use crate::why::divergence::{Difference, difference_at};
use crate::why::finding::{Finding, Kind, Mention, Subject};
use crate::why::knots::Standstill;
use crate::why::teams::{Seat, Team};
use crate::why::waits::{Need, Wait};

/// How many ways of making one collective a summary lists.
const MOST_CAMPS: usize = 3;

pub fn thread_conflicts<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let conflict = |at: &Located<'a>| {
        let inside = at.books().threads.iter().filter_map(|thread| match &thread.activity {
            Activity::Inside(call) if call.number().is_some() => Some(call),
            _ => None,
        });
        let comm = inside.clone().find(|a| inside.clone().filter(|b| a.comm == b.comm).count() > 1)?.comm;
        let sites: Vec<Mention> = inside.filter(|call| call.comm == comm).map(|call| Mention::new(*at, call)).collect();
        let label = case.comm_phrase(*at, sites[0].call);
        let summary = format!(
            "Thread conflict on {label}: {} threads of rank {} are in collectives at once.",
            sites.len(),
            at.rank()
        );
        let advice = "let one thread make the collectives, or give each thread its own communicator with MPI_Comm_dup.";
        Some(Finding::new(Kind::ThreadConflict, summary, advice, [*at], sites))
    };
    case.knot.members.iter().filter_map(conflict).collect()
}

/// The communicators on which members of the knot wait in collectives that differ.
pub fn mismatches<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let model = case.standstill.model;
    let comms = case.waits_for(Need::Agreement).filter_map(|(at, wait)| Mention::new(at, wait.call).communicator());
    let comms: BTreeSet<(u32, CommId)> = comms.map(|comm| (comm.local.size, comm.id)).collect();
    comms.into_iter().filter_map(|(_, id)| mismatch(model.job, model.teams.get(&id)?)).collect()
}

/// Collectives that differed and still returned give ranks different data, and so a hang anywhere later.
/// That goes before any finding that only says who waits for whom.
pub fn add_earlier_mismatch<'a>(standstill: &Standstill<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let model = standstill.model;
    let is_involved =
        |team: &&Team| team.divergence.is_some() && team.seats.iter().any(|seat| !standstill.is_free(seat.at));
    let order =
        |team: &&Team| (team.divergence.and_then(|it| it.first).is_none(), team.seats.len(), team.seats[0].comm.id);
    let is_told =
        findings.iter().any(|finding| matches!(finding.kind, Kind::CollectiveMismatch | Kind::ThreadConflict));
    let team = model.teams.values().filter(is_involved).min_by_key(order).filter(|_| !is_told);
    let Some(finding) = team.and_then(|team| mismatch(model.job, team)) else { return };
    let is_vague = |other: &Finding| match other.kind {
        Kind::NoProgress => true,
        Kind::Cycle | Kind::CollectiveMissing | Kind::MissingSend | Kind::MissingReceive => !finding.sites.is_empty(),
        _ => false,
    };
    findings.insert(findings.iter().position(is_vague).unwrap_or(findings.len()), finding);
}

/// What a member does in the respect in which they differ, as the forms for one rank and for several.
fn stance(job: &Job, seat: &Seat, run: &CollectiveRun, difference: Difference) -> Option<([&'static str; 2], String)> {
    let (call, gives) = (&run.call, ["gives", "give"]);
    Some(match difference {
        Difference::Function => (["calls", "call"], call.function.name().trim_end_matches("_c").to_owned()),
        Difference::Root => {
            let root = match call.transfer.peer? {
                Peer::Rank(root) => job.world_rank(seat.comm, seat.comm.peers(), root),
                Peer::Root => Some(seat.at.rank()),
                _ => return Some((gives, "MPI_PROC_NULL".to_owned())),
            };
            (gives, root.map_or("another root".to_owned(), |root| format!("root {root}")))
        }
        Difference::Size => {
            let size = call.transfer.datatype.and_then(|datatype| measures(seat.at.books(), datatype));
            let bytes = size.zip(call.transfer.count).map(|(measures, count)| measures.size.saturating_mul(count));
            (gives, bytes.map_or("another size".to_owned(), |bytes| format!("{bytes} bytes")))
        }
        Difference::Operation => (gives, call.op().map_or("an operation of the program's", |op| op.name()).to_owned()),
    })
}

fn mismatch<'a>(job: &Job, team: &Team<'a>) -> Option<Finding<'a>> {
    let (divergence, comm) = (team.divergence?, job.comm_phrase(Some(team.seats.first()?.comm)));
    let Some((number, difference)) = divergence.first.and_then(|at| Some((at, difference_at(&team.seats, at)?))) else {
        let summary = format!(
            "Collective mismatch on {comm}: members disagreed before collective {}, in calls that are no longer remembered.",
            divergence.before?
        );
        let advice = "check that all members make the same collectives, with the same root, operation and size.";
        return Some(Finding::new(
            Kind::CollectiveMismatch,
            summary,
            advice,
            team.seats.iter().map(|seat| seat.at),
            [],
        ));
    };
    let mut camps: BTreeMap<_, Vec<Mention>> = BTreeMap::new();
    let calls = || team.seats.iter().filter_map(|seat| Some((seat, seat.run_at(number)?)));
    let root = calls().find_map(|(seat, run)| seat.root(&run.call));
    // On an intercommunicator, the rest of the root's group rightly names no root.
    let is_bystander = |(seat, run): &(&Seat, &CollectiveRun)| {
        difference == Difference::Root && seat.root(&run.call).is_none() && !seat.declines(&run.call, root)
    };
    for (seat, run) in calls().filter(|call| !is_bystander(call)) {
        let site = Mention::new(seat.at, &run.call);
        let mut pending = seat.at.books().current_calls().chain(seat.at.books().requests.iter().map(|it| &it.call));
        let is_in_it = pending.any(|call| (call.comm, call.number()) == (run.call.comm, Some(number)));
        if let Some(stance) = stance(job, seat, run, difference) {
            camps.entry(stance).or_default().push(if is_in_it { site } else { site.noting("returned") });
        }
    }
    let mut camps: Vec<_> = camps.into_iter().collect();
    camps.sort_by_key(|(_, sites)| (sites.len(), sites[0].at.rank()));
    let has_majority = matches!(&camps[..], [.., (_, second), (_, first)] if first.len() > second.len());
    let culprits =
        camps[..camps.len() - usize::from(has_majority)].iter().flat_map(|(_, sites)| sites).map(|site| site.at);

    let told = camps.iter().rev().take(MOST_CAMPS).rev().map(|(([one, several], what), sites)| {
        format!("{} {what}", Subject::of(sites.iter().map(|site| site.at)).does(one, several))
    });
    let function = camps.first()?.1[0].call.function.name();
    let (which, advice) = match difference {
        Difference::Function => (
            String::new(),
            "make all members call the same collectives in the same order; check loop counts and branches on the rank.",
        ),
        Difference::Root if team.seats[0].comm.remote.is_some() => (
            format!(" ({function})"),
            "the root must give MPI_ROOT, the rest of its group MPI_PROC_NULL, and the other group the root's rank.",
        ),
        Difference::Root => (format!(" ({function})"), "give the same root on all members."),
        Difference::Size => {
            (format!(" ({function})"), "give counts and datatypes that come to the same size on all members.")
        }
        Difference::Operation => (format!(" ({function})"), "give the same operation on all members."),
    };
    let more = if camps.len() > MOST_CAMPS { ", and others differ too" } else { "" };
    let earlier = if divergence.before.is_some() {
        " They also differed earlier, in calls that are no longer remembered."
    } else {
        ""
    };
    let summary = format!(
        "Collective mismatch on {comm}, in its {} collective{which}: {}{more}.{earlier}",
        ordinal(number),
        join(told, ", ")
    );
    Some(Finding::new(
        Kind::CollectiveMismatch,
        summary,
        advice,
        culprits,
        camps.iter().flat_map(|(_, sites)| sites).copied(),
    ))
}

/// Two leaders in `MPI_Intercomm_create` that name each other, under different tags.
pub fn leaders_with_different_tags<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_leader = |wait: &Wait| wait.call.function.spec().kind == CallKind::NewComm(Making::Bridge);
    let leaders: Vec<_> = case.waits_for(Need::Partner).filter(|(_, wait)| is_leader(wait)).collect();
    let ([(a, ours), (b, theirs)], 2) = (&leaders[..], case.knot.members.len()) else { return Vec::new() };
    let [Some(Tag::Value(our_tag)), Some(Tag::Value(their_tag))] = [ours, theirs].map(|it| it.call.sent_half().tag)
    else {
        return Vec::new();
    };
    let summary = format!(
        "Tag mismatch in MPI_Intercomm_create: rank {} gives tag {our_tag}, rank {} gives tag {their_tag}.",
        a.rank(),
        b.rank()
    );
    let sites = [Mention::new(*a, ours.call), Mention::new(*b, theirs.call)];
    let finding = Finding::new(Kind::TagMismatch, summary, "give the same tag in both groups.", [*a, *b], sites);
    (our_tag != their_tag).then_some(finding).into_iter().collect()
}

/// All stuck members that are in the collective of `waits`, in the knot or not.
fn entrants<'a>(case: &Case<'_, 'a>, waits: &[(Located<'a>, &Wait<'a>)]) -> Vec<Mention<'a>> {
    let (at, first) = waits[0];
    // Elsewhere in a neighbourhood collective, members wait for other neighbours.
    let is_shared =
        first.need == Need::Members && first.call.function.spec().kind != CallKind::Collective(Flow::Neighbors);
    let team = at.books().communicator(first.call).and_then(|comm| case.standstill.model.teams.get(&comm.id));
    let Some(team) = team.filter(|_| is_shared) else {
        return waits.iter().map(|(at, wait)| Mention::new(*at, wait.call)).collect();
    };
    let entry = |seat: &Seat<'a>| {
        let mut calls = case.standstill.waits(seat.at).map(|wait| Mention::new(seat.at, wait.call));
        calls.find(|it| {
            it.call.number() == first.call.number() && it.communicator().is_some_and(|comm| comm.id == seat.comm.id)
        })
    };
    team.seats.iter().filter_map(entry).collect()
}

fn advice_on_absence(case: &Case, culprit: Located) -> &'static str {
    let waits_only_for = |need| case.standstill.waits(culprit).all(|wait| wait.need == need);
    if case.standstill.is_finished(culprit) {
        "look for a branch, a shorter loop, an early return or an exception that takes a rank past this call; on errors call MPI_Abort."
    } else if waits_only_for(Need::Message) {
        "send the awaited message before the collective; if none is due, remove the receive."
    } else if waits_only_for(Need::Receive) {
        "post the receive before the collective, or send with MPI_Isend and wait after it."
    } else {
        "every member must make the call, even one with nothing to contribute, and in the same order as its other calls."
    }
}

/// Of the collectives that the knot waits in, the one that members have most plainly left out.
pub fn missing_members<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_left_out =
        |wait: &Wait| wait.need == Need::Members || wait.need == Need::Partner && case.is_for_finished(wait);
    let mut meetings: BTreeMap<_, Vec<(Located, &Wait)>> = BTreeMap::new();
    for (at, wait) in case.waits().filter(|(_, wait)| is_left_out(wait)) {
        let Some(comm) = Mention::new(at, wait.call).communicator() else { continue };
        let size = comm.local.size.saturating_add(comm.remote.as_ref().map_or(0, |remote| remote.size));
        let breadth =
            (size, !matches!(comm.kind, CommKind::Window | CommKind::File { .. }), comm.kind == CommKind::World);
        meetings.entry((breadth, comm.id, wait.call.number())).or_default().push((at, wait));
    }
    let Some((_, waits)) =
        meetings.into_iter().min_by_key(|((breadth, ..), waits)| (*breadth, std::cmp::Reverse(waits.len())))
    else {
        return Vec::new();
    };
    let blames: BTreeMap<_, &Wait> = waits.iter().map(|(_, wait)| (wait.blame, *wait)).collect();
    let missing: BTreeMap<usize, Located> =
        blames.values().flat_map(|wait| case.standstill.blamed(wait)).map(|at| (at.position, at)).collect();
    // A member that waits for another missing member is held up itself.
    let is_held_up = |at: &Located| {
        let peer =
            |wait: &Wait| case.standstill.model.graph.process_of(wait.blame).filter(|_| wait.need != Need::Members);
        !case.standstill.is_finished(*at)
            && case.standstill.waits(*at).all(|wait| peer(wait).is_some_and(|it| missing.contains_key(&it)))
    };
    let tests: [&dyn Fn(&Located) -> bool; 3] =
        [&|at| case.standstill.is_finished(*at), &|at| case.has(*at) && !is_held_up(at), &|_| true];
    let mut choices = tests.iter().map(|test| missing.values().copied().filter(test).collect::<Vec<_>>());
    let Some(culprits) = choices.find(|culprits| !culprits.is_empty()) else { return Vec::new() };

    let ((at, wait), subject) = (waits[0], Subject::of(culprits.iter().copied()));
    let mut sites = entrants(case, &waits);
    let summary = format!(
        "Collective left out on {}: {} in {}, but {subject} {} and never entered it.",
        case.comm_phrase(at, wait.call),
        Subject::of(sites.iter().map(|site| site.at)).does("waits", "wait"),
        wait.call.function.name(),
        whereabouts(&subject, &culprits),
    );
    let advice = advice_on_absence(case, culprits[0]);
    for at in &culprits {
        let earlier = sites.len();
        sites.extend(case.standstill.waits(*at).map(|wait| Mention::new(*at, wait.call)));
        sites.extend(Mention::latest(*at).filter(|_| sites.len() == earlier));
    }
    vec![Finding::new(Kind::CollectiveMissing, summary, advice, culprits, sites)]
}
