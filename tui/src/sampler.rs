//! Turns what a feed gathers into samples, on a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mpitask_protocol::ids::{Gps, JobId};

use crate::sample::{JobData, Sample};

/// Where the jobs come from.
pub trait Feed: Send + 'static {
    /// An error is shown, and the feed is asked again.
    fn look(&mut self, is_wanted: &dyn Fn(JobId) -> bool, histories: Histories) -> Result<Round, String>;
}

#[derive(Default)]
pub struct Round {
    /// Also the jobs that were not wanted.
    pub running: BTreeSet<JobId>,
    /// For a job that no longer runs, what was kept of its end.
    pub looks: BTreeMap<JobId, JobData>,
    /// Why jobs or nodes are missing, and what to do.
    pub notes: Vec<String>,
}

/// Which jobs are sampled, besides those that have never been.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    All,
    One(JobId, Histories),
}

impl Focus {
    pub fn only_job(self) -> Option<JobId> {
        if let Self::One(job, _) = self { Some(job) } else { None }
    }
}

/// Which histories a sample of a large job must have, besides those that its diagnosis reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Histories {
    None,
    Of(Gps),
    All,
}

/// A round, with each job analysed.
#[derive(Default)]
pub struct SampledRound {
    pub running: BTreeSet<JobId>,
    pub samples: Vec<Arc<Sample>>,
    /// Why nothing was heard of a running job.
    pub silences: BTreeMap<JobId, String>,
    pub notes: Vec<String>,
}

pub struct Sampler {
    /// In seconds.
    stall: f64,
    latest: BTreeMap<JobId, Arc<Sample>>,
    /// Freeing a large sample would hold up a key, so the last reference to each is here.
    given_out: Vec<Arc<Sample>>,
}

impl Sampler {
    pub fn new(stall: f64) -> Self {
        Self { stall, latest: BTreeMap::new(), given_out: Vec::new() }
    }

    pub fn sample(&mut self, feed: &mut dyn Feed, focus: Focus) -> Result<SampledRound, String> {
        self.given_out.retain(|sample| Arc::strong_count(sample) > 1);
        let histories = if let Focus::One(_, histories) = focus { histories } else { Histories::None };
        let is_wanted = |job| focus.only_job().is_none_or(|only| only == job) || !self.latest.contains_key(&job);
        let gathered = feed.look(&is_wanted, histories)?;
        Ok(self.analyze(gathered))
    }

    pub fn analyze(&mut self, Round { running, looks, notes }: Round) -> SampledRound {
        let mut round = SampledRound { running, notes, ..SampledRound::default() };
        for (job, look) in looks {
            let reason = look.silent.first().map(|silent| format!("no answer from {}: {}", silent.host, silent.reason));
            match Sample::new(look, self.stall, self.latest.get(&job).map(Arc::as_ref)).map(Arc::new) {
                // The end of a job that was killed says less than its last live sample.
                Some(sample) if !round.running.contains(&job) && !sample.diagnosis().has_crashed() => {}
                Some(sample) => {
                    self.latest.insert(job, Arc::clone(&sample));
                    self.given_out.push(Arc::clone(&sample));
                    round.samples.push(sample);
                }
                None => round.silences.extend(reason.map(|reason| (job, reason))),
            }
        }
        self.latest.retain(|job, _| round.running.contains(job));
        round
    }
}
