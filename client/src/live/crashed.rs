//! A daemon goes with its last rank, while the ranks of other nodes may wait for that one for good. What the
//! daemon kept of the crash then stands in for its answer.

use mpitask_protocol::snapshot::Liveness;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::kept;
use mpitask_statedir::listing::Listing;

use crate::transport::reply::NodeReply;

pub fn add_nodes(directory: &StateDirectory, job: &mut Vec<NodeReply>) -> Option<()> {
    let heard = || job.iter().flat_map(|reply| &reply.snapshot).flat_map(|snapshot| &snapshot.processes);
    heard().next()?.identity.world_size.filter(|size| heard().count() < *size as usize)?;
    let started = heard().map(|process| process.identity.started).reduce(f64::min)?;
    let daemon = job[0].listing.daemon.clone();
    for kept in kept::read(&kept::folder(directory, daemon.job)).ok()? {
        // An earlier job may have had the same id.
        if kept.taken < started || kept.processes.iter().any(|process| process.liveness != Liveness::Exited) {
            continue;
        }
        match job.iter_mut().find(|reply| reply.listing.daemon.host.name == kept.host) {
            Some(reply) if reply.snapshot.is_err() => reply.snapshot = Ok(kept),
            Some(_) => {}
            None => {
                let mut listing = Listing::new(daemon.clone());
                listing.daemon.host.name.clone_from(&kept.host);
                job.push(NodeReply { listing, snapshot: Ok(kept), address: None });
            }
        }
    }
    Some(())
}
