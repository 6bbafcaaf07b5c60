//! A job that was started without the shim, and that the user has named: on the nodes of its Slurm job, on the hosts of `--via`, or
//! on this host.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use mpitask_analysis::select::Selector;
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::snapshot::{Node, NodeSnapshot, Process, SilentNode};

use super::cluster::Cluster;
use super::pause_choice::PauseChoice;
use super::squeue::{RunningJob, SlurmQueue};
use crate::cluster_snapshot::{ClusterSnapshot, is_named};
use crate::transport::via::Via;
use crate::unmonitored::survey::{Answers, Reach, Request, Survey};
use crate::unmonitored::{self, Depth, Wanted, look};

impl Cluster {
    /// `None` if a monitored job is meant, or the user has named none. The step or the connections are kept for the next look.
    pub fn unprepared(&mut self, selectors: &[Selector], depth: Depth) -> Result<Option<ClusterSnapshot>> {
        let is_wanted = self.wanted.is_some() || self.route.via().is_some();
        // A gateway needs only one host.
        let has_host_list =
            self.wanted.is_none() && matches!(self.route.via(), Some(Via::Ssh(hosts)) if hosts.len() > 1);
        if self.survey.is_none() && !has_host_list && !(is_wanted && self.listings()?.is_empty()) {
            return Ok(None);
        }
        let failure = match self.on_other_hosts(selectors, depth) {
            Ok(Some(snapshot)) => return Ok(Some(snapshot)),
            outcome => outcome.err(),
        };
        self.survey = None;
        // A gateway may yet find a monitored job, or else says why it fails.
        if self.route.via().is_some() {
            return Ok(None);
        }
        let mut snapshot = self.on_this_host(self.empty_snapshot(), selectors, depth);
        match failure {
            Some(failure) if snapshot.nodes.is_empty() => return Err(failure),
            Some(failure) => snapshot.advice.push(format!("only this host is shown: {failure:#}")),
            None => {}
        }
        Ok(Some(snapshot).filter(|snapshot| !snapshot.nodes.is_empty()))
    }

    /// Adds to a snapshot that has no job.
    pub(super) fn on_this_host(
        &self,
        mut snapshot: ClusterSnapshot,
        selectors: &[Selector],
        depth: Depth,
    ) -> ClusterSnapshot {
        unmonitored::add(
            &mut snapshot,
            &self.directory,
            if depth == Depth::Stacks { Wanted::All } else { Wanted::Bare },
            self.wanted.as_deref(),
        );
        let choice = self.choose_ranks(&snapshot, selectors, depth);
        let wanted = snapshot.processes_mut().filter(|(gps, _)| choice.selected.contains(gps));
        self.runtime.block_on(look::at(&mut wanted.map(|(_, process)| process).collect::<Vec<&mut Process>>(), depth));
        snapshot.passing_over(choice.passed_over)
    }

    /// A diagnosis needs all ranks of its jobs.
    fn choose_ranks(&self, snapshot: &ClusterSnapshot, selectors: &[Selector], depth: Depth) -> PauseChoice {
        let mut choice = PauseChoice::of(snapshot, self.name().is_some(), selectors);
        if depth == Depth::Motion {
            let system = snapshot.system();
            let jobs = system.jobs.iter().filter(|job| choice.jobs.contains(&job.id));
            choice.selected = jobs.flat_map(|job| &job.processes).map(|at| at.gps()).collect();
        }
        choice
    }

    fn name(&self) -> Option<&str> {
        let of_via = if let Some(Via::Slurm { job, .. }) = self.route.via() { Some(job) } else { None };
        self.wanted.as_ref().or(of_via).map(String::as_str)
    }

    fn reach(&self) -> Result<Option<Reach>> {
        let name = match self.route.via() {
            Some(Via::Ssh(hosts)) => return Ok(Some(Reach { nodes: hosts.clone(), slurm_job: None })),
            Some(Via::Slurm { job, .. }) => Some(job),
            None => self.wanted.as_ref(),
        };
        let Some(name) = name else { return Ok(None) };
        match &self.in_slurm(name)[..] {
            [] => Ok(None),
            [job] => {
                let nodes = self.runtime.block_on(SlurmQueue::patient().nodes(job));
                Ok(Some(Reach {
                    nodes: nodes.context("`scontrol show hostnames` has failed")?,
                    slurm_job: Some(job.number),
                }))
            }
            [first, ..] => bail!(
                "Slurm's job {name} is an array, and is not monitored; name one member, as with --job {}",
                printable(&first.id)
            ),
        }
    }

