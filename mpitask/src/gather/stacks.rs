//! Adds stacks to a picture. This is the only thing that pauses ranks.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use mpitask_agentd::tracer;
use mpitask_analysis::stacks::has_changed_call;
use mpitask_analysis::why::{may_need_stack, worth_tracing};
use mpitask_analysis::{Job, motion};
use mpitask_protocol::ids::{Gps, JobId, NodeId};
use mpitask_protocol::snapshot::{Identity, NodeSnapshot, Process};
use mpitask_protocol::stack::{Indices, Refusal, Trace};
use mpitask_protocol::vitals::Motion;
use mpitask_protocol::wire::Query;

use super::Cluster;
use super::ask::Failure;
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

    /// As [`Self::examine_until_settled`]. If no job is monitored, it gives this host's others, with their stacks.
    pub fn examine_whatever_runs(&mut self) -> Result<Picture> {
        let mut picture = self.examine_until_settled()?;
        if picture.job_ids().is_empty() {
            self.add_unmonitored(&mut picture, Wanted::Bare);
            self.trace_twice(&mut picture);
        }
        Ok(picture)
    }

    fn trace_twice(&mut self, picture: &mut Picture) {
        if picture.nodes.is_empty() {
            return;
        }
        self.trace(picture, |_| true);
        let earlier = picture.nodes.clone();
        sleep(GAP);
        self.trace(picture, |_| true);
        let (before, now) = (Job::all(&earlier), Job::all(&picture.nodes));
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
        let mut rounds: BTreeMap<Indices, Vec<usize>> = BTreeMap::new();
        for (position, node) in
            picture.nodes.iter().enumerate().filter(|(_, node)| picture.reach.contains_key(&node.id))
        {
            rounds.entry(indices(node.id, &node.snapshot, &is_wanted)).or_default().push(position);
        }
        for (stacks, positions) in rounds.into_iter().filter(|(stacks, _)| *stacks != Indices::NONE) {
            let listings = positions.iter().map(|it| picture.reach[&picture.nodes[*it].id].listing.clone()).collect();
            for (position, answer) in
                positions.into_iter().zip(self.ask(listings, Query { stacks, ..Query::default() }))
            {
                let processes = picture.nodes[position].snapshot.processes.iter_mut();
                processes
                    .filter(|it| stacks.contains(it.index) && !it.is_unmonitored())
                    .for_each(|it| adopt(it, &answer.snapshot));
            }
        }
    }
}

fn indices(node: NodeId, snapshot: &NodeSnapshot, is_wanted: impl Fn(Gps) -> bool) -> Indices {
    let all = || snapshot.processes.iter().filter(|process| !process.is_unmonitored()).map(|process| process.index);
    let mut wanted = Indices::NONE;
    all().filter(|index| is_wanted(Gps { node, index: *index })).for_each(|index| wanted.insert(index));
    if wanted != Indices::NONE && all().all(|index| wanted.contains(index)) { Indices::ALL } else { wanted }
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
        let jobs = Job::all(&self.nodes);
        let diagnoses = jobs.iter().filter(|job| is_wanted(job.id)).map(|job| self.diagnose(job, stall));
        diagnoses.flat_map(|diagnosis| worth_tracing(&diagnosis, symbols)).map(|at| at.gps).collect()
    }
}
