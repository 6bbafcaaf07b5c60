//! What `watch` knows of its jobs, and how it asks them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_analysis::watch::policy::PolicyState;
use mpitask_client::{Cluster, ClusterSnapshot};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_report::watch::Notice;
use mpitask_statedir::watched::WatchedJobs;

use super::alarm::Reporter;
use super::silence::Silence;
use super::time_limit::TimeLimits;
use crate::cli::Watch;
use crate::note;

#[derive(Default)]
pub struct WatchedJob {
    pub state: PolicyState,
    /// The job's end has been reported, or needs no report.
    pub is_end_told: bool,
    /// `watch` has ended the job, or has tried to.
    pub is_given_up: bool,
    pub silence: Silence,
    pub is_out_of_reach: bool,
    /// The job's daemons went without withdrawing.
    pub has_lost_daemons: bool,
}

pub struct Watchdog<'w> {
    pub cluster: Cluster,
    pub options: &'w Watch,
    /// The jobs that the command has started.
    pub own_jobs: Option<WatchedJobs>,
    pub jobs: BTreeMap<JobId, WatchedJob>,
    pub reporter: Reporter<'w>,
    pub time_limits: TimeLimits,
    pub started: Instant,
    is_absence_told: bool,
    /// The jobs of another build that the user has been told of.
    pub other_builds: BTreeSet<JobId>,
    pub has_reported_a_hang: bool,
    pub has_ended_a_job: bool,
    /// How long the latest look took, without its pauses.
    pub effort: Duration,
}

impl<'w> Watchdog<'w> {
    pub fn new(cluster: Cluster, options: &'w Watch, own_jobs: Option<WatchedJobs>) -> Self {
        Self {
            cluster,
            options,
            own_jobs,
            jobs: BTreeMap::new(),
            reporter: Reporter::new(options),
            time_limits: TimeLimits::new(),
            started: Instant::now(),
            is_absence_told: false,
            other_builds: BTreeSet::new(),
            has_reported_a_hang: false,
            has_ended_a_job: false,
            effort: Duration::ZERO,
        }
    }

    pub fn watched(&mut self, job: JobId) -> &mut WatchedJob {
        self.jobs.entry(job).or_default()
    }

    /// Has `gather` ask the watched jobs that are running, and takes note of new jobs.
    pub fn ask_jobs(
        &mut self,
        gather: impl FnOnce(&mut Cluster, &dyn Fn(JobId) -> bool) -> Result<ClusterSnapshot>,
    ) -> Result<ClusterSnapshot> {
        let own = self.own_jobs.as_ref().map(WatchedJobs::jobs).unwrap_or_default();
        let snapshot = gather(&mut self.cluster, &|job| self.options.command.is_empty() || own.contains(&job))?;
        snapshot.job_ids().union(&own).for_each(|job| _ = self.watched(*job));
        snapshot.pruned.keys().for_each(|job| self.watched(*job).has_lost_daemons = true);
        self.reporter.names_job |= self.jobs.len() > 1;
        Ok(snapshot)
    }

    /// The cheapest question: the current calls of all watched jobs.
    pub fn glance(&mut self) -> Result<ClusterSnapshot> {
        self.ask_jobs(|cluster, is_watched| cluster.gather(Level::Calls, is_watched))
    }

    /// `watch` may share the job's memory limit, so it asks for everything only where that is kept.
    pub fn level_for_reports(&self) -> Level {
        if self.options.save.is_some() || self.reporter.checks.is_some() { Level::Everything } else { Level::Diagnosis }
    }

    /// After a node has come back, its ranks get the whole stall time to catch up.
    pub fn stall_of(&self, job: JobId) -> f64 {
        let is_recovering = self.jobs.get(&job).is_some_and(|it| it.silence.ended_within(self.options.stall));
        if is_recovering { f64::INFINITY } else { self.options.stall }
    }

    /// Says so once if no job has been seen.
    pub fn report_absence(&mut self) {
        // If the directory cannot be used, `mpitask run` has said so.
        if self.jobs.is_empty()
            && !std::mem::replace(&mut self.is_absence_told, true)
            && crate::shim_file::check(&self.cluster.directory).is_ok()
        {
            note(Notice::NoRanks);
            mpitask_client::unseen::explanations(&self.cluster.directory).iter().for_each(note);
        }
    }
}
