//! What a view is made from: the live jobs, a saved file, or what was kept of a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use anyhow::{Result, bail};
use mpitask_analysis::text::printable;
use mpitask_analysis::{System, join_worlds};
use mpitask_protocol::ids::{Gps, JobId, NodeId};
use mpitask_protocol::slurm::SlurmId;
use mpitask_protocol::snapshot::{Node, Process, SilentNode};
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, StateDirectory};

#[derive(Clone, Default)]
pub struct ClusterSnapshot {
    pub this_host: String,
    pub nodes: Vec<Node>,
    pub silent: Vec<SilentNode>,
    /// Where the jobs were found. `None` for a recording, which has none of the fields below.
    pub live_directory: Option<StateDirectory>,
    pub contacts: BTreeMap<NodeId, DaemonContact>,
    /// The daemons of jobs on other hosts that do not listen for this one.
    pub elsewhere: Vec<DaemonId>,
    /// Jobs that run under another build of mpitask, and so cannot be read.
    pub other_builds: BTreeSet<JobId>,
    /// What to do about the nodes and jobs that could not be read.
    pub advice: Vec<String>,
    /// Jobs whose daemons were gone without having withdrawn, with a note where the job may yet live.
    pub pruned: BTreeMap<JobId, Option<String>>,
    /// Jobs that were not paused for their stacks, since the user did not name them.
    pub passed_over: BTreeSet<JobId>,
    /// The nodes of passed-over jobs that have nothing to show without stacks.
    pub left_out: Vec<Node>,
}

/// How a live node's daemon is reached.
#[derive(Clone)]
pub struct DaemonContact {
    /// Where the daemon answered, or was expected to. `None` if it was asked on its own host.
    pub address: Option<SocketAddr>,
    pub listing: Listing,
}

/// Whether `wanted`, the value of `--job`, means this job.
pub(crate) fn is_named(job: JobId, slurm: Option<SlurmId>, wanted: &str) -> bool {
    job.to_string() == wanted || slurm.is_some_and(|slurm| slurm.is_named(wanted))
}

impl ClusterSnapshot {
    pub fn system(&self) -> System<'_> {
        System::new(&self.nodes, &self.silent)
    }

    /// Calls `look` with the system that diagnoses are made of, in which connected worlds are one job.
    pub fn with_joined_system<T>(&self, look: impl FnOnce(&System) -> T) -> T {
        look(&System::new(&join_worlds(&self.nodes, &self.silent), &self.silent))
    }

    pub fn is_live(&self) -> bool {
        self.live_directory.is_some()
    }

    /// Whether every daemon that was asked has given an answer.
    pub fn is_complete(&self) -> bool {
        self.silent.is_empty() && self.other_builds.is_empty()
    }

    /// Whether `wanted`, the value of `--job`, means `job`.
    pub fn is_named(&self, job: JobId, wanted: &str) -> bool {
        is_named(job, self.slurm_id(job), wanted)
    }

    pub fn retain(&mut self, is_wanted: impl Fn(JobId) -> bool) {
        self.nodes.retain(|node| is_wanted(node.snapshot.job));
        self.silent.retain(|silent| is_wanted(silent.job));
        self.elsewhere.retain(|daemon| is_wanted(daemon.job));
    }

    /// Leaves out jobs that were not paused, and have nothing to show without that.
    pub(crate) fn passing_over(mut self, jobs: BTreeSet<JobId>) -> Self {
        self.left_out = self.nodes.extract_if(.., |node| jobs.contains(&node.snapshot.job)).collect();
        self.silent.retain(|silent| !jobs.contains(&silent.job));
        Self { passed_over: jobs, ..self }
    }

    /// Keeps only the job of a recording that `--job` names, which must be there.
    pub(crate) fn narrowed_to(mut self, wanted: Option<&str>) -> Result<Self> {
        if let Some(wanted) = wanted {
            let named: BTreeSet<JobId> = self.job_ids().into_iter().filter(|job| self.is_named(*job, wanted)).collect();
            self.retain(|job| named.contains(&job));
        }
        self.require(wanted).map(|()| self)
    }

    /// Fails if there is no job to show although `--job` has named one, or one runs under another build.
    pub fn require(&self, wanted: Option<&str>) -> Result<()> {
        if !self.nodes.is_empty() || !self.silent.is_empty() {
            return Ok(());
        }
        if let Some(error) = self.other_build_error() {
            bail!(error);
        }
        let Some(wanted) = wanted else { return Ok(()) };
        if let Some(DaemonId { job, host, .. }) = self.elsewhere.first() {
            let host = printable(&host.name);
            bail!("job {job} does not listen for other hosts; run mpitask on {host}, or add --via ssh:{host}");
        }
        match self.pruned.values().flatten().next() {
            Some(note) => bail!("{note}"),
            None => bail!("there is no job '{}'; `mpitask jobs` lists them", printable(wanted)),
        }
    }

    /// One sentence for all jobs that run under another build.
    pub fn other_build_error(&self) -> Option<String> {
        let ids: Vec<String> = self.other_builds.iter().map(JobId::to_string).collect();
        let (subject, each) = match &ids[..] {
            [] => return None,
            [only] => (format!("job {only} was"), "the job"),
            several => (format!("jobs {} were", several.join(", ")), "each job"),
        };
        Some(format!(
            "{subject} started by another build of mpitask, which this one cannot read; use the mpitask that started {each} until it has ended"
        ))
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

    /// `job` and the worlds that have spawned it or were spawned by it. These share a launcher, and end together.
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
        let silent = self
            .silent
            .iter()
            .filter(|silent| silent.job == job)
            .filter_map(|it| self.contacts.get(&it.node)?.listing.slurm);
        heard.take(1).filter_map(|process| process.identity.slurm).chain(silent).next()
    }
}
