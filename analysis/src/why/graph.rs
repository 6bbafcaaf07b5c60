//! The wait-for graph. A wildcard needs any one of several ranks and a Waitall needs all, so a cycle proves
//! nothing: what counts is which vertices can never be freed.

use std::cell::OnceCell;
use std::ops::BitOr;

use crate::lists::Lists;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vertex(u32);

/// As many as most ranks wait for at once take no allocation.
pub type FewVertices = smallvec::SmallVec<[Vertex; 32]>;

impl Vertex {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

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
enum Gate {
    All,
    Any(Hold),
}

/// The first vertices are the job's processes, then comes [`Self::unknown`]. Any later vertex has only
/// earlier ones as inputs.
pub struct Graph {
    processes: usize,
    /// These two are for the vertices after the processes.
    gates: Vec<Gate>,
    inputs: Lists<Vertex>,
    /// Each process, with a vertex that frees it.
    outlets: Vec<(Vertex, Vertex)>,
}

impl Graph {
    /// With room for about so many `waits`.
    pub fn new(processes: usize, waits: usize) -> Self {
        let (gates, inputs) = (Vec::with_capacity(waits), Lists::with_capacity(waits, 2 * waits));
        let outlets = Vec::with_capacity(processes);
        let mut graph = Self { processes, gates, inputs, outlets };
        graph.add(Gate::All, []);
        graph
    }

    pub fn len(&self) -> usize {
        self.processes + self.gates.len()
    }

    /// Stands for every process that nothing is known of, and is always free.
    pub fn unknown(&self) -> Vertex {
        Vertex::new(self.processes)
    }

    pub fn process_of(&self, vertex: Vertex) -> Option<usize> {
        Some(vertex.index()).filter(|position| *position < self.processes)
    }

    fn add(&mut self, gate: Gate, inputs: impl IntoIterator<Item = Vertex>) -> Vertex {
        self.gates.push(gate);
        self.inputs.push(inputs);
        Vertex::new(self.len() - 1)
    }

    pub fn any(&mut self, hold: Hold, inputs: impl IntoIterator<Item = Vertex>) -> Vertex {
        self.add(Gate::Any(hold), inputs)
    }

    pub fn all(&mut self, inputs: &[Vertex]) -> Vertex {
        if let [only] = inputs { *only } else { self.add(Gate::All, inputs.iter().copied()) }
    }

    /// Makes the process at `position` free if `vertex` is.
    pub fn let_free(&mut self, position: usize, vertex: Vertex) {
        self.outlets.push((Vertex::new(position), vertex));
    }

    /// A process has none.
    pub fn inputs(&self, vertex: Vertex) -> impl Iterator<Item = Vertex> {
        vertex.index().checked_sub(self.processes).map_or(&[][..], |gate| self.inputs.get(gate)).iter().copied()
    }

    fn gate(&self, vertex: Vertex) -> Gate {
        vertex.index().checked_sub(self.processes).map_or(Gate::Any(Hold::Firm), |gate| self.gates[gate])
    }

    pub fn hold(&self, vertex: Vertex) -> Hold {
        if let Gate::Any(hold) = self.gate(vertex) { hold } else { Hold::Firm }
    }

    /// The inputs of `vertex` if it needs them all, and otherwise itself.
    pub fn parts(&self, vertex: Vertex) -> impl Iterator<Item = Vertex> {
        let needs_all = matches!(self.gate(vertex), Gate::All);
        self.inputs(vertex).take_while(move |_| needs_all).chain((!needs_all).then_some(vertex))
    }

    /// For each vertex, those that it is an input of and that `is_waiting`.
    fn waiters(&self, is_waiting: impl Fn(Vertex) -> bool) -> Lists<Vertex> {
        Lists::sorted(self.len(), |add| {
            let outlets = self.outlets.iter().filter(|(process, _)| is_waiting(*process));
            outlets.for_each(|(process, vertex)| add(vertex.index(), *process));
            for gate in (self.processes..self.len()).map(Vertex::new).filter(|gate| is_waiting(*gate)) {
                self.inputs(gate).for_each(|input| add(input.index(), gate));
            }
        })
    }

    /// For each vertex, whether it can be freed, if the processes `is_active` are and only the gates that
    /// `holds` takes wait.
    pub fn reduce(&self, is_active: impl Fn(usize) -> bool, holds: impl Fn(Hold) -> bool) -> Vec<bool> {
        let needed = |vertex| match self.gate(vertex) {
            _ if !holds(self.hold(vertex)) || self.process_of(vertex).is_some_and(&is_active) => 0,
            Gate::All => self.inputs(vertex).count() as u32,
            Gate::Any(_) => 1,
        };
        let (vertices, mut free) = ((0..self.len()).map(Vertex::new), Vec::<bool>::with_capacity(self.len()));
        for vertex in vertices.clone() {
            free.push(self.inputs(vertex).filter(|input| free[input.index()]).count() as u32 >= needed(vertex));
        }
        // If that frees no further process, as where the whole job is stuck, no edge need be followed backwards.
        if self.outlets.iter().all(|(process, vertex)| free[process.index()] || !free[vertex.index()]) {
            return free;
        }
        let mut lacking: Vec<u32> = vertices.clone().map(needed).collect();
        let mut freed: Vec<Vertex> = vertices.filter(|vertex| lacking[vertex.index()] == 0).collect();
        let waiters = self.waiters(|waiter| lacking[waiter.index()] > 0);
        while let Some(vertex) = freed.pop() {
            for waiter in waiters.get(vertex.index()) {
                let lacking = &mut lacking[waiter.index()];
                freed.extend((*lacking == 1).then_some(waiter));
                *lacking = lacking.saturating_sub(1);
            }
        }
        lacking.iter().map(|lacking| *lacking == 0).collect()
    }

    /// Gives for a vertex the union of the bits of the processes that it stands for.
    pub fn spread<T: Copy + Default + BitOr<Output = T>>(
        &self,
        bits: impl Fn(usize) -> T,
        unknown: T,
    ) -> impl Fn(Vertex) -> T {
        // Where all ranks name their peers, no gate is ever asked about.
        let of_gates = OnceCell::new();
        move |vertex| {
            let of = |vertex: Vertex, gates: &[T]| {
                self.process_of(vertex).map_or_else(|| gates[vertex.index() - self.processes], &bits)
            };
            let all_gates = || {
                let mut gates = Vec::with_capacity(self.gates.len());
                gates.push(unknown);
                for gate in (self.processes + 1..self.len()).map(Vertex::new) {
                    gates.push(self.inputs(gate).fold(T::default(), |union, input| union | of(input, &gates)));
                }
                gates
            };
            of(vertex, if self.process_of(vertex).is_some() { &[] } else { of_gates.get_or_init(all_gates) })
        }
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
