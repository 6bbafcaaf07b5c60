//! Separates causes from victims: the stuck ranks that wait for one another, and for no other stuck rank.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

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
        let processes = self.model.graph.processes_in(wait.blame).into_iter();
        processes.map(|position| self.model.job.processes[position]).filter(|at| !self.is_free(*at)).collect()
    }

    pub fn is_finished(&self, at: Located) -> bool {
        self.model.condition(at.position) == Condition::Finished
    }

    /// Roots first.
    pub fn knots(&self) -> Vec<Knot<'a>> {
        let (graph, processes) = (&self.model.graph, &self.model.job.processes);
        let mut blame: DiGraph<(), ()> = DiGraph::new();
        // The stuck ranks, and the vertices that lead to them, get new numbers.
        let leads_on = graph.spread(|position| self.is_stuck(position).into(), 0);
        let (mut numbers, mut originals) = (vec![None; graph.len()], Vec::new());
        let mut number = |vertex: Vertex, blame: &mut DiGraph<(), ()>, originals: &mut Vec<Vertex>| {
            *numbers[vertex.index()].get_or_insert_with(|| {
                originals.push(vertex);
                blame.add_node(())
            })
        };
        self.stuck().for_each(|at| _ = number(Vertex::new(at.position), &mut blame, &mut originals));
        let mut next = 0;
        while let Some(vertex) = originals.get(next).copied() {
            let targets: Vec<Vertex> = match graph.process_of(vertex) {
                Some(position) => self.waits(processes[position]).map(|wait| wait.blame).collect(),
                None => graph.inputs(vertex).collect(),
            };
            for target in targets.into_iter().filter(|target| leads_on[target.index()] != 0) {
                let target = number(target, &mut blame, &mut originals);
                blame.add_edge(Vertex::new(next), target, ());
            }
            next += 1;
        }

        let components = kosaraju_scc(&blame);
        let mut component_of = vec![0; blame.node_count()];
        for (component, vertices) in components.iter().enumerate() {
            vertices.iter().for_each(|vertex| component_of[vertex.index()] = component);
        }
        let knot = |(component, vertices): (usize, &Vec<Vertex>)| {
            let positions = vertices.iter().filter_map(|vertex| graph.process_of(originals[vertex.index()]));
            let mut members: Vec<Located> = positions.map(|position| processes[position]).collect();
            members.sort_by_key(Located::rank);
            let mut targets = vertices.iter().flat_map(|vertex| blame.neighbors(*vertex));
            let is_root = targets.all(|target| component_of[target.index()] == component);
            (!members.is_empty()).then_some(Knot { members, is_root })
        };
        let mut knots: Vec<Knot> = components.iter().enumerate().filter_map(knot).collect();
        knots.sort_by_key(|knot| (!knot.is_root, knot.members[0].rank()));
        self.join_alike(knots)
    }

    /// Ranks that a finished rank has left in one collective, or at one line, do not wait for one another.
    /// Still, that is one fault.
    fn join_alike(&self, knots: Vec<Knot<'a>>) -> Vec<Knot<'a>> {
        let plight = |at: Located<'a>, wait: &Wait| {
            let comm = at.books().communicator(wait.call).map(|comm| comm.id);
            let partner = (wait.need != Need::Members).then(|| (wait.blame, at.module_offset(wait.call.site)));
            (wait.need, comm, wait.call.collective_key(), partner)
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
