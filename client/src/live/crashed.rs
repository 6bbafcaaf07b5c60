//! A daemon goes with its last rank, while the ranks of other nodes may wait for that one for good. What it kept
//! of the crash then stands in for it.

use mpitask_protocol::snapshot::Liveness;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::kept;
use mpitask_statedir::listing::Listing;

use super::Answer;

pub fn add_nodes(directory: &StateDirectory, job: &mut Vec<Answer>) -> Option<()> {
    let heard = || job.iter().flat_map(|answer| &answer.snapshot).flat_map(|snapshot| &snapshot.processes);
    heard().next()?.identity.world_size.filter(|size| heard().count() < *size as usize)?;
    let started = heard().map(|process| process.identity.started).reduce(f64::min)?;
    let entry = job[0].listing.daemon.clone();
    for kept in kept::read(&kept::folder(directory, entry.job)).ok()? {
        // An earlier job may have had the same id.
        if kept.taken < started || kept.processes.iter().any(|process| process.liveness != Liveness::Exited) {
            continue;
        }
        match job.iter_mut().find(|answer| answer.listing.daemon.host.name == kept.host) {
            Some(answer) if answer.snapshot.is_err() => answer.snapshot = Ok(kept),
            Some(_) => {}
            None => {
                let mut listing = Listing::new(entry.clone());
                listing.daemon.host.name.clone_from(&kept.host);
                job.push(Answer { listing, snapshot: Ok(kept), address: None });
            }
        }
    }
    Some(())
}
