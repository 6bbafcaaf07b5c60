//! Names the fault in each knot. Several descriptions may be true of one, and the most specific is given.

mod case;
pub mod collectives;
mod counts;
mod cycle;
pub mod first_fault;
mod groups;
pub mod last_resort;
pub mod launch;
mod left_out;
mod messages;
mod near_miss;
pub mod ranks;
mod receives;
mod recovered;
mod shifts;
mod tallies;
mod threads;

use self::case::Case;
use self::near_miss::Strength;
pub use self::near_miss::nearest;
use super::cause::Cause;
use super::condition::Condition;
use super::finding::Finding;
use super::knots::Standstill;
use super::waits::{Need, locks_in_the_way};
use crate::call_ref::{CallNote, CallRef};
use crate::sources::Sources;

/// Where a rule is tried.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// In knots that wait for no other.
    Roots,
    /// The rule finds a fault whatever else is wrong.
    Anywhere,
}

type Rule = for<'c, 'a> fn(&Case<'c, 'a>) -> Vec<Finding<'a>>;

/// The most specific first.
const RULES: [(Rule, Reach); 16] = [
    (threads::collectives_at_once, Reach::Anywhere),
    (locks_held, Reach::Roots),
    (messages::unstarted_requests, Reach::Roots),
    (collectives::mismatches, Reach::Anywhere),
    (receives::findings, Reach::Roots),
    (|case| near_miss::findings(case, Strength::Strong), Reach::Anywhere),
    (|case| near_miss::findings(case, Strength::Weak), Reach::Roots),
    (collectives::leaders_with_different_tags, Reach::Anywhere),
    (launch::world_of_one, Reach::Roots),
    (messages::missing_partners, Reach::Anywhere),
    (messages::unreceived_probes, Reach::Anywhere),
    (groups::findings, Reach::Roots),
    (threads::gil_held, Reach::Roots),
    (last_resort::findings, Reach::Roots),
    (left_out::findings, Reach::Roots),
    (cycle::findings, Reach::Roots),
];

/// For a job without the shim. The others rest on its history.
const RULES_WITHOUT_HISTORY: [(Rule, Reach); 5] = [
    (recovered::collective_mismatch, Reach::Roots),
    (recovered::tag_mismatches, Reach::Roots),
    (messages::missing_partners, Reach::Roots),
    (left_out::findings, Reach::Roots),
    (cycle::findings, Reach::Roots),
];

/// The causes, the likeliest first. Empty if all that are stuck wait for a rank that has crashed.
pub fn findings<'a>(standstill: &Standstill<'_, 'a>, sources: &dyn Sources) -> Vec<Finding<'a>> {
    let model = standstill.model;
    let touching = |condition| model.graph.spread(move |position| model.condition(position) == condition, false);
    let (touches_finished, touches_crashed) = (touching(Condition::Finished), touching(Condition::Crashed));
    let (mut found, rules) = (Vec::new(), if model.job.is_unmonitored() { &RULES_WITHOUT_HISTORY[..] } else { &RULES });
    for knot in &standstill.knots(|at| standstill.waits(at).any(|wait| touches_finished(wait.blame()))) {
        let case = Case { standstill, knot, touches_finished: &touches_finished, sources };
        let is_root = knot.is_root && !case.waits().any(|(_, wait)| touches_crashed(wait.blame()));
        if is_root || knot.members.len() > 1 || case.waits().any(|(_, wait)| case.is_for_finished(wait)) {
            let applying = rules.iter().enumerate().filter(|(_, (_, reach))| is_root || *reach == Reach::Anywhere);
            let mut applied = applying.map(|(order, (rule, _))| ((!is_root, order), rule(&case)));
            found.extend(applied.find(|(_, findings)| !findings.is_empty()));
        }
    }
    found.sort_by_key(|(order, _)| *order);
    let mut findings = Finding::merge(found.into_iter().flat_map(|(_, findings)| findings).collect());
    first_fault::add(standstill, &mut findings);
    findings
}

fn locks_held<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let waits: Vec<CallRef> = case.waits_for(Need::Lock).map(|(at, wait)| CallRef::new(at, wait.call)).collect();
    if waits.is_empty() {
        return Vec::new();
    }
    let mut distinct: Vec<_> = case.waits_for(Need::Lock).collect();
    distinct.sort_by_key(|(_, wait)| wait.blame());
    distinct.dedup_by_key(|(_, wait)| wait.blame());

    let (mut holders, mut sites) = (Vec::new(), Vec::new());
    for (at, wait) in distinct {
        let Some(window) = CallRef::new(at, wait.call).communicator() else { continue };
        for holder in case.standstill.blamed(wait) {
            let locks = locks_in_the_way(holder, window.id, CallRef::new(at, wait.call));
            sites.extend(locks.map(|epoch| CallRef::new(holder, &epoch.call).noting(CallNote::HoldsLock)));
            holders.push(holder);
        }
    }
    sites.extend(holders.iter().filter_map(|holder| CallRef::latest(*holder)).chain(waits.iter().copied()));
    vec![Finding::new(Cause::LockHeld { holders: holders.clone(), waits }, holders, sites)]
}
