//! Finds the daemons that ought to be listed, by the ranks that run on this host.

use std::collections::HashSet;

use mpitask_host::regions;
use mpitask_protocol::wire::DaemonKey;
use mpitask_shm::Mapping;

use crate::daemon_id::DaemonId;
use crate::directory::StateDirectory;

impl StateDirectory {
    /// The daemons that this host's ranks under this directory should have, whether or not they are listed or alive.
    pub fn daemons_of_local_ranks(&self) -> HashSet<DaemonId> {
        let (user, path) = (nix::unistd::geteuid().as_raw(), self.path().as_os_str().as_encoded_bytes());
        let daemon = |(key, _, file)| {
            let mapping = Mapping::open(&file).ok().filter(|mapping| mapping.is_readable())?;
            let job = mapping.identity()?.job.filter(|job| DaemonKey::new(user, path, *job) == key)?;
            DaemonId::here(job, key).ok()
        };
        regions::all().filter_map(daemon).collect()
    }
}
