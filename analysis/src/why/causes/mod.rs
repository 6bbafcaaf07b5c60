//! Names the fault in each knot. Several descriptions may be true of one, and the most specific is given.

mod collectives;
mod cycle;
mod messages;
mod near_miss;
pub mod ranks;

use mpitask_protocol::snapshot::Call;

pub use self::collectives::add_earlier_mismatch;
use self::near_miss::Strength;
pub use self::near_miss::nearest;
use super::condition::Condition;
use super::finding::{Finding, Kind, Mention, Subject};
use super::knots::{Knot, Standstill};
use super::waits::{Need, Wait, locks_in_the_way};
use crate::job::Located;

/// One knot under examination.
struct Case<'c, 'a> {
    standstill: &'c Standstill<'c, 'a>,
    knot: &'c Knot<'a>,
    /// For each vertex, whether it stands for a rank that has finished.
    touches_finished: &'c [u64],
}

/// Where an explanation is looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// In knots that wait for no other.
    Roots,
    /// It is a fault whatever else is wrong.
    Anywhere,
}

type Explanation = for<'c, 'a> fn(&Case<'c, 'a>) -> Vec<Finding<'a>>;

/// The most specific first.
const EXPLANATIONS: [(Explanation, Reach); 12] = [
    (collectives::thread_conflicts, Reach::Anywhere),
    (locks_held, Reach::Roots),
    (messages::unstarted_requests, Reach::Roots),
    (collectives::mismatches, Reach::Anywhere),
    (|case| near_miss::findings(case, Strength::Strong), Reach::Anywhere),
    (|case| near_miss::findings(case, Strength::Weak), Reach::Roots),
    (collectives::leaders_with_different_tags, Reach::Anywhere),
    (messages::missing_partners, Reach::Anywhere),
    (messages::unreceived_probes, Reach::Anywhere),
    (no_progress, Reach::Roots),
    (collectives::missing_members, Reach::Roots),
    (cycle::findings, Reach::Roots),
];

/// The causes, the likeliest first. Empty if all that are stuck wait for a rank that has crashed.
pub fn findings<'a>(standstill: &Standstill<'_, 'a>) -> Vec<Finding<'a>> {
    let model = standstill.model;
    let touching = |condition| model.graph.spread(|position| (model.condition(position) == condition).into(), 0);
    let (touches_finished, touches_crashed) = (touching(Condition::Finished), touching(Condition::Crashed));
    let mut found = Vec::new();
    for knot in &standstill.knots() {
        let case = Case { standstill, knot, touches_finished: &touches_finished };
        let is_root = knot.is_root && !case.waits().any(|(_, wait)| touches_crashed[wait.blame.index()] != 0);
        if is_root || knot.members.len() > 1 || case.waits().any(|(_, wait)| case.is_for_finished(wait)) {
            let applying =
                EXPLANATIONS.iter().enumerate().filter(|(_, (_, reach))| is_root || *reach == Reach::Anywhere);
            let mut explained = applying.map(|(order, (explain, _))| ((!is_root, order), explain(&case)));
            found.extend(explained.find(|(_, findings)| !findings.is_empty()));
        }
    }
    found.sort_by_key(|(order, _)| *order);
    let mut findings = Finding::merge(found.into_iter().flat_map(|(_, findings)| findings).collect());
    add_earlier_mismatch(standstill, &mut findings);
    findings
}

impl<'c, 'a> Case<'c, 'a> {
    fn waits(&self) -> impl Iterator<Item = (Located<'a>, &'c Wait<'a>)> {
        self.knot.members.iter().flat_map(|at| self.standstill.waits(*at).map(move |wait| (*at, wait)))
    }

    fn waits_for(&self, need: Need) -> impl Iterator<Item = (Located<'a>, &'c Wait<'a>)> {
        self.waits().filter(move |(_, wait)| wait.need == need)
    }

    fn is_for_finished(&self, wait: &Wait) -> bool {
        self.touches_finished[wait.blame.index()] != 0
    }

    fn has(&self, at: Located) -> bool {
        self.knot.members.binary_search_by_key(&at.rank(), Located::rank).is_ok()
    }

    fn comm_phrase(&self, at: Located<'a>, call: &'a Call) -> String {
        self.standstill.model.job.comm_phrase(Mention::new(at, call).communicator())
    }
}

/// What some stuck or finished ranks are doing instead, such as `is in MPI_Barrier`.
fn whereabouts(subject: &Subject, ranks: &[Located]) -> String {
    let current = |at: &Located| at.books().current_calls().next().map(|it| it.function);
    match ranks.first().map(current).filter(|first| ranks.iter().all(|at| current(at) == *first)) {
        Some(Some(function)) if function.spec().polls() => {
            format!("{} with {}", subject.pick("polls", "poll"), function.name())
        }
        Some(Some(function)) => format!("{} in {}", subject.pick("is", "are"), function.name()),
        Some(None) => format!("{} finalized", subject.pick("has", "have")),
        None => format!("{} elsewhere", subject.pick("is", "are")),
    }
}

fn locks_held<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let Some((waiter, first)) = case.waits_for(Need::Lock).next() else { return Vec::new() };
    let waits: Vec<Mention> = case.waits_for(Need::Lock).map(|(at, wait)| Mention::new(at, wait.call)).collect();
    let mut distinct: Vec<_> = case.waits_for(Need::Lock).collect();
    distinct.sort_by_key(|(_, wait)| wait.blame);
    distinct.dedup_by_key(|(_, wait)| wait.blame);

    let (mut holders, mut sites) = (Vec::new(), Vec::new());
    for (at, wait) in distinct {
        let Some(window) = Mention::new(at, wait.call).communicator() else { continue };
        for holder in case.standstill.blamed(wait) {
            let locks = locks_in_the_way(holder, window.id, wait.call);
            sites.extend(locks.map(|epoch| Mention::new(holder, &epoch.call).noting("holds the lock")));
            holders.push(holder);
        }
    }
    let subject = Subject::of(holders.iter().copied());
    let summary = format!(
        "Lock held on {}: {} a lock that {}, and {}.",
        case.comm_phrase(waiter, first.call),
        subject.does("holds", "hold"),
        Subject::of(waits.iter().map(|it| it.at)).does("needs", "need"),
        whereabouts(&subject, &holders),
    );
    sites.extend(holders.iter().filter_map(|holder| Mention::latest(*holder)).chain(waits));
    let advice = "unlock before waiting for other ranks, and take several locks in the same order everywhere.";
    vec![Finding::new(Kind::LockHeld, summary, advice, holders, sites)]
}

fn no_progress<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let waits: Vec<Mention> = case.waits_for(Need::Progress).map(|(at, wait)| Mention::new(at, wait.call)).collect();
    if waits.is_empty() { Vec::new() } else { vec![ranks::no_progress(waits)] }
}
