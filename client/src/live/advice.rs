//! What to do about the nodes that did not answer.

use mpitask_analysis::text::printable;
use mpitask_statedir::StateDirectory;

use super::stale::slurm_id;
use crate::transport::reply::{Failure, NodeReply};
use crate::transport::via::Via;

/// `job` has the replies of all nodes of one job.
pub fn on_failures(directory: &StateDirectory, job: &[NodeReply], has_gateway: bool) -> Vec<String> {
    let (id, slurm) = (job[0].listing.daemon.job, slurm_id(job.iter().map(|it| &it.listing)).map(|slurm| slurm.job));
    let first = |test: fn(&Failure) -> bool| {
        let failed = job.iter().find(|reply| reply.snapshot.as_ref().is_err_and(test));
        failed.map(|reply| printable(&reply.listing.daemon.host.name))
    };
    let mut advice = Vec::new();
    if let Some(host) = first(|failure| matches!(failure, Failure::Unreachable(_))).filter(|_| !has_gateway) {
        // The host may be down, so one that has answered makes the better gateway.
        let answering =
            job.iter().find(|reply| reply.address.is_some()).map(|it| printable(&it.listing.daemon.host.name));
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
    if job.iter().all(|reply| matches!(reply.snapshot, Err(Failure::Unreachable(_) | Failure::Refused))) {
        advice.push(format!("if job {id} has ended, remove {}", directory.path().join(format!("jobs/{id}")).display()));
    }
    advice
}
