//! The two looks that a diagnosis needs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_analysis::motion;
use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::{GRACE, PATIENCE, diagnose};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;

use super::cluster::Cluster;
use crate::cluster_snapshot::ClusterSnapshot;

/// Long enough for CPU times to show which threads work.
const GAP: Duration = Duration::from_millis(100);

impl Cluster {
    /// The wanted jobs at `level`, and what each process did just afterwards.
    pub fn examine(&mut self, level: Level, is_wanted: &dyn Fn(JobId) -> bool) -> Result<ClusterSnapshot> {
        let mut replies = self.ask_jobs(level.into(), is_wanted)?;
        let heard = replies.iter_mut().filter(|reply| reply.snapshot.is_ok());
        let (listings, mut firsts): (Vec<_>, Vec<_>) = heard.map(|it| (&it.listing, &mut it.snapshot)).unzip();
        if !listings.is_empty() {
            sleep(GAP);
            let mut failures = Vec::new();
            self.ask_each(&listings, Level::Threads.into(), |position, (second, _)| {
                match (&mut firsts[position], second) {
                    (Ok(first), Ok(second)) => motion::compare(first, &second),
                    (_, second) => failures.push((position, second)),
                }
            });
            failures.retain(|(position, second)| !self.has_ended(listings[*position], second));
            failures.into_iter().for_each(|(position, second)| *firsts[position] = second);
        }
        Ok(self.assemble(replies))
    }

    /// If a job has only just stopped moving, this waits to see whether the library lets the job go on.
    pub(super) fn examine_until_settled(&mut self, level: Level) -> Result<ClusterSnapshot> {
        let deadline = Instant::now() + Duration::from_secs_f64(GRACE) + GAP;
        loop {
            let is_last = Instant::now() >= deadline;
            let snapshot = self.examine(level, &|_| true)?;
            let processes = || snapshot.processes();
            let threads = || processes().flat_map(|process| &process.books.threads);
            // A new daemon counts from 0, so until then a hang would pass for progress.
            let is_too_early = processes().all(|process| process.motion.as_ref().is_some_and(|it| !it.moved))
                && threads().any(|it| it.is_in_mpi())
                && threads().all(|it| it.seconds < PATIENCE);
            let is_unsettled = || {
                let no_sources = SourceMap::default();
                snapshot.with_joined_system(|it| {
                    it.jobs.iter().any(|job| diagnose(it, job, f64::INFINITY, &no_sources).is_unsettled)
                })
            };
            let may_settle = || threads().any(|it| it.seconds < GRACE) && is_unsettled();
            if is_last || !is_too_early && !may_settle() {
                return Ok(snapshot);
            }
        }
    }
}
