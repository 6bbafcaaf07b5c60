//! Adds stacks to a snapshot. Nothing else pauses monitored ranks.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_analysis::motion;
use mpitask_analysis::why::{diagnose, may_need_stacks, worth_tracing};
use mpitask_host::tracer;
use mpitask_protocol::ids::{Gps, JobId, NodeId};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{NodeSnapshot, Process};
use mpitask_protocol::stack::{Refusal, Trace};
use mpitask_protocol::wire::{Query, StackRequest};

use super::cluster::Cluster;
use crate::cluster_snapshot::ClusterSnapshot;
use crate::symbols::Symbols;
use crate::transport::reply::Failure;

impl Cluster {
    /// Takes the stacks of all ranks of `jobs`.
    pub(super) fn trace_jobs(&mut self, snapshot: &mut ClusterSnapshot, jobs: &BTreeSet<JobId>) {
        let nodes = snapshot.nodes.iter().filter(|node| jobs.contains(&node.snapshot.job));
        let nodes: BTreeSet<NodeId> = nodes.map(|node| node.id).collect();
        self.trace(snapshot, |gps| nodes.contains(&gps.node));
    }

    /// Leaves a recording as it is: its pids are not this host's.
    pub fn trace(&mut self, snapshot: &mut ClusterSnapshot, is_wanted: impl Fn(Gps) -> bool) {
        if !snapshot.is_live() {
            return;
        }
        let here: BTreeSet<NodeId> =
            snapshot.nodes.iter().filter(|it| it.snapshot.host == self.here.name).map(|it| it.id).collect();
        let is_local = |(gps, process): &(Gps, &mut Process)| {
            process.is_unmonitored() && here.contains(&gps.node) && is_wanted(*gps)
        };
        let local: Vec<&mut Process> = snapshot.processes_mut().filter(is_local).map(|(_, process)| process).collect();
        let targets: Vec<_> = local.iter().map(|it| tracer::target(it.pid, &it.identity, &it.books)).collect();
        for (process, traced) in local.into_iter().zip(self.runtime.block_on(tracer::trace(&targets))) {
            process.set_trace(traced.trace, &traced.modules);
        }

        // One round serves all nodes of which the same indices are wanted.
        let mut rounds: BTreeMap<StackRequest, Vec<usize>> = BTreeMap::new();
        let served = snapshot.nodes.iter().enumerate().filter(|(_, node)| snapshot.contacts.contains_key(&node.id));
        for (position, node) in served {
            for request in requests(node.id, &node.snapshot, &is_wanted) {
                rounds.entry(request).or_default().push(position);
            }
        }
        for (request, positions) in rounds {
            let listings =
                positions.iter().map(|it| snapshot.contacts[&snapshot.nodes[*it].id].listing.clone()).collect();
            // With the modules, the frames get the addresses that the calls have.
            let query = Query { stacks: Some(request), ..Level::Sites.into() };
            for (position, reply) in positions.into_iter().zip(self.ask(listings, query)) {
                let processes = snapshot.nodes[position].snapshot.processes.iter_mut();
                processes
                    .filter(|it| query.wants_stack(it.index) && !it.is_unmonitored())
                    .for_each(|it| adopt(it, &reply.snapshot));
            }
        }
    }
}

/// The wanted indices of a node, for each block that has any.
fn requests(node: NodeId, snapshot: &NodeSnapshot, is_wanted: impl Fn(Gps) -> bool) -> Vec<StackRequest> {
    let (mut wanted, mut partial) = (BTreeMap::new(), BTreeSet::new());
    for index in snapshot.processes.iter().filter(|process| !process.is_unmonitored()).map(|process| process.index) {
        let block = StackRequest::block_of(index);
        if is_wanted(Gps { node, index }) {
            wanted.entry(block).or_insert_with(|| StackRequest::none_in(block)).insert(index);
        } else {
            partial.insert(block);
        }
    }
    // Nodes with unlike numbers of ranks then share a round.
    let widened = |(block, request)| if partial.contains(&block) { request } else { StackRequest::all_in(block) };
    wanted.into_iter().map(widened).collect()
}

/// Takes over the stacks that a second answer has of `process`.
fn adopt(process: &mut Process, reply: &Result<NodeSnapshot, Failure>) {
    let later = match reply {
        Ok(snapshot) => snapshot.processes.iter().find(|later| later.pid == process.pid).ok_or(Refusal::Ended),
        Err(Failure::Ended) => Err(Refusal::Ended),
        Err(failure) => Err(Refusal::Failed(failure.to_string())),
    };
    match later {
        Ok(later) => {
            let has_moved = motion::has_moved(process, later);
            process.motion.iter_mut().for_each(|motion| motion.is_trace_later = has_moved);
            // A daemon traces every wanted process that still lives.
            let trace = later.trace.as_deref().cloned().unwrap_or(Trace::Refused(Refusal::Ended));
            process.set_trace(trace, &later.books.modules);
        }
        Err(refusal) => process.set_trace(Trace::Refused(refusal), &[]),
    }
}

impl ClusterSnapshot {
    /// The few ranks whose stacks would add to the diagnoses of the live jobs that `is_wanted` takes.
    pub fn worth_tracing(&self, stall: f64, symbols: &Symbols, is_wanted: impl Fn(JobId) -> bool) -> BTreeSet<Gps> {
        let nodes = self.nodes.iter().filter(|node| self.is_live() && is_wanted(node.snapshot.job));
        // A diagnosis of a large job takes long, and most need no stack.
        if !may_need_stacks(nodes.flat_map(|node| &node.snapshot.processes), symbols) {
            return BTreeSet::new();
        }
        self.with_joined_system(|system| {
            let jobs =
                system.jobs.iter().filter(|job| is_wanted(job.id) || job.worlds.iter().any(|it| is_wanted(it.job)));
            let ranks = jobs.flat_map(|job| worth_tracing(job, &diagnose(system, job, stall, symbols), symbols));
            ranks.map(|at| at.gps()).collect()
        })
    }
}
