//! Tells a job that has ended from one that cannot be reached.
//!
//! A scheduler kills daemons before they can withdraw. From another host, that looks much like a firewall.

use std::collections::HashMap;

use mpitask_analysis::text::printable;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;
use mpitask_statedir::listing::Listing;

use super::squeue::SlurmQueue;
use crate::backoff::Backoff;
use crate::transport::reply::{Failure, NodeReply};
use crate::transport::via::Via;

/// What Slurm last said of each job that no node of answers: whether the job still runs.
#[derive(Default)]
pub struct EndDetector(HashMap<JobId, (Backoff, Option<bool>)>);

pub enum JobFate {
    Ended,
    /// The job seems to have ended. The note tells the user.
    Presumed(String),
    Open,
}

pub fn slurm_id<'l>(mut listings: impl Iterator<Item = &'l Listing>) -> Option<SlurmId> {
    listings.find_map(|listing| listing.slurm)
}

impl EndDetector {
    /// `job` has the replies of all its nodes. `answering` are the Slurm ids of the jobs that have answered.
    pub async fn fate(&mut self, job: &[NodeReply], answering: &[SlurmId], queue: &mut SlurmQueue) -> JobFate {
        let (id, listings) = (job[0].listing.daemon.job, || job.iter().map(|reply| &reply.listing));
        let failures: Vec<&Failure> = job.iter().filter_map(|reply| reply.snapshot.as_ref().err()).collect();
        let (was_misjudged, all_refuse) =
            (listings().any(|it| it.was_misjudged), failures.iter().all(|it| **it == Failure::Refused));
        // Slurm may have been wrong too: two clusters can share a home directory.
        if failures.len() < job.len() || was_misjudged && !all_refuse {
            self.0.remove(&id);
            return JobFate::Open;
        }
        let (slurm, (backoff, runs)) = (slurm_id(listings()), self.0.entry(id).or_default());
        if let Some(slurm) = slurm.filter(|_| backoff.is_due()) {
            *runs = queue.has(slurm).await;
        }
        // After a requeue, Slurm has given the step's id to the next run.
        let is_vouched_for =
            *runs == Some(true) && slurm.is_some_and(|it| it.step.is_some() && !answering.contains(&it));
        let fate = match *runs {
            Some(false) => JobFate::Ended,
            _ if is_vouched_for || was_misjudged || !all_refuse => return JobFate::Open,
            _ => {
                let via = Via::to(&printable(&job[0].listing.daemon.host.name), slurm.map(|slurm| slurm.job));
                JobFate::Presumed(format!(
                    "job {id} refuses connections and is taken to have ended; if it has not, its daemons are lost or a firewall rejects: --via {via} finds it"
                ))
            }
        };
        self.0.remove(&id);
        fate
    }
}
