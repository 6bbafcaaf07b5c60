//! `MPITASK_DIR`, through which clients find daemons and agree on node ids.
//!
//! ```text
//! key                           what daemons and clients on different hosts know each other by
//! lib/                          the shim, under its content hash
//! jobs/JOB/HOST@NETNS@SOCKET    one empty file per daemon
//! jobs/JOB/...@SOCKET@FACTS     and a few more, whose names have its addresses and ranks
//! nodes/nN -> ../jobs/JOB/...   a node id, claimed by the first client that sees the daemon
//! crashes/JOB/HOST@SOCKET.gz    a daemon's last snapshot of a job that crashed
//! watches/WATCHER/JOB           an empty file for each job that `mpitask watch` has started
//! ```
//!
//! It may be on NFS, so there are no locks and no heartbeats: files are made and removed, never
//! changed. A daemon that is killed leaves its file behind, and clients prune it.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use mpitask_protocol::environment;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::DaemonKey;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct StateDirectory(PathBuf);

/// Where an abstract socket can be reached from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub host: String,
    network_namespace: u64,
}

impl Place {
    pub fn here() -> io::Result<Self> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || ".-_".contains(character);
        Ok(Self {
            host: nix::unistd::gethostname()?.to_string_lossy().replace(|character| !is_plain(character), "_"),
            network_namespace: fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino()),
        })
    }

    /// False if it is certain that the two have different loopback interfaces.
    pub fn may_share_loopback(&self, other: &Self) -> bool {
        self.network_namespace == other.network_namespace
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.host, self.network_namespace)
    }
}

/// One daemon's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub job: JobId,
    pub place: Place,
    pub key: DaemonKey,
}

impl Entry {
    pub fn here(job: JobId, key: DaemonKey) -> io::Result<Self> {
        Ok(Self { job, place: Place::here()?, key })
    }

    pub(crate) fn parse(job: JobId, name: &str) -> Option<Self> {
        let [host, namespace, key] = name.split('@').collect::<Vec<_>>()[..] else { return None };
        let place = Place { host: host.to_owned(), network_namespace: namespace.parse().ok()? };
        Some(Self { job, place, key: DaemonKey::from_name(key)? })
    }

    pub(crate) fn path(&self) -> PathBuf {
        format!("jobs/{}/{}@{}", self.job, self.place, self.key.name()).into()
    }

    pub(crate) fn link_target(&self) -> PathBuf {
        Path::new("..").join(self.path())
    }
}

/// The entries of `directory` whose names are text. A directory that is not there is empty.
pub(crate) fn names(directory: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(directory) {
        Ok(entries) => Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

impl StateDirectory {
    pub fn from_environment() -> io::Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state_home = || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        let path = variable(environment::DIR).or_else(|| Some(state_home()?.join("mpitask")));
        Self::at(&path.ok_or_else(|| io::Error::other("there is no home directory; set MPITASK_DIR"))?)
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self(std::path::absolute(path)?.components().collect()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes a directory within, for the user's eyes only.
    pub fn make(&self, within: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.0.join(within);
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        Ok(path)
    }

    /// False if the entry was there already.
    pub fn announce(&self, entry: &Entry) -> io::Result<bool> {
        self.create(entry.job, &entry.path())
    }

    pub fn is_listed(&self, entry: &Entry) -> bool {
        self.0.join(entry.path()).exists()
    }

    pub(crate) fn create(&self, job: JobId, file: &Path) -> io::Result<bool> {
        let create = || self.make(format!("jobs/{job}")).and_then(|_| File::create_new(self.0.join(file)));
        // The job's last daemon elsewhere may remove the directory between the two steps.
        match create().or_else(|_| create()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true),
        }
    }

    pub fn withdraw(&self, entry: &Entry) {
        let _ = fs::remove_file(self.0.join(entry.path()));
        let _ = fs::remove_dir(self.0.join(format!("jobs/{}", entry.job)));
    }
}
