//! Node ids. Making a symbolic link is atomic even on NFS, so of two clients that want an id only one gets it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use mpitask_protocol::ids::NodeId;

use crate::daemon_id::DaemonId;
use crate::directory::{StateDirectory, names};

/// The claims that have been read or made, by the target of their link.
#[derive(Default)]
pub struct NodeIdClaims(HashMap<PathBuf, NodeId>);

impl NodeIdClaims {
    /// The id of each daemon. Those without one get the lowest free ids, in the order given, and keep them if
    /// they are marked `true` and the claim can be written.
    pub fn ids(&mut self, directory: &StateDirectory, daemons: &[(&DaemonId, bool)]) -> Vec<NodeId> {
        let targets: Vec<PathBuf> = daemons.iter().map(|(daemon, _)| daemon.link_target()).collect();
        if let Some(known) = targets.iter().map(|target| self.0.get(target).copied()).collect::<Option<Vec<_>>>()
            && BTreeSet::from_iter(&known).len() == known.len()
        {
            return known;
        }
        let folder = directory.path().join("nodes");
        let taken = self.read(&folder, &targets.iter().collect());
        let _ = directory.make("nodes");
        let mut free = (0..).map(NodeId).filter(|id| !taken.contains(id));
        let mut ids: Vec<Option<NodeId>> = targets.iter().map(|target| self.0.get(target).copied()).collect();
        for ((id, target), _) in
            ids.iter_mut().zip(targets).zip(daemons).filter(|((id, _), (_, lasts))| id.is_none() && *lasts)
        {
            *id = free.find(|id| claim(&folder.join(id.to_string()), &target));
            self.0.extend(id.map(|id| (target, id)));
        }
        ids.into_iter().filter_map(|id| id.or_else(|| free.next())).collect()
    }

    /// Removes the claims of daemons that are gone, and gives the ids of the rest.
    fn read(&mut self, folder: &Path, wanted: &HashSet<&PathBuf>) -> BTreeSet<NodeId> {
        self.0.clear();
        let mut taken = BTreeSet::new();
        for name in names(folder).unwrap_or_default() {
            let link = folder.join(&name);
            let id = name.strip_prefix('n').and_then(|number| number.parse().ok()).map(NodeId);
            let (Some(id), Ok(target)) = (id, fs::read_link(&link)) else { continue };
            if wanted.contains(&target) || link.try_exists().unwrap_or(true) || fs::remove_file(&link).is_err() {
                taken.insert(id);
                self.0.entry(target).and_modify(|lowest| *lowest = id.min(*lowest)).or_insert(id);
            }
        }
        taken
    }
}

fn claim(link: &Path, target: &Path) -> bool {
    let lost = symlink(target, link).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
    // Another client may just have made the same claim, or NFS have repeated ours.
    !lost || fs::read_link(link).is_ok_and(|winner| winner == target)
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::ids::JobId;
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
