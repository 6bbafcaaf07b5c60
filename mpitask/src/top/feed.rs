//! The jobs that `top` shows: live ones, or those of a recording.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use mpitask_analysis::sources::Sources;
use mpitask_protocol::ids::JobId;
use mpitask_statedir::kept;
use mpitask_tui::{Feed, Look, Round};

use super::source_files::SourceFiles;
use super::stacks::Stacks;
use crate::gather::Cluster;
use crate::notes;
use crate::picture::{Picture, is_named};
use crate::symbols::Symbols;

/// Takes `job` out of `picture`.
fn look(picture: &mut Picture, job: JobId, symbols: &Symbols, files: &mut SourceFiles) -> Look {
    let nodes: Vec<_> = picture.nodes.extract_if(.., |node| node.snapshot.job == job).collect();
    let sources = symbols.of_all(&nodes);
    Look {
        this_host: picture.this_host.clone(),
        silent: picture.silent.extract_if(.., |silent| silent.job == job).collect(),
        files: files.of(&sources),
        source_notes: symbols.take_notes(),
        sources,
        nodes,
    }
}

pub struct Recording(pub Option<(Picture, Symbols)>);

impl Feed for Recording {
    fn look(&mut self, _: &dyn Fn(JobId) -> bool) -> Result<Round, String> {
        let (mut picture, symbols) = self.0.take().ok_or("the recording has been read")?;
        let (running, mut files) = (picture.job_ids(), SourceFiles::default());
        let looks = running.iter().map(|job| (*job, look(&mut picture, *job, &symbols, &mut files))).collect();
        Ok(Round { running, looks, notes: Vec::new() })
    }
}

pub struct Live {
    cluster: Cluster,
    wanted: Option<String>,
    stall: f64,
    /// The ended jobs whose crash was kept at the last round.
    crashes: Option<BTreeSet<JobId>>,
    /// Each job has its own, since the next may have been built from changed sources.
    jobs: BTreeMap<JobId, (Symbols, SourceFiles, Stacks)>,
}

fn afresh() -> (Symbols, SourceFiles, Stacks) {
    (Symbols::of_this_machine(), SourceFiles::default(), Stacks::default())
}

impl Live {
    pub fn new(cluster: Cluster, wanted: Option<String>, stall: f64) -> Self {
        Self { cluster, wanted, stall, crashes: None, jobs: BTreeMap::new() }
    }

    fn round(&mut self, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Round> {
        let mut picture = self.cluster.examine(is_wanted)?;
        let unasked = self.cluster.listed.iter().copied().filter(|job| self.jobs.contains_key(job) && !is_wanted(*job));
        let mut round = Round { running: unasked.chain(picture.job_ids()).collect(), ..Round::default() };
        if picture.nodes.is_empty() && self.jobs.is_empty() {
            round.notes = notes::about(&self.cluster.directory, &picture, &[]);
        } else {
            round.notes = picture.advice.iter().chain(picture.pruned.values().flatten()).cloned().collect();
        }
        for job in picture.job_ids() {
            let (symbols, files, stacks) = self.jobs.entry(job).or_insert_with(afresh);
            stacks.add(&mut self.cluster, &mut picture, job, self.stall, symbols);
            round.looks.insert(job, look(&mut picture, job, symbols, files));
        }
        let mut ended: BTreeMap<_, _> = self.jobs.extract_if(.., |job, _| !round.running.contains(job)).collect();
        // A job may have come and crashed between two rounds.
        let kept: BTreeMap<_, _> = kept::jobs(&self.cluster.directory)?.into_iter().collect();
        let earlier = self.crashes.replace(kept.keys().copied().filter(|job| !round.running.contains(job)).collect());
        for (job, folder) in kept.into_iter().filter(|(job, _)| !round.running.contains(job)) {
            let known = ended.remove(&job);
            if known.is_none() && earlier.as_ref().is_none_or(|earlier| earlier.contains(&job)) {
                continue;
            }
            let (mut crash, (symbols, mut files, _)) = (Picture::of_crash(&folder)?, known.unwrap_or_else(afresh));
            if self.wanted.as_ref().is_none_or(|wanted| is_named(job, crash.slurm_id(job), wanted)) {
                round.looks.insert(job, look(&mut crash, job, &symbols, &mut files));
            }
        }
        Ok(round)
    }
}

impl Feed for Live {
    fn look(&mut self, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Round, String> {
        self.round(is_wanted).map_err(|error| format!("{error:#}"))
    }
}
