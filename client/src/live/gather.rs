//! One look at the jobs: from the replies of their daemons to a snapshot.

use anyhow::Result;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Node, NodeSnapshot, SilentNode};
use mpitask_protocol::wire::Query;
use mpitask_statedir::listing::Listing;

use super::cluster::Cluster;
use super::squeue::SlurmQueue;
use super::stale::JobFate;
use super::{advice, crashed, numbering};
use crate::cluster_snapshot::{ClusterSnapshot, DaemonContact};
use crate::transport::reply::{Failure, NodeReply};

impl Cluster {
    pub fn gather(&mut self, query: impl Into<Query>, is_wanted: &dyn Fn(JobId) -> bool) -> Result<ClusterSnapshot> {
        let replies = self.ask_jobs(query.into(), is_wanted)?;
        Ok(self.assemble(replies))
    }

    pub(super) fn has_ended(&self, listing: &Listing, snapshot: &Result<NodeSnapshot, Failure>) -> bool {
        match snapshot {
            Ok(snapshot) => snapshot.processes.is_empty(),
            Err(Failure::Ended) => true,
            // The daemon has withdrawn since the directory was read.
            Err(_) => listing.daemon.host != self.here && !self.directory.is_listed(&listing.daemon),
        }
    }

    pub(super) fn empty_snapshot(&self) -> ClusterSnapshot {
        let (this_host, live_directory) = (self.here.name.clone(), Some(self.directory.clone()));
        ClusterSnapshot { this_host, live_directory, ..ClusterSnapshot::default() }
    }

    /// `replies` are in order of job.
    pub(super) fn assemble(&mut self, replies: Vec<NodeReply>) -> ClusterSnapshot {
        let mut snapshot = self.empty_snapshot();
        let mut jobs: Vec<Vec<NodeReply>> = Vec::new();
        for reply in replies {
            match jobs.last_mut() {
                _ if self.has_ended(&reply.listing, &reply.snapshot) => {
                    self.unlisted.retain(|it| it.daemon != reply.listing.daemon)
                }
                Some(job) if job[0].listing.daemon.job == reply.listing.daemon.job => job.push(reply),
                _ => jobs.push(vec![reply]),
            }
        }
        // Such a job is alive, so nothing of it may be pruned.
        let other_builds = jobs.extract_if(.., |job| is_of_other_build(job));
        snapshot.other_builds = other_builds.map(|job| job[0].listing.daemon.job).collect();
        snapshot.advice.extend(snapshot.other_build_error());
        self.set_aside_unanswered(&mut jobs, &mut snapshot);

        jobs.iter_mut().for_each(|job| _ = crashed::add_nodes(&self.directory, job));
        let mut ids = numbering::ids(&mut jobs, &mut self.claims, &self.directory).into_iter();
        for job in jobs {
            snapshot.advice.extend(advice::on_failures(&self.directory, &job, self.route.via().is_some()));
            for (NodeReply { listing, snapshot: answer, address }, id) in job.into_iter().zip(&mut ids) {
                let address = if answer.is_ok() { address } else { listing.addresses.first().copied() };
                match answer {
                    Ok(answer) => snapshot.nodes.push(Node { id, snapshot: answer }),
                    Err(failure) => snapshot.silent.push(SilentNode {
                        node: id,
                        job: listing.daemon.job,
                        host: listing.daemon.host.name.clone(),
                        reason: failure.to_string(),
                        ranks: listing.ranks.clone(),
                    }),
                }
                snapshot.contacts.insert(id, DaemonContact { address, listing });
            }
        }
        snapshot
    }

    /// Takes out of `jobs` those that have ended, which are pruned, and those that do not listen for this host.
    fn set_aside_unanswered(&mut self, jobs: &mut Vec<Vec<NodeReply>>, snapshot: &mut ClusterSnapshot) {
        let mut queue = SlurmQueue::new(self.route.has_waited());
        let answering: Vec<_> =
            jobs.iter().filter_map(|job| job.iter().find(|it| it.snapshot.is_ok())?.listing.slurm).collect();
        jobs.retain(|job| {
            let note = match self.runtime.block_on(self.end_detector.fate(job, &answering, &mut queue)) {
                JobFate::Open if job.iter().all(|reply| reply.has_failed_with(&Failure::NotListening)) => {
                    snapshot.elsewhere.extend(job.iter().map(|reply| reply.listing.daemon.clone()));
                    return false;
                }
                JobFate::Open => return true,
                JobFate::Presumed(note) => Some(note),
                JobFate::Ended => None,
            };
            snapshot.pruned.insert(job[0].listing.daemon.job, note);
            job.iter().for_each(|reply| self.directory.prune(&reply.listing));
            false
        });
    }
}

/// If some nodes of a job can be read, those of another build count as silent, and the others are shown.
fn is_of_other_build(job: &[NodeReply]) -> bool {
    job.iter().all(|reply| reply.snapshot.is_err())
        && job.iter().any(|reply| reply.has_failed_with(&Failure::OtherBuild))
}
