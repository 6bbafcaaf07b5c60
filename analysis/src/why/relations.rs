//! Who waits for whom: for one rank, and between the groups of a diagnosis.

use mpitask_protocol::calls::Kind;

use super::analyze::WaitAnalysis;
use super::components::for_each_component;
use super::condition::{Condition, is_inside};
use super::graph::Vertex;
use super::rank_groups::RankGroup;
use super::waits::{Need, Wait};
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::task::Task;

pub struct Awaited {
    /// Positions among the job's processes, ascending.
    pub positions: Vec<u32>,
    /// Also a rank that was not heard from.
    pub has_unknown: bool,
}

impl<'a> WaitAnalysis<'a> {
    /// What `at` is up to, and for how many seconds it has been, at least.
    pub fn state(&self, at: Located) -> (Condition, f64) {
        let state = self.model.states[at.position];
        (state.condition, state.seconds)
    }

    fn cannot_end(&self, wait: &Wait) -> bool {
        self.free.as_ref().is_some_and(|free| !free[wait.vertex.index()])
    }

    /// Whom `at` waits for. If it is stuck, only the waits that hold it count.
    pub fn awaited_by(&self, at: Located) -> Awaited {
        let (graph, waits) = (&self.model.graph, self.model.waits(at.position));
        let is_stuck = waits.iter().any(|wait| self.cannot_end(wait));
        // Finalize may wait for all, but none of them can do anything for it.
        let has_finished = self.model.condition(at.position) == Condition::Finished;
        let waits = waits.iter().filter(|wait| !has_finished && (!is_stuck || self.cannot_end(wait)));
        let mut open: Vec<Vertex> = waits.map(|wait| wait.blame()).collect();
        let names_itself = open.contains(&Vertex::new(at.position));
        let mut reached = vec![false; graph.len()];
        open.iter().for_each(|vertex| reached[vertex.index()] = true);
        while let Some(vertex) = open.pop() {
            for input in graph.inputs(vertex) {
                if !std::mem::replace(&mut reached[input.index()], true) && graph.process_of(input).is_none() {
                    open.push(input);
                }
            }
        }
        // A wildcard or a collective stands for the waiter too, and Init for all that are in it.
        reached[at.position] = names_itself;
        let is_starting = |it: &Located| is_inside(it.process, Kind::Init);
        let processes = &self.model.job.processes;
        let mut positions: Vec<u32> = (0..processes.len() as u32).filter(|other| reached[*other as usize]).collect();
        if is_starting(&at) {
            positions.retain(|other| !is_starting(&processes[*other as usize]));
        }
        Awaited { positions, has_unknown: reached[graph.unknown().index()] }
    }

    /// For each group, whether it waits for a rank that is in no group.
    pub fn wait_for_others(&self) -> Vec<bool> {
        let groups = &self.diagnosis.groups;
        let mut is_outside = vec![true; self.model.job.processes.len()];
        groups.iter().flat_map(|group| &group.members).for_each(|at| is_outside[at.position] = false);
        let reaches = self.model.graph.spread(|position| is_outside[position], false);
        let counts = |wait: &&Wait| self.free.is_none() || self.cannot_end(wait);
        let does = |at: &Located| self.model.waits(at.position).iter().filter(counts).any(|it| reaches(it.blame()));
        groups.iter().map(|group| group.members.iter().any(does)).collect()
    }

    /// The calls that the members of `group` are in, or the one request that each waits for. `None` if they are various.
    pub fn calls_of(&self, group: &RankGroup<'a>) -> Option<Vec<CallRef<'a>>> {
        let job = self.model.job;
        let subject = |at: &Located<'a>| {
            let task = *Task::of_process(job, *at).first()?;
            let only_request = || if let [only] = task.still_awaited()[..] { Some(only) } else { None };
            Some(CallRef::new(*at, task.subject().or_else(only_request)?))
        };
        let subjects: Option<Vec<CallRef>> = group.members.iter().map(subject).collect();
        let subjects = subjects.filter(|all| all.iter().all(|it| it.key() == all[0].key()));
        let call_refs = subjects.unwrap_or_else(|| group.members.iter().copied().filter_map(CallRef::latest).collect());
        (group.call.is_some() && !call_refs.is_empty()).then_some(call_refs)
    }

    /// For each group, the positions of the groups that it waits for on a cycle of stuck ranks. A cycle among the
    /// groups would prove none, since it may pass through different members.
    pub fn cycles(&self) -> Vec<Vec<usize>> {
        let (graph, groups) = (&self.model.graph, &self.diagnosis.groups);
        let blames = |position| {
            let waits =
                self.model.waits(position).iter().filter(|it| it.need() != Need::Progress && self.cannot_end(it));
            waits.map(|wait| wait.blame())
        };
        let vertices = (0..graph.len()).map(Vertex::new);
        let links = |vertex| graph.process_of(vertex).into_iter().flat_map(blames).chain(graph.inputs(vertex));
        let mut component: Vec<Vertex> = vertices.clone().collect();
        for_each_component(graph.len(), links, vertices.filter(|_| self.free.is_some()), |members, _| {
            members.iter().for_each(|member| component[member.index()] = members[0]);
        });

        // For each vertex, a bit for each group that it stands for within its component.
        let mut bits = vec![0u64; graph.len()];
        for (position, group) in groups.iter().enumerate() {
            group.members.iter().for_each(|at| bits[at.position] = 1 << position);
        }
        let within = |bits: &[u64], from: usize, to: Vertex| {
            if component[from] == component[to.index()] { bits[to.index()] } else { 0 }
        };
        for gate in graph.unknown().index()..graph.len() {
            bits[gate] = graph.inputs(Vertex::new(gate)).fold(0, |union, input| union | within(&bits, gate, input));
        }
        let on_cycle = |group: &RankGroup| {
            let reached =
                group.members.iter().flat_map(|at| blames(at.position).map(|blame| within(&bits, at.position, blame)));
            let reached = reached.fold(0, |union, bits| union | bits);
            group.waits_for.iter().copied().filter(|other| reached >> other & 1 == 1).collect()
        };
        groups.iter().map(on_cycle).collect()
    }
}
