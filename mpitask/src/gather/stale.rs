//! Tells a job that has ended from one that cannot be reached, and says what to do about the second.
//!
//! A scheduler kills daemons before they can withdraw. From another host, that looks much like a firewall.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use mpitask_agentd::directory::StateDirectory;
use mpitask_agentd::listing::Listing;
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;
use tokio::process::Command;
use tokio::time::timeout;

use super::Answer;
use super::ask::Failure;
use super::backoff::Backoff;
use super::via::Via;

/// With the wait for a silent node, an answer still comes within 3 s.
const SQUEUE_TIME: Duration = Duration::from_millis(600);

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
    /// `job` has the answers of all its nodes.
    pub async fn fate(&mut self, job: &[Answer]) -> Fate {
        let (id, listings) = (job[0].listing.entry.job, || job.iter().map(|answer| &answer.listing));
        let failures: Vec<&Failure> = job.iter().filter_map(|answer| answer.snapshot.as_ref().err()).collect();
        if failures.len() < job.len() || listings().any(|listing| listing.was_misjudged) {
            self.0.remove(&id);
            return Fate::Open;
        }
        let (slurm, (backoff, runs)) = (slurm_id(listings()), self.0.entry(id).or_default());
        if let Some(slurm) = slurm.filter(|_| backoff.is_due()) {
            *runs = is_running(slurm).await;
        }
        let is_vouched_for = *runs == Some(true) && slurm.is_some_and(|slurm| slurm.step.is_some());
        let fate = match *runs {
            Some(false) => Fate::Ended,
            _ if is_vouched_for || failures.iter().any(|failure| **failure != Failure::Refused) => return Fate::Open,
            _ => {
                let via = Via::to(&printable(&job[0].listing.entry.place.host), slurm.map(|slurm| slurm.job));
                Fate::Presumed(format!(
                    "job {id} refuses connections and is taken to have ended; if it has not, add --via {via}"
                ))
            }
        };
        self.0.remove(&id);
        fate
    }
}

/// `None` if Slurm does not say.
async fn is_running(id: SlurmId) -> Option<bool> {
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--all", "--format=%i", &format!("--jobs={}", id.job)]).args(id.step.map(|_| "--steps"));
    // The user's defaults could hide the job.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(name);
    }
    let output = timeout(SQUEUE_TIME, squeue.stdin(Stdio::null()).kill_on_drop(true).output()).await.ok()?.ok()?;
    let [listed, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let is_it = |line: &str| id.step.is_none_or(|step| line.ends_with(&format!(".{step}")));
    (output.status.success() || complaint.contains("Invalid job id")).then(|| listed.split_whitespace().any(is_it))
}

/// What to do about the nodes of `job` that did not answer.
pub fn advice(directory: &StateDirectory, job: &[Answer], has_gateway: bool) -> Vec<String> {
    let (id, slurm) = (job[0].listing.entry.job, slurm_id(job.iter().map(|it| &it.listing)).map(|slurm| slurm.job));
    let first = |test: fn(&Failure) -> bool| {
        let failed = job.iter().find(|answer| answer.snapshot.as_ref().is_err_and(test));
        failed.map(|answer| printable(&answer.listing.entry.place.host))
    };
    let mut advice = Vec::new();
    if let Some(host) = first(|failure| matches!(failure, Failure::Unreachable(_))).filter(|_| !has_gateway) {
        let by_slurm = slurm.map(|job| format!("--via slurm:{job} or ")).unwrap_or_default();
        advice.push(format!("if a firewall keeps this host from {host}, add {by_slurm}--via ssh:{host}"));
    }
    if let Some(host) = first(|failure| *failure == Failure::Refused) {
        let via = Via::to(&host, slurm);
        advice.push(format!(
            "any mpitask on {host} replaces a lost daemon there; --via {via} runs one, and passes a firewall"
        ));
    }
    if let Some(host) = first(|failure| *failure == Failure::NotListening) {
        advice.push(format!("--via {} shows the ranks there; see MPITASK_LISTEN", Via::to(&host, slurm)));
    }
    if job.iter().all(|answer| matches!(answer.snapshot, Err(Failure::Unreachable(_) | Failure::Refused))) {
        advice.push(format!("if job {id} has ended, remove {}", directory.path().join(format!("jobs/{id}")).display()));
    }
    advice
}
