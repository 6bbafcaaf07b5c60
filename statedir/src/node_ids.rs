//! Node ids. Making a symbolic link is atomic even on NFS, so of two clients that want an id only one gets it.
//!
//! Each link costs every command a request to the file server. So one claims a run of ids, from that in its name on, and its target
//! lists their daemons. A job keeps its ids until all of its daemons have gone.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::{JobId, NodeId};

use crate::daemon_id::DaemonId;
use crate::directory::{StateDirectory, names};

/// Of a daemon's hash, in hexadecimal.
const DIGITS: usize = 12;
/// A target has at most 1,023 bytes on XFS.
const MOST_IN_A_CLAIM: usize = 80;
/// How often a client reads the claims, if others keep coming first.
const ATTEMPTS: usize = 4;

/// A daemon, as a claim names it.
type Holder = (JobId, u64);

fn holder(daemon: &DaemonId) -> Holder {
    (daemon.job, fingerprint(daemon.path().as_os_str().as_encoded_bytes()) % (1 << (4 * DIGITS)))
}

/// The job and the daemons that a link's target names.
fn parse_claim(target: &Path) -> Option<(JobId, Vec<u64>)> {
    let (job, hashes) = target.to_str()?.split_once(':')?;
    let hash = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    Some((job.parse().ok()?, hashes.as_bytes().chunks(DIGITS).map(hash).collect::<Option<_>>()?))
}

impl StateDirectory {
    fn has_job(&self, job: JobId) -> bool {
        self.path().join(format!("jobs/{job}")).try_exists().unwrap_or(true)
    }

    pub(crate) fn is_live_claim(&self, link: &Path) -> bool {
        fs::read_link(link).map_or(true, |target| parse_claim(&target).is_some_and(|(job, _)| self.has_job(job)))
    }
}

/// The claims that have been read or made.
#[derive(Default)]
pub struct NodeIdClaims {
    known: HashMap<Holder, NodeId>,
    /// The latest look found no daemon.
    was_idle: bool,
}

impl NodeIdClaims {
    /// The id of each daemon. Those without one get the lowest free ids, in the order given, and keep them if
    /// they are marked `true` and the claim can be written.
    pub fn ids(&mut self, directory: &StateDirectory, daemons: &[(&DaemonId, bool)]) -> Vec<NodeId> {
        let holders: Vec<Holder> = daemons.iter().map(|(daemon, _)| holder(daemon)).collect();
        // No later job may come to remove the claims of the last ones.
        if !std::mem::replace(&mut self.was_idle, holders.is_empty()) && holders.is_empty() {
            self.read(directory, &HashSet::new());
        }
        if let Some(known) = holders.iter().map(|holder| self.known.get(holder).copied()).collect::<Option<Vec<_>>>()
            && BTreeSet::from_iter(&known).len() == known.len()
        {
            return known;
        }
        let mut taken = HashSet::new();
        for _ in 0..ATTEMPTS {
            taken = self.read(directory, &holders.iter().map(|(job, _)| *job).collect());
            let lasting =
                holders.iter().zip(daemons).filter(|(holder, (_, lasts))| *lasts && !self.known.contains_key(holder));
            let free = (0..).map(NodeId).filter(|id| !taken.contains(id));
            let wanted: Vec<(Holder, NodeId)> = lasting.map(|(holder, _)| *holder).zip(free).collect();
            let runs = wanted.chunk_by(|((job, _), id), ((next_job, _), next)| job == next_job && id.0 + 1 == next.0);
            // What has been claimed counts only once it is read back, since another client may have come first.
            let is_made =
                |run| claim(directory, run).map_or_else(|error| error.kind() == ErrorKind::AlreadyExists, |()| true);
            let mut runs = runs.flat_map(|run| run.chunks(MOST_IN_A_CLAIM));
            if wanted.is_empty() || !runs.all(is_made) {
                // If nothing can be written, this client at least keeps its own ids.
                taken.extend(wanted.iter().map(|(_, id)| *id));
                self.known.extend(wanted);
                break;
            }
        }
        let mut free = (0..).map(NodeId).filter(|id| !taken.contains(id));
        holders.iter().filter_map(|holder| self.known.get(holder).copied().or_else(|| free.next())).collect()
    }

