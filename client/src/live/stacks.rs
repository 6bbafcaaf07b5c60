//! Adds stacks to a picture. This is the only thing that pauses ranks.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use mpitask_analysis::select::Selector;
use mpitask_analysis::stacks::has_changed_call;
use mpitask_analysis::why::{diagnose, may_need_stack, worth_tracing};
use mpitask_analysis::{System, motion};
use mpitask_host::tracer;
use mpitask_protocol::ids::{Gps, JobId, NodeId};
use mpitask_protocol::snapshot::{Identity, NodeSnapshot, Process};
use mpitask_protocol::stack::{Indices, Refusal, Trace};
use mpitask_protocol::vitals::Motion;
use mpitask_protocol::wire::Query;

use super::Cluster;
use super::ask::Failure;
use crate::in_question::InQuestion;
use crate::picture::{Picture, is_named};
use crate::symbols::Symbols;
use crate::unmonitored::{self, Wanted};

/// Between the two looks at a job that has no shim.
const GAP: Duration = Duration::from_millis(200);

impl Cluster {
    pub fn add_unmonitored(&self, picture: &mut Picture, wanted: Wanted) {
        let is_wanted = |job, it: &Identity| self.wanted.as_ref().is_none_or(|wanted| is_named(job, it.slurm, wanted));
        unmonitored::add(picture, &self.directory, wanted, is_wanted);
    }

    pub fn in_question(&self, picture: &Picture, selectors: &[Selector]) -> InQuestion {
        InQuestion::of(picture, self.wanted.is_some(), selectors)
    }

    /// As [`Self::examine_until_settled`]. If no job is monitored, it gives this host's other one, with its stacks.
    pub fn examine_whatever_runs(&mut self, selectors: &[Selector]) -> Result<Picture> {
        let mut picture = self.examine_until_settled()?;
        if picture.job_ids().is_empty() {
            self.add_unmonitored(&mut picture, Wanted::Bare);
            let in_question = self.in_question(&picture, selectors);
            picture.retain(|job| !in_question.passed_over.contains(&job));
            picture.passed_over = in_question.note();
            self.trace_twice(&mut picture, &in_question.jobs);
        }
        Ok(picture)
    }

    /// Takes the stacks of all ranks of `jobs`.
    pub fn trace_jobs(&mut self, picture: &mut Picture, jobs: &BTreeSet<JobId>) {
        let nodes = picture.nodes.iter().filter(|node| jobs.contains(&node.snapshot.job));
        let nodes: BTreeSet<NodeId> = nodes.map(|node| node.id).collect();
        self.trace(picture, |gps| nodes.contains(&gps.node));
    }

    fn trace_twice(&mut self, picture: &mut Picture, jobs: &BTreeSet<JobId>) {
        if jobs.is_empty() {
            return;
        }
        self.trace_jobs(picture, jobs);
        let earlier = picture.nodes.clone();
        sleep(GAP);
        self.trace_jobs(picture, jobs);
        let (before, now) = (System::new(&earlier, &[]).jobs, picture.system().jobs);
        let pairs = before.iter().zip(&now).flat_map(|(before, now)| before.processes.iter().zip(&now.processes));
        let moved: BTreeSet<Gps> =
            pairs.filter(|(then, now)| has_changed_call(**then, **now)).map(|(at, _)| at.gps).collect();
        for (gps, process) in picture.processes_mut() {
            process.vitals.motion = Some(Motion { moved: moved.contains(&gps), ..Motion::default() });
        }
    }

    /// Leaves a recording as it is: its pids are not this host's.
    pub fn trace(&mut self, picture: &mut Picture, is_wanted: impl Fn(Gps) -> bool) {
        if !picture.is_live {
            return;
        }
        let is_local = |(gps, process): &(Gps, &mut Process)| process.is_unmonitored() && is_wanted(*gps);
        self.runtime.block_on(tracer::trace(picture.processes_mut().filter(is_local).map(|(_, it)| it).collect()));

        // One round serves all nodes of which the same indices are wanted.
        let mut rounds: BTreeMap<(u32, Indices), Vec<usize>> = BTreeMap::new();
        for (position, node) in
            picture.nodes.iter().enumerate().filter(|(_, node)| picture.reach.contains_key(&node.id))
        {
            for block in blocks(node.id, &node.snapshot, &is_wanted) {
                rounds.entry(block).or_default().push(position);
            }
        }
        for ((stack_block, stacks), positions) in rounds {
            let listings = positions.iter().map(|it| picture.reach[&picture.nodes[*it].id].listing.clone()).collect();
            let query = Query { stacks, stack_block, ..Query::default() };
            for (position, answer) in positions.into_iter().zip(self.ask(listings, query)) {
                let processes = picture.nodes[position].snapshot.processes.iter_mut();
                processes
                    .filter(|it| query.wants_stack(it.index) && !it.is_unmonitored())
                    .for_each(|it| adopt(it, &answer.snapshot));
            }
        }
    }
}

/// The wanted indices of a node, for each block that has any.
fn blocks(node: NodeId, snapshot: &NodeSnapshot, is_wanted: impl Fn(Gps) -> bool) -> BTreeMap<u32, Indices> {
    let (mut wanted, mut partial) = (BTreeMap::<u32, Indices>::new(), BTreeSet::new());
    for index in snapshot.processes.iter().filter(|process| !process.is_unmonitored()).map(|process| process.index) {
        if is_wanted(Gps { node, index }) {
            wanted.entry(index / Indices::BLOCK).or_default().insert(index);
        } else {
            partial.insert(index / Indices::BLOCK);
        }
    }
    // Nodes with unlike numbers of ranks then share a round.
    wanted.iter_mut().filter(|(block, _)| !partial.contains(block)).for_each(|(_, indices)| *indices = Indices::ALL);
    wanted
}

fn adopt(process: &mut Process, answer: &Result<NodeSnapshot, Failure>) {
    let later = match answer {
        Ok(snapshot) => snapshot.processes.iter().find(|later| later.pid == process.pid).ok_or(Refusal::Ended),
        Err(Failure::Ended) => Err(Refusal::Ended),
        Err(failure) => Err(Refusal::Failed(failure.to_string())),
    };
    match later {
        Ok(later) => {
            let has_moved = motion::has_moved(process, later);
            process.vitals.motion.iter_mut().for_each(|motion| motion.is_trace_later = has_moved);
            let trace = later.vitals.trace.clone().unwrap_or(Trace::Refused(Refusal::Unsupported));
            process.set_trace(trace, later.books.modules.clone());
        }
        Err(refusal) => process.set_trace(Trace::Refused(refusal), Vec::new()),
    }
}

impl Picture {
    /// The few ranks whose stacks would add to the diagnoses of the live jobs that `is_wanted` takes.
    pub fn worth_tracing(&self, stall: f64, symbols: &Symbols, is_wanted: impl Fn(JobId) -> bool) -> BTreeSet<Gps> {
        let nodes = self.nodes.iter().filter(|node| self.is_live && is_wanted(node.snapshot.job));
        // A diagnosis of a large job takes long, and most need no stack.
        if !nodes.flat_map(|node| &node.snapshot.processes).any(|process| may_need_stack(process, symbols)) {
            return BTreeSet::new();
        }
        let system = self.system();
        let diagnoses = system.jobs.iter().filter(|job| is_wanted(job.id)).map(|job| diagnose(&system, job, stall));
        diagnoses.flat_map(|diagnosis| worth_tracing(&diagnosis, symbols)).map(|at| at.gps).collect()
    }
}
