//! The subject of analysis: all the worlds in one sample.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Node, SilentNode};

use crate::job::Job;
use crate::process::Located;

/// Build one for each sample and share it, since each job keeps what has been worked out about it.
pub struct System<'a> {
    /// In order of their lowest node id.
    pub jobs: Vec<Job<'a>>,
    /// The jobs that no node of has answered. They have no processes.
    pub unheard: Vec<Job<'a>>,
    /// The nodes that did not answer.
    pub silent: &'a [SilentNode],
    /// When the last snapshot was taken, in seconds since 1970.
    pub taken: f64,
}

impl<'a> System<'a> {
    pub fn new(nodes: &'a [Node], silent: &'a [SilentNode]) -> Self {
        let heard: BTreeSet<JobId> = nodes.iter().map(|node| node.snapshot.job).collect();
        let unheard: BTreeSet<JobId> = silent.iter().map(|node| node.job).filter(|job| !heard.contains(job)).collect();
        let mut jobs = assemble(nodes);
        link_to_ancestors(&mut jobs);
        Self {
            jobs,
            unheard: unheard.into_iter().map(|id| Job::new(id, Vec::new())).collect(),
            silent,
            taken: nodes.iter().map(|node| node.snapshot.taken).fold(0.0, f64::max),
        }
    }

    /// The nodes of `job` that did not answer.
    pub fn silent_of(&self, job: JobId) -> impl Iterator<Item = &'a SilentNode> + use<'a> {
        self.silent.iter().filter(move |node| node.job == job)
    }
}

fn assemble(nodes: &[Node]) -> Vec<Job<'_>> {
    let mut by_job: BTreeMap<JobId, Vec<Located>> = BTreeMap::new();
    for node in nodes.iter().filter(|node| !node.snapshot.processes.is_empty()) {
        let located = node.snapshot.processes.iter().map(|process| Located { node, process, position: 0 });
        by_job.entry(node.snapshot.job).or_default().extend(located);
    }
    let mut jobs: Vec<Job> = by_job.into_iter().map(|(id, processes)| Job::new(id, processes)).collect();
    for Node { id, snapshot } in nodes {
        if let Ok(position) = jobs.binary_search_by_key(&snapshot.job, |job| job.id) {
            jobs[position].machines.insert(*id, &snapshot.machine);
            jobs[position].taken = jobs[position].taken.max(snapshot.taken);
        }
    }
    jobs.sort_by_key(|job| job.processes.first().map(|first| first.gps()));
    jobs
}

fn link_to_ancestors(jobs: &mut [Job]) {
    let family = |job: &Job, spawned: bool| {
        let identity = &job.processes.first()?.process.identity;
        identity.family.filter(|_| identity.spawned == spawned)
    };
    let founders: BTreeMap<u64, JobId> = jobs.iter().filter_map(|job| Some((family(job, false)?, job.id))).collect();
    for job in jobs {
        job.ancestor = family(job, true).and_then(|family| founders.get(&family).copied());
    }
}
