//! The wait-for graph. A wildcard needs any one of several ranks and a Waitall needs all, so a cycle proves
//! nothing: what counts is which vertices can never be freed.

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};

pub type Vertex = NodeIndex;

/// How sure it is that a vertex has to wait for its inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// MPI does not let the call go on.
    Firm,
    /// The library may let the call go on, but has not for so many seconds in which none of its inputs moved.
    Soft(f32),
    /// The call has its partner, and needs only that the data moves.
    Underway,
    /// The call would wait for its inputs if the books were sound.
    Doubted,
}

#[derive(Clone, Copy)]
struct Gate {
    needs_all: bool,
    hold: Hold,
}

/// The first vertices are the job's processes, then comes [`Self::unknown`]. Any later vertex has only
/// earlier ones as inputs.
pub struct Graph {
    /// Edges lead to inputs.
    gates: DiGraph<Gate, ()>,
    processes: usize,
}

impl Graph {
    pub fn new(processes: usize) -> Self {
        let mut graph = Self { gates: DiGraph::new(), processes };
        (0..processes).for_each(|_| _ = graph.any(Hold::Firm, []));
        graph.add(true, Hold::Firm, []);
        graph
    }

    pub fn len(&self) -> usize {
        self.gates.node_count()
    }

    /// Stands for every process that nothing is known of, and is always free.
    pub fn unknown(&self) -> Vertex {
        Vertex::new(self.processes)
    }

    pub fn process_of(&self, vertex: Vertex) -> Option<usize> {
        Some(vertex.index()).filter(|position| *position < self.processes)
    }

    fn add(&mut self, needs_all: bool, hold: Hold, inputs: impl IntoIterator<Item = Vertex>) -> Vertex {
        let vertex = self.gates.add_node(Gate { needs_all, hold });
        inputs.into_iter().for_each(|input| _ = self.gates.add_edge(vertex, input, ()));
        vertex
    }

    pub fn any(&mut self, hold: Hold, inputs: impl IntoIterator<Item = Vertex>) -> Vertex {
        self.add(false, hold, inputs)
    }

    pub fn all(&mut self, inputs: &[Vertex]) -> Vertex {
        if let [only] = inputs { *only } else { self.add(true, Hold::Firm, inputs.iter().copied()) }
    }

    /// Makes the process at `position` free if `vertex` is.
    pub fn let_free(&mut self, position: usize, vertex: Vertex) {
        self.gates.add_edge(Vertex::new(position), vertex, ());
    }

    pub fn inputs(&self, vertex: Vertex) -> impl Iterator<Item = Vertex> {
        self.gates.neighbors(vertex)
    }

    pub fn hold(&self, vertex: Vertex) -> Hold {
        self.gates[vertex].hold
    }

    /// The inputs of `vertex` if it needs them all, and otherwise itself.
    pub fn parts(&self, vertex: Vertex) -> impl Iterator<Item = Vertex> {
        let needs_all = self.gates[vertex].needs_all;
        self.inputs(vertex).take_while(move |_| needs_all).chain((!needs_all).then_some(vertex))
    }

    /// For each vertex, whether it can be freed, if the processes `is_active` are and only the gates that
    /// `holds` takes wait.
    pub fn reduce(&self, is_active: impl Fn(usize) -> bool, holds: impl Fn(Hold) -> bool) -> Vec<bool> {
        let mut lacking = vec![0u32; self.len()];
        self.gates.raw_edges().iter().for_each(|edge| lacking[edge.source().index()] += 1);
        for (vertex, lacking) in self.gates.node_indices().zip(&mut lacking) {
            let Gate { needs_all, hold } = self.gates[vertex];
            if !holds(hold) || self.process_of(vertex).is_some_and(&is_active) {
                *lacking = 0;
            } else if !needs_all {
                *lacking = 1;
            }
        }
        let mut freed: Vec<Vertex> = self.gates.node_indices().filter(|vertex| lacking[vertex.index()] == 0).collect();
        while let Some(vertex) = freed.pop() {
            for waiter in self.gates.neighbors_directed(vertex, Direction::Incoming) {
                let lacking = &mut lacking[waiter.index()];
                freed.extend((*lacking == 1).then_some(waiter));
                *lacking = lacking.saturating_sub(1);
            }
        }
        lacking.into_iter().map(|lacking| lacking == 0).collect()
    }

    /// For each vertex, the union of the bits of the processes that it stands for.
    pub fn spread(&self, bits: impl Fn(usize) -> u64, unknown: u64) -> Vec<u64> {
        let mut spread: Vec<u64> = (0..self.processes).map(bits).chain([unknown]).collect();
        for vertex in self.gates.node_indices().skip(spread.len()) {
            spread.push(self.inputs(vertex).fold(0, |union, input| union | spread[input.index()]));
        }
        spread
    }

    /// The processes that `vertex` stands for.
    pub fn processes_in(&self, vertex: Vertex) -> Vec<usize> {
        let (mut found, mut open) = (Vec::new(), vec![vertex]);
        while let Some(vertex) = open.pop() {
            match self.process_of(vertex) {
                Some(position) => found.push(position),
                None => open.extend(self.inputs(vertex)),
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}
