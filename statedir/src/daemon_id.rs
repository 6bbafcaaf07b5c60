//! What tells one daemon from all others, and gives its file a name.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::DaemonKey;
use serde::{Deserialize, Serialize};

/// A host, or a container with a network of its own: where an abstract socket can be reached from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostId {
    pub name: String,
    network_namespace: u64,
}

impl HostId {
    pub fn here() -> io::Result<Self> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || ".-_".contains(character);
        Ok(Self {
            name: nix::unistd::gethostname()?.to_string_lossy().replace(|character| !is_plain(character), "_"),
            network_namespace: fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino()),
        })
    }

    /// False if it is certain that the two hosts have different loopback interfaces.
    pub fn may_share_loopback(&self, other: &Self) -> bool {
        self.network_namespace == other.network_namespace
    }
}

impl std::fmt::Display for HostId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.network_namespace)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DaemonId {
    pub job: JobId,
    pub host: HostId,
    pub key: DaemonKey,
}

impl DaemonId {
    pub fn here(job: JobId, key: DaemonKey) -> io::Result<Self> {
        Ok(Self { job, host: HostId::here()?, key })
    }

    pub(crate) fn parse(job: JobId, name: &str) -> Option<Self> {
        let [host, namespace, key] = name.split('@').collect::<Vec<_>>()[..] else { return None };
        let host = HostId { name: host.to_owned(), network_namespace: namespace.parse().ok()? };
        Some(Self { job, host, key: DaemonKey::from_name(key)? })
    }

    pub(crate) fn path(&self) -> PathBuf {
        format!("jobs/{}/{}@{}", self.job, self.host, self.key.name()).into()
    }
}
