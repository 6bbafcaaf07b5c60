//! The jobs that `top` shows: live ones, or those of a recording.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_analysis::sources::Sources;
use mpitask_client::unmonitored::Depth;
use mpitask_client::{Cluster, ClusterSnapshot, SourceFiles, StackCache, Symbols};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_statedir::kept;
use mpitask_tui::{Feed, Histories, JobData, Round};

use crate::notes;

/// Takes `job` out of `snapshot`.
fn job_data(snapshot: &mut ClusterSnapshot, job: JobId, symbols: &Symbols, files: &mut SourceFiles) -> JobData {
    let nodes: Vec<_> = snapshot.nodes.extract_if(.., |node| node.snapshot.job == job).collect();
    let sources = symbols.of_all(&nodes);
    JobData {
        this_host: snapshot.this_host.clone(),
        silent: snapshot.silent.extract_if(.., |silent| silent.job == job).collect(),
        files: files.of(&sources),
        source_notes: symbols.take_notes(),
        sources,
        nodes,
    }
}

pub struct Recording(pub Option<(ClusterSnapshot, Symbols)>);

impl Feed for Recording {
    fn look(&mut self, _: &dyn Fn(JobId) -> bool, _: Histories) -> Result<Round, String> {
        let (mut snapshot, symbols) = self.0.take().ok_or("the recording has been read")?;
        let (running, mut files) = (snapshot.job_ids(), SourceFiles::default());
        let looks = running.iter().map(|job| (*job, job_data(&mut snapshot, *job, &symbols, &mut files))).collect();
        Ok(Round { running, looks, notes: Vec::new() })
    }
}

/// A job that has no shim. Each look pauses its ranks, and a search for another job would take another of Slurm's steps.
pub struct Unprepared {
    cluster: Cluster,
    /// The look that has found the job.
    first: Option<ClusterSnapshot>,
    looked: Instant,
    running: BTreeSet<JobId>,
    symbols: Symbols,
    files: SourceFiles,
}

impl Unprepared {
    pub const PERIOD: Duration = Duration::from_secs(5);

    pub fn new(cluster: Cluster, first: ClusterSnapshot) -> Self {
        let (symbols, files, _) = afresh();
        Self { cluster, running: first.job_ids(), first: Some(first), looked: Instant::now(), symbols, files }
    }
}

impl Feed for Unprepared {
    fn look(&mut self, _: &dyn Fn(JobId) -> bool, _: Histories) -> Result<Round, String> {
        let mut round = Round::default();
        // The viewer's own interval is counted from the start of a look, and has a margin.
        let is_due = !self.running.is_empty() && self.looked.elapsed() >= Self::PERIOD / 2;
        if self.first.is_some() || is_due {
            let next =
                self.first.take().map_or_else(|| self.cluster.unprepared(&[], Depth::Motion), |first| Ok(Some(first)));
            let mut snapshot =
                next.inspect_err(|error| round.notes.push(format!("{error:#}"))).ok().flatten().unwrap_or_default();
            (self.running, self.looked) = (snapshot.job_ids(), Instant::now());
            round.notes.extend(snapshot.advice.iter().cloned());
            round.looks = self
                .running
                .iter()
                .map(|job| (*job, job_data(&mut snapshot, *job, &self.symbols, &mut self.files)))
                .collect();
        }
        Ok(Round { running: self.running.clone(), ..round })
    }
}

pub struct Live {
    cluster: Cluster,
    wanted: Option<String>,
    stall: f64,
    /// The ended jobs whose crash was kept at the last round.
    crashes: Option<BTreeSet<JobId>>,
    /// Each job has its own caches, since the next job may have been built from changed sources.
    jobs: BTreeMap<JobId, (Symbols, SourceFiles, StackCache)>,
}

fn afresh() -> (Symbols, SourceFiles, StackCache) {
    (Symbols::of_this_machine(), SourceFiles::default(), StackCache::default())
}

impl Live {
    pub fn new(cluster: Cluster, wanted: Option<String>, stall: f64) -> Self {
        Self { cluster, wanted, stall, crashes: None, jobs: BTreeMap::new() }
    }

    fn round(&mut self, is_wanted: &dyn Fn(JobId) -> bool, histories: Histories) -> Result<Round> {
        let level = if histories == Histories::All { Level::Everything } else { Level::Overview };
        let mut snapshot = self.cluster.examine(level, is_wanted)?;
        if let Histories::Of(shown) = histories {
            self.cluster.add_histories(&mut snapshot, |gps| gps == shown);
        }
        self.cluster.add_needed_histories(&mut snapshot, self.stall);
        let unasked = self.cluster.listed.iter().copied().filter(|job| self.jobs.contains_key(job) && !is_wanted(*job));
        let mut round = Round { running: unasked.chain(snapshot.job_ids()).collect(), ..Round::default() };
        if snapshot.nodes.is_empty() && self.jobs.is_empty() {
            round.notes = notes::about(&snapshot, &[]);
        } else {
            round.notes = snapshot.advice.iter().chain(snapshot.pruned.values().flatten()).cloned().collect();
        }
        for job in snapshot.job_ids() {
            let (symbols, files, stacks) = self.jobs.entry(job).or_insert_with(afresh);
            stacks.add(&mut self.cluster, &mut snapshot, job, self.stall, symbols);
            round.looks.insert(job, job_data(&mut snapshot, job, symbols, files));
        }
        let mut ended: BTreeMap<_, _> = self.jobs.extract_if(.., |job, _| !round.running.contains(job)).collect();
        // A job may have come and crashed between two rounds.
        let kept = &BTreeSet::from_iter(kept::ids(&self.cluster.directory)?) - &round.running;
        let earlier = self.crashes.replace(kept.clone());
        for job in kept {
            let (known, folder) = (ended.remove(&job), kept::folder(&self.cluster.directory, job));
            let is_news = known.is_some() || earlier.as_ref().is_some_and(|earlier| !earlier.contains(&job));
            if !is_news || !kept::has_snapshot(&folder) {
                continue;
            }
            let ((mut crash, symbols), (_, mut files, _)) =
                (mpitask_client::read_kept(&folder)?, known.unwrap_or_else(afresh));
            if self.wanted.as_ref().is_none_or(|wanted| crash.is_named(job, wanted)) {
                round.looks.insert(job, job_data(&mut crash, job, &symbols, &mut files));
            }
        }
        Ok(round)
    }
}

impl Feed for Live {
    fn look(&mut self, is_wanted: &dyn Fn(JobId) -> bool, histories: Histories) -> Result<Round, String> {
        self.round(is_wanted, histories).map_err(|error| format!("{error:#}"))
    }
}
