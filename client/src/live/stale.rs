//! Tells a job that has ended from one that cannot be reached, and says what to do about the second.
//!
//! A scheduler kills daemons before they can withdraw. From another host, that looks much like a firewall.

use std::collections::HashMap;

use mpitask_analysis::text::printable;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::listing::Listing;

use super::Answer;
use super::ask::Failure;
use super::backoff::Backoff;
use super::squeue::Queue;
use super::via::Via;

/// What Slurm last said of each job that no node of answers: whether it still runs.
#[derive(Default)]
pub struct Inquest(HashMap<JobId, (Backoff, Option<bool>)>);

pub enum Fate {
    Ended,
    /// So it seems; this tells the user.
    Presumed(String),
    Open,
}

pub fn slurm_id<'l>(mut listings: impl Iterator<Item = &'l Listing>) -> Option<SlurmId> {
    listings.find_map(|listing| listing.slurm)
}

impl Inquest {
    /// `job` has the answers of all its nodes. `answering` are the Slurm ids of the jobs that have answered.
    pub async fn fate(&mut self, job: &[Answer], answering: &[SlurmId], queue: &mut Queue) -> Fate {
        let (id, listings) = (job[0].listing.daemon.job, || job.iter().map(|answer| &answer.listing));
        let failures: Vec<&Failure> = job.iter().filter_map(|answer| answer.snapshot.as_ref().err()).collect();
        let (was_misjudged, all_refuse) =
            (listings().any(|it| it.was_misjudged), failures.iter().all(|it| **it == Failure::Refused));
        // Slurm may have been wrong too: two clusters can share a home directory.
        if failures.len() < job.len() || was_misjudged && !all_refuse {
            self.0.remove(&id);
            return Fate::Open;
        }
        let (slurm, (backoff, runs)) = (slurm_id(listings()), self.0.entry(id).or_default());
        if let Some(slurm) = slurm.filter(|_| backoff.is_due()) {
            *runs = queue.has(slurm).await;
        }
        // After a requeue, Slurm has given the step's id to the next run.
        let is_vouched_for =
            *runs == Some(true) && slurm.is_some_and(|it| it.step.is_some() && !answering.contains(&it));
        let fate = match *runs {
            Some(false) => Fate::Ended,
            _ if is_vouched_for || was_misjudged || !all_refuse => return Fate::Open,
            _ => {
                let via = Via::to(&printable(&job[0].listing.daemon.host.name), slurm.map(|slurm| slurm.job));
                Fate::Presumed(format!(
                    "job {id} refuses connections and is taken to have ended; if it has not, its daemons are lost or a firewall rejects: --via {via} finds it"
                ))
            }
        };
        self.0.remove(&id);
        fate
    }
}

/// What to do about the nodes of `job` that did not answer.
pub fn advice(directory: &StateDirectory, job: &[Answer], has_gateway: bool) -> Vec<String> {
    let (id, slurm) = (job[0].listing.daemon.job, slurm_id(job.iter().map(|it| &it.listing)).map(|slurm| slurm.job));
    let first = |test: fn(&Failure) -> bool| {
        let failed = job.iter().find(|answer| answer.snapshot.as_ref().is_err_and(test));
        failed.map(|answer| printable(&answer.listing.daemon.host.name))
    };
    let mut advice = Vec::new();
    if let Some(host) = first(|failure| matches!(failure, Failure::Unreachable(_))).filter(|_| !has_gateway) {
        // The host may be down, so one that has answered makes the better gateway.
        let answering =
            job.iter().find(|answer| answer.address.is_some()).map(|it| printable(&it.listing.daemon.host.name));
        let by_slurm = |job: u32| match &answering {
            Some(host) => Via::to(host, Some(job)),
            None => Via::Slurm { job: job.to_string(), host: None },
        };
        let by_slurm = slurm.map(|job| format!("--via {} or ", by_slurm(job))).unwrap_or_default();
        advice.push(format!(
            "if a firewall keeps this host from {host}, add {by_slurm}--via ssh:{}",
            answering.as_ref().unwrap_or(&host)
        ));
    }
    if let Some(host) = first(|failure| *failure == Failure::Refused) {
        let via = Via::to(&host, slurm);
        advice.push(format!(
            "any mpitask on {host} replaces a lost daemon there; --via {via} runs one, and passes a firewall"
        ));
    }
    if let Some(host) = first(|failure| *failure == Failure::NotListening) {
        advice.push(format!("--via {} shows the ranks on {host}", Via::to(&host, slurm)));
    }
    if job.iter().all(|answer| matches!(answer.snapshot, Err(Failure::Unreachable(_) | Failure::Refused))) {
        advice.push(format!("if job {id} has ended, remove {}", directory.path().join(format!("jobs/{id}")).display()));
    }
    advice
}
