//! Separates causes from victims: the stuck ranks that wait for one another, and for no other stuck rank.

use rustc_hash::FxHashMap;

use super::components::for_each_component;
use super::condition::Condition;
use super::graph::Vertex;
use super::waits::{Need, Wait, WaitModel};
use crate::process::Located;

/// A model, and which of its vertices can be freed.
pub struct Standstill<'m, 'a> {
    pub model: &'m WaitModel<'a>,
    pub free: Vec<bool>,
}

/// Stuck ranks that each wait for all the others, or that all wait in the same way for ranks that have ended.
pub struct Knot<'a> {
    pub members: Vec<Located<'a>>,
    /// The knot waits for no other stuck rank, but for those that have finished or crashed.
    pub is_root: bool,
}

impl<'m, 'a> Standstill<'m, 'a> {
    pub fn is_free(&self, at: Located) -> bool {
        self.free[at.position]
    }

    fn is_stuck(&self, position: usize) -> bool {
        !self.free[position] && !matches!(self.model.condition(position), Condition::Finished | Condition::Crashed)
    }

    pub fn stuck(&self) -> impl Iterator<Item = Located<'a>> {
        self.model.job.processes.iter().copied().filter(|at| self.is_stuck(at.position))
    }

    /// The waits of `at`'s that cannot end.
    pub fn waits(&self, at: Located) -> impl Iterator<Item = &'m Wait<'a>> + use<'_, 'm, 'a> {
        self.model.waits(at.position).iter().filter(|wait| !self.free[wait.vertex.index()])
    }

    /// The ranks that `wait` is for, and that cannot come.
    pub fn blamed(&self, wait: &Wait) -> Vec<Located<'a>> {
        let processes = self.model.graph.processes_in(wait.blame()).into_iter();
        processes.map(|position| self.model.job.processes[position]).filter(|at| !self.is_free(*at)).collect()
    }

    pub fn is_finished(&self, at: Located) -> bool {
        self.model.condition(at.position) == Condition::Finished
    }

    /// Roots first. A rank that merely waits for a knot is left out, unless it `is_wanted`.
    pub fn knots(&self, is_wanted: impl Fn(Located<'a>) -> bool) -> Vec<Knot<'a>> {
        let (graph, processes) = (&self.model.graph, &self.model.job.processes);
        let leads_on = graph.spread(|position| self.is_stuck(position), false);
        let blames = |vertex| {
            let of_waits = graph.process_of(vertex).into_iter().flat_map(|position| self.waits(processes[position]));
            of_waits.map(|wait| wait.blame()).chain(graph.inputs(vertex)).filter(|target| leads_on(*target))
        };
        let mut knots = Vec::new();
        for_each_component(
            graph.len(),
            blames,
            self.stuck().map(|at| Vertex::new(at.position)),
            |vertices, is_root| {
                let members = vertices.iter().filter_map(|vertex| Some(processes[graph.process_of(*vertex)?]));
                let (mut some, count) = (members.clone(), members.clone().count());
                if some.next().is_some_and(|first| is_root || count > 1 || is_wanted(first)) {
                    let mut members: Vec<Located> = members.collect();
                    members.sort_by_cached_key(|at| (at.rank(), at.position));
                    members.shrink_to_fit();
                    knots.push(Knot { members, is_root });
                }
            },
        );
        knots.sort_by_cached_key(|knot| (!knot.is_root, knot.members[0].rank(), knot.members[0].position));
        self.join_alike(knots)
    }

    /// Ranks that a finished rank has left in one collective, or at one line, do not wait for one another.
    /// Still, that is one fault.
    fn join_alike(&self, knots: Vec<Knot<'a>>) -> Vec<Knot<'a>> {
        let plight = |at: Located<'a>, wait: &Wait| {
            let comm = at.books().communicator(wait.call).map(|comm| comm.id);
            let partner = (wait.need() != Need::Members).then(|| (wait.blame(), at.module_offset(wait.call.site)));
            (wait.need(), comm, wait.call.collective_key(), partner)
        };
        let (mut positions, mut joined) = (FxHashMap::default(), Vec::<Knot>::new());
        for knot in knots {
            let position = match knot.members[..] {
                [at] if knot.is_root => {
                    let plights: Vec<_> = self.waits(at).map(|wait| plight(at, wait)).collect();
                    *positions.entry(plights).or_insert(joined.len())
                }
                _ => joined.len(),
            };
            match joined.get_mut(position) {
                Some(first) => first.members.extend(knot.members),
                None => joined.push(knot),
            }
        }
        joined
    }
}
