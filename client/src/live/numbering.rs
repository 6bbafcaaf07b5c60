//! Gives nodes their ids: older jobs first, and a job's nodes in the order of their ranks.

use mpitask_protocol::ids::NodeId;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::node_ids::NodeIdClaims;

use crate::transport::reply::NodeReply;

/// After so many seconds, the ranks that are still missing are not waited for.
const START_TIME: f64 = 30.0;

impl NodeReply {
    fn ranks(&self) -> Vec<u32> {
        match &self.snapshot {
            Ok(snapshot) => snapshot.processes.iter().filter_map(|it| Some(it.identity.rank?.0)).collect(),
            Err(_) => self.listing.ranks.iter().map(|rank| rank.0).collect(),
        }
    }

    /// When the node's first rank started, and how many seconds ago.
    fn start(&self) -> Option<(f64, f64)> {
        let snapshot = self.snapshot.as_ref().ok()?;
        let started = snapshot.processes.iter().map(|process| process.identity.started).reduce(f64::min)?;
        Some((started, snapshot.taken - started))
    }
}

/// Sorts `jobs`, and each job's replies. A node keeps its id once no other can still come before it.
pub fn ids(jobs: &mut [Vec<NodeReply>], claims: &mut NodeIdClaims, directory: &StateDirectory) -> Vec<NodeId> {
    let started = |job: &Vec<NodeReply>| job.iter().filter_map(NodeReply::start).map(|(at, _)| at.to_bits()).min();
    jobs.sort_by_cached_key(|job| started(job).unwrap_or(u64::MAX));
    let mut lasting = Vec::new();
    for job in jobs.iter_mut() {
        job.sort_by_cached_key(|it| {
            (it.ranks().into_iter().min().unwrap_or(u32::MAX), it.listing.daemon.host.name.clone())
        });
        let mut known: Vec<u32> = job.iter().flat_map(NodeReply::ranks).collect();
        known.sort_unstable();
        known.dedup();
        let first_missing = known.iter().zip(0..).take_while(|(rank, next)| *rank == next).count() as u32;
        let is_old = job.iter().filter_map(NodeReply::start).any(|(_, age)| age > START_TIME);
        let is_placed =
            |it: &NodeReply| it.ranks().into_iter().min().map_or(job.len() == 1, |lowest| lowest < first_missing);
        lasting.extend(job.iter().map(|reply| is_old || is_placed(reply)));
    }
    let daemons = jobs.iter().flatten().map(|reply| &reply.listing.daemon);
    claims.ids(directory, &daemons.zip(lasting).collect::<Vec<_>>())
}