    /// The running jobs that `name` stands for, or for a step of which it stands.
    fn in_slurm(&self, name: &str) -> Vec<RunningJob> {
        let name = name.split_once('.').map_or(name, |(job, _)| job);
        let is_slurms =
            name.starts_with(|it: char| it.is_ascii_digit()) && name.chars().all(|it| it.is_ascii_digit() || it == '_');
        let mut all =
            is_slurms.then(|| self.runtime.block_on(SlurmQueue::patient().running())).flatten().unwrap_or_default();
        all.retain(|job| job.number.to_string() == name || job.id == name || job.id.split('_').next() == Some(name));
        all
    }

    /// For a view that has found no job of the name, and needs a monitored one.
    pub(super) fn lacks_the_shim(&self, empty: &ClusterSnapshot) -> Option<anyhow::Error> {
        let name = self.wanted.as_ref().filter(|_| self.listed.is_empty() && empty.other_builds.is_empty())?;
        let is_here = || unmonitored::bare_jobs(&self.directory).iter().any(|job| job.id.to_string() == *name);
        (is_here() || !self.in_slurm(name).is_empty()).then(|| {
            anyhow!("job {name} has no monitored rank. Without `mpitask run`, only the table, `why`, `stack`, `top` and `save` work")
        })
    }

    fn on_other_hosts(&mut self, selectors: &[Selector], depth: Depth) -> Result<Option<ClusterSnapshot>> {
        let mut survey = match self.survey.take() {
            Some(survey) => survey,
            None => match self.reach()? {
                Some(reach) => Survey::start(reach)?,
                None => return Ok(None),
            },
        };
        let listed = self.put_together(&survey.answers);
        if listed.nodes.is_empty() {
            let name = printable(self.name().unwrap_or_default());
            match survey.answers.iter().find_map(|(node, answer)| Some((node, answer.as_ref().err()?))) {
                Some((node, why)) => bail!(
                    "cannot look at job {name} on {}: {why}. The nodes need this mpitask at the same path",
                    printable(node)
                ),
                None => bail!("job {name} has no MPI process at this moment; try again when its program runs"),
            }
        }
        let choice = self.choose_ranks(&listed, selectors, depth);
        let some = |job: &mpitask_analysis::Job| {
            let ranks: BTreeSet<_> =
                job.processes.iter().filter(|at| choice.selected.contains(&at.gps())).map(|at| at.rank()).collect();
            (job.id, Some(ranks).filter(|ranks| ranks.len() < job.processes.len()))
        };
        let ranks = listed.system().jobs.iter().filter(|job| choice.jobs.contains(&job.id)).map(some).collect();
        survey.ask(&Request { ranks, depth })?;
        let snapshot = self.put_together(&survey.answers).passing_over(choice.passed_over);
        self.survey = Some(survey);
        Ok(Some(snapshot))
    }

    /// Node ids follow ranks, as those of monitored jobs do.
    fn put_together(&self, answers: &Answers) -> ClusterSnapshot {
        let mut jobs: BTreeMap<JobId, Vec<&NodeSnapshot>> = BTreeMap::new();
        answers.values().flatten().flatten().for_each(|node| jobs.entry(node.job).or_default().push(node));
        // A rank that mpirun has started through ssh may know nothing of Slurm.
        let has_name = |node: &&NodeSnapshot| {
            self.name().is_none_or(|name| node.processes.iter().any(|it| is_named(node.job, it.identity.slurm, name)))
        };
        jobs.retain(|_, nodes| nodes.iter().any(has_name));
        let failures = || answers.iter().filter_map(|(host, answer)| Some((host, answer.as_ref().err()?)));
        let (mut snapshot, mut ids) = (self.empty_snapshot(), (0..).map(NodeId));
        for (job, mut nodes) in jobs {
            nodes.sort_by_key(|node| node.processes.first().map(|first| first.identity.rank));
            // A host may have been listed under two names.
            nodes.dedup_by_key(|node| (&node.host, node.processes.first().map(|first| first.pid)));
            let heard = || nodes.iter().flat_map(|node| &node.processes);
            let count = heard().count();
            let is_whole = heard().any(|it| it.identity.world_size.is_some_and(|size| size as usize <= count));
            if is_whole {
                snapshot.advice.extend(failures().map(|(host, why)| {
                    format!("no answer from {}, which has no rank of job {job}: {why}", printable(host))
                }));
            }
            snapshot.nodes.extend(nodes.iter().zip(&mut ids).map(|(node, id)| Node { id, snapshot: (*node).clone() }));
            for ((host, why), node) in failures().filter(|_| !is_whole).zip(&mut ids) {
                snapshot.silent.push(SilentNode {
                    node,
                    job,
                    host: host.clone(),
                    reason: why.clone(),
                    ranks: Vec::new(),
                });
            }
        }
        snapshot
    }
}
