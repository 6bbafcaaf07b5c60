//! How `mpitask watch` tells the jobs of its command from the user's others, however short they are: each
//! daemon adds its job to the folder that its environment names.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use mpitask_host::process;
use mpitask_protocol::environment;
use mpitask_protocol::ids::JobId;

use crate::daemon_id::HostId;
use crate::directory::{StateDirectory, names};

const FOLDER: &str = "watches";

/// One watcher's folder, which is removed when this is dropped.
pub struct WatchedJobs {
    /// The value for [`environment::WATCH`].
    pub name: String,
    path: PathBuf,
}

/// A watcher's name, which is as good as unique across hosts and reboots.
fn name_for(here: &HostId, pid: u32) -> Option<String> {
    Some(format!("{here}@{pid}@{}", process::status(pid)?.start_time))
}

impl WatchedJobs {
    /// Also removes the folders of watchers on this host that were killed.
    pub fn open(directory: &StateDirectory) -> io::Result<Self> {
        let (here, folder) = (HostId::here()?, directory.make(FOLDER)?);
        for old in names(&folder)? {
            let pid = old.strip_prefix(&format!("{here}@")).and_then(|rest| rest.split('@').next()?.parse().ok());
            if pid.is_some_and(|pid| name_for(&here, pid).as_ref() != Some(&old)) {
                let _ = fs::remove_dir_all(folder.join(old));
            }
        }
        let name = name_for(&here, std::process::id()).ok_or_else(|| io::Error::other("/proc is not mounted"))?;
        Ok(Self { path: directory.make(Path::new(FOLDER).join(&name))?, name })
    }

    pub fn jobs(&self) -> BTreeSet<JobId> {
        names(&self.path).unwrap_or_default().iter().filter_map(|name| name.parse().ok()).collect()
    }
}

impl Drop for WatchedJobs {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Tells the `mpitask watch` that started this process, if there is one, that `job` is among its jobs.
pub fn add(directory: &StateDirectory, job: JobId) -> io::Result<()> {
    let watcher = env::var(environment::WATCH).ok().filter(|name| name.contains('@') && !name.contains('/'));
    let Some(watcher) = watcher else { return Ok(()) };
    File::create(directory.path().join(FOLDER).join(watcher).join(job.to_string())).map(drop)
}