    /// Removes the claims of jobs that are gone, and gives the ids of the rest.
    fn read(&mut self, directory: &StateDirectory, wanted: &HashSet<JobId>) -> HashSet<NodeId> {
        self.known.clear();
        let (folder, mut taken) = (directory.path().join("nodes"), HashSet::new());
        let number = |name: &String| name.strip_prefix('n')?.parse().ok();
        for first in names(&folder).unwrap_or_default().iter().filter_map(number).collect::<BTreeSet<u32>>() {
            let link = folder.join(NodeId(first).to_string());
            // Clients that saw different gaps may have claimed runs that overlap. The lower one holds.
            let is_valid = |(job, _): &(JobId, _)| {
                !taken.contains(&NodeId(first)) && (wanted.contains(job) || directory.has_job(*job))
            };
            let Ok(target) = fs::read_link(&link) else { continue };
            match parse_claim(&target).filter(is_valid) {
                Some((job, hashes)) => {
                    for (id, hash) in (first..u32::MAX).map(NodeId).zip(hashes) {
                        taken.insert(id);
                        self.known.entry((job, hash)).or_insert(id);
                    }
                }
                None => {
                    let stays = fs::remove_file(&link).is_err_and(|error| error.kind() != ErrorKind::NotFound);
                    taken.extend(stays.then_some(NodeId(first)));
                }
            }
        }
        taken
    }
}

/// `run` is not empty.
fn claim(directory: &StateDirectory, run: &[(Holder, NodeId)]) -> io::Result<()> {
    let ((job, _), first) = run[0];
    let target = run.iter().fold(format!("{job}:"), |target, ((_, hash), _)| target + &format!("{hash:0DIGITS$x}"));
    directory.make("nodes").and_then(|_| symlink(target, directory.path().join(format!("nodes/{first}"))))
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::wire::DaemonKey;

    use super::*;
    use crate::listing::Listing;

    #[test]
    fn a_node_keeps_its_id_and_a_gone_one_frees_it() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        let [a, b, c] = [1, 2, 3].map(|job| DaemonId::here(JobId(job), DaemonKey(job.into())).unwrap());
        // Each time as a new client, which has only the links to go by.
        let ids = |daemons: &[&DaemonId]| {
            NodeIdClaims::default().ids(&directory, &daemons.iter().map(|daemon| (*daemon, true)).collect::<Vec<_>>())
        };
        assert!(directory.announce(&a).unwrap() && directory.announce(&b).unwrap());
        assert!(!directory.announce(&a).unwrap());
        assert_eq!(ids(&[&a, &b]), [NodeId(0), NodeId(1)]);
        assert_eq!(ids(&[&b]), [NodeId(1)]);

        directory.prune(&Listing::new(a));
        assert_eq!(directory.daemons().unwrap(), std::slice::from_ref(&b));
        directory.announce(&c).unwrap();
        assert_eq!(ids(&[&b, &c]), [NodeId(1), NodeId(0)]);

        [b, c].into_iter().for_each(|daemon| directory.prune(&Listing::new(daemon)));
        assert!(ids(&[]).is_empty() && names(&scratch.path().join("nodes")).unwrap().is_empty());
    }

    #[test]
    fn a_large_job_fills_a_gap_and_takes_few_links() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        let ids = |daemons: &[DaemonId]| {
            daemons.iter().for_each(|daemon| _ = directory.announce(daemon).unwrap());
            let ids = NodeIdClaims::default()
                .ids(&directory, &daemons.iter().map(|daemon| (daemon, true)).collect::<Vec<_>>());
            ids.into_iter().map(|id| id.0).collect::<Vec<_>>()
        };
        let job =
            |job, nodes| (0..nodes).map(|key| DaemonId::here(JobId(job), DaemonKey(key)).unwrap()).collect::<Vec<_>>();
        let (first, second, large) = (job(1, 2), job(2, 1), job(3, 400));
        assert_eq!([ids(&first), ids(&second)].concat(), [0, 1, 2]);
        first.into_iter().for_each(|daemon| directory.prune(&Listing::new(daemon)));
        assert_eq!(ids(&large), (0..=400).filter(|id| *id != 2).collect::<Vec<_>>());
        assert_eq!(names(&scratch.path().join("nodes")).unwrap().len(), 2 + 5);
        assert_eq!(ids(&large[398..]), [399, 400]);
    }

    #[test]
    fn an_id_that_is_not_to_last_leaves_no_claim() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        let [a, b] = [1, 2].map(|job| DaemonId::here(JobId(job), DaemonKey(job.into())).unwrap());
        let mut claims = NodeIdClaims::default();
        assert_eq!(claims.ids(&directory, &[(&b, false)]), [NodeId(0)]);
        assert_eq!(claims.ids(&directory, &[(&a, true), (&b, true)]), [NodeId(0), NodeId(1)]);
    }
}
