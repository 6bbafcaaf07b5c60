//! What is amiss with the machines that a job runs on.

mod builds;
mod cpus;
pub mod network;

use super::diagnosis::Verdict;
use super::finding::Finding;
use crate::job::Job;

/// Warnings never change the verdict.
pub fn warnings<'a>(job: &'a Job<'a>, verdict: Option<Verdict>) -> Vec<Finding<'a>> {
    let confined = cpus::confinement(job);
    // Ranks that wait for ever compete for their CPUs to no purpose.
    let starved = cpus::starvation(job, confined.as_ref()).filter(|_| verdict != Some(Verdict::Deadlock));
    builds::drift(job).into_iter().chain(network::dead_links(job)).chain(confined).chain(starved).collect()
}
