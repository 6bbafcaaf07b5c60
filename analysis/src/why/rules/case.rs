//! One knot, as the rules look at it.

use crate::call_ref::CallRef;
use crate::process::Located;
use crate::sources::Sources;
use crate::why::graph::Vertex;
use crate::why::knots::{Knot, Standstill};
use crate::why::waits::{Need, Wait};

/// Where a rule compares each wait with much else, it takes only so many of a rank's.
const MOST_WAITS: usize = 32;

/// One knot under examination.
pub struct Case<'c, 'a> {
    pub standstill: &'c Standstill<'c, 'a>,
    pub knot: &'c Knot<'a>,
    /// Whether a vertex stands for a rank that has finished.
    pub touches_finished: &'c dyn Fn(Vertex) -> bool,
    pub sources: &'c dyn Sources,
}

impl<'c, 'a> Case<'c, 'a> {
    pub fn waits(&self) -> impl Iterator<Item = (Located<'a>, &'c Wait<'a>)> {
        self.knot.members.iter().flat_map(|at| self.standstill.waits(*at).map(move |wait| (*at, wait)))
    }

    /// As [`Self::waits`], but only the first few of each rank.
    pub fn first_waits(&self) -> impl Iterator<Item = (Located<'a>, &'c Wait<'a>)> {
        self.knot.members.iter().flat_map(|at| self.standstill.waits(*at).take(MOST_WAITS).map(move |wait| (*at, wait)))
    }

    /// The receives and probes among [`Self::first_waits`].
    pub fn first_receives(&self) -> impl Iterator<Item = CallRef<'a>> {
        self.first_waits()
            .filter(|(_, wait)| wait.need() == Need::Message)
            .map(|(at, wait)| CallRef::new(at, wait.call))
    }

    pub fn waits_for(&self, need: Need) -> impl Iterator<Item = (Located<'a>, &'c Wait<'a>)> {
        self.waits().filter(move |(_, wait)| wait.need() == need)
    }

    pub fn is_for_finished(&self, wait: &Wait) -> bool {
        (self.touches_finished)(wait.blame())
    }

    pub fn has(&self, at: Located) -> bool {
        self.knot.members.binary_search_by_key(&at.rank(), Located::rank).is_ok()
    }
}
