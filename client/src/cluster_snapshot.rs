//! What a view is made from: the live jobs, a saved file, or what was kept of a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use mpitask_analysis::System;
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::{Gps, JobId, NodeId};
use mpitask_protocol::saved::{Node, Silent};
use mpitask_protocol::slurm::SlurmId;
use mpitask_protocol::snapshot::{NodeSnapshot, Process};
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, HostId, kept};

#[derive(Clone, Default)]
pub struct Picture {
    pub this_host: String,
    pub nodes: Vec<Node>,
    pub silent: Vec<Silent>,
    /// Jobs on other hosts that do not listen for this one.
    pub elsewhere: Vec<DaemonId>,
    pub is_live: bool,
    /// Only of live nodes.
    pub reach: BTreeMap<NodeId, Reach>,
    /// What to do about the nodes that did not answer.
    pub advice: Vec<String>,
    /// Jobs whose daemons were gone without having withdrawn, with a note where the job may yet live.
    pub pruned: BTreeMap<JobId, Option<String>>,
    /// Says which jobs were not paused for their stacks, since the user did not name them.
    pub passed_over: Option<String>,
}

#[derive(Clone)]
pub struct Reach {
    /// Where it answered, or was to. `None` for a node that was asked on its own host.
    pub address: Option<SocketAddr>,
    pub slurm: Option<SlurmId>,
    pub listing: Listing,
}

/// Whether `wanted`, the value of `--job`, means this job.
pub fn is_named(job: JobId, slurm: Option<SlurmId>, wanted: &str) -> bool {
    job.to_string() == wanted || slurm.is_some_and(|slurm| slurm.is_named(wanted))
}

impl Picture {
    pub fn of_crash(folder: &Path) -> Result<Self> {
        let mut snapshots = kept::read(folder)
            .with_context(|| format!("cannot read {}; remove it to get at earlier crashes", folder.display()))?;
        snapshots.sort_by_key(|snapshot| snapshot.processes.iter().map(|process| process.identity.rank).min());
        let node = |(id, snapshot): (u32, NodeSnapshot)| Node { id: NodeId(id), snapshot };
        let nodes = (0..).zip(snapshots).map(node).collect();
        Ok(Self { this_host: HostId::here()?.name, nodes, ..Self::default() })
    }

    pub fn retain(&mut self, is_wanted: impl Fn(JobId) -> bool) {
        self.nodes.retain(|node| is_wanted(node.snapshot.job));
        self.silent.retain(|silent| is_wanted(silent.job));
        self.elsewhere.retain(|entry| is_wanted(entry.job));
    }

    /// Keeps only the job that `--job` names, which must be there.
    pub fn insist_on(&mut self, wanted: &str) -> Result<()> {
        if !self.is_live {
            let named: BTreeSet<JobId> =
                self.job_ids().into_iter().filter(|job| is_named(*job, self.slurm_id(*job), wanted)).collect();
            self.retain(|job| named.contains(&job));
        }
        match self.elsewhere.first() {
            _ if !self.job_ids().is_empty() => Ok(()),
            Some(entry) => {
                let host = printable(&entry.host.name);
                bail!(
                    "job {} does not listen for other hosts; run mpitask on {host}, or add --via ssh:{host}",
                    entry.job
                )
            }
            None => match self.pruned.values().flatten().next() {
                Some(note) => bail!("{note}"),
                None => bail!("there is no job '{}'; `mpitask jobs` lists them", printable(wanted)),
            },
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.nodes.iter().flat_map(|node| &node.snapshot.processes)
    }

    pub fn processes_mut(&mut self) -> impl Iterator<Item = (Gps, &mut Process)> {
        self.nodes.iter_mut().flat_map(|Node { id, snapshot }| {
            snapshot.processes.iter_mut().map(|process| (Gps { node: *id, index: process.index }, process))
        })
    }

    pub fn job_ids(&self) -> BTreeSet<JobId> {
        self.nodes.iter().map(|node| node.snapshot.job).chain(self.silent.iter().map(|silent| silent.job)).collect()
    }

    /// `job` and the worlds that have spawned it or were spawned by it. They share a launcher, and end together.
    pub fn family(&self, job: JobId) -> BTreeSet<JobId> {
        let worlds = || {
            let firsts = self.nodes.iter().filter_map(|it| Some((it.snapshot.job, it.snapshot.processes.first()?)));
            firsts.filter_map(|(id, process)| Some((id, process.identity.family?, process.identity.spawned)))
        };
        let Some((_, own, is_spawned)) = worlds().find(|(id, ..)| *id == job) else { return [job].into() };
        let relatives = worlds().filter(|(_, family, spawned)| *family == own && (is_spawned || *spawned));
        relatives.map(|(id, ..)| id).chain([job]).collect()
    }

    pub fn slurm_id(&self, job: JobId) -> Option<SlurmId> {
        let heard = self.nodes.iter().filter(|node| node.snapshot.job == job).flat_map(|node| &node.snapshot.processes);
        let silent =
            self.silent.iter().filter(|silent| silent.job == job).filter_map(|it| self.reach.get(&it.node)?.slurm);
        heard.take(1).filter_map(|process| process.identity.slurm).chain(silent).next()
    }

    pub fn system(&self) -> System<'_> {
        System::new(&self.nodes, &self.silent)
    }
}
