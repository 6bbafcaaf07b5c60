//! Counts the violations of each rule by the lines that commit them, and publishes the first of each.
#![forbid(unsafe_code)]

use std::mem::discriminant;
use std::time::{Duration, Instant};

use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::{Rule, Violation};
use rustc_hash::FxHashMap;

use super::state::Checker;

/// Of each rule, a rank keeps so many. Beyond the first number, it no longer tells the same lines on other ranks apart.
const MOST_KEPT: [usize; 2] = [64, 128];
/// A count that has only grown is published no more often.
const PERIOD: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Violations {
    all: Vec<Violation>,
    positions: FxHashMap<u64, usize>,
    published: Option<Instant>,
}

impl Checker {
    /// `calls` are in the order in which they were made. `lines` tells collectives apart by the calls of all their members.
    pub fn report(&mut self, rule: Rule, calls: &[(WorldRank, Call)], lines: u64) {
        let Violations { all, positions, published } = &mut self.books.violations;
        let places: Vec<_> = calls.iter().map(|(_, call)| (call.function, call.site, call.path)).collect();
        let coarse = fingerprint((discriminant(&rule), places, lines));
        let exact = fingerprint((coarse, calls.iter().map(|(rank, _)| *rank).collect::<Vec<_>>()));
        let kept = || all.iter().filter(|it| discriminant(&it.rule) == discriminant(&rule)).count();
        let known = positions.get(&exact).or_else(|| positions.get(&coarse).filter(|_| kept() >= MOST_KEPT[0]));
        if let Some(known) = known.copied() {
            all.get_mut(known).into_iter().for_each(|violation| violation.count += 1);
            if published.is_some_and(|at| at.elapsed() < PERIOD) && all.get(known).is_some_and(|it| it.count > 64) {
                return;
            }
        } else if kept() < MOST_KEPT[1] {
            positions.extend([(exact, all.len()), (coarse, all.len())]);
            let (own, foreign): (Vec<_>, Vec<_>) = calls.iter().copied().partition(|(rank, _)| *rank == self.own_rank);
            own.iter().for_each(|(_, call)| self.rank.objects().store.hold_objects_of(call));
            all.push(Violation { rule, foreign, own: own.into_iter().map(|(_, call)| call).collect(), count: 1 });
        } else {
            return;
        }
        self.publish();
    }

    pub fn report_own(&mut self, rule: Rule, call: Call) {
        self.report(rule, &[(self.own_rank, call)], 0);
    }

    pub fn publish(&mut self) {
        self.rank.objects().store.set_violations(&self.books.violations.all);
        self.books.violations.published = Some(Instant::now());
    }
}
