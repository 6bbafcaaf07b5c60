//! How `mpitask watch` tells the jobs of its command from the user's others, however short they are: each
//! daemon signs the roll that its environment names.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use mpitask_protocol::environment;
use mpitask_protocol::ids::JobId;

use crate::directory::{Place, StateDirectory, names};
use crate::procfs;

const FOLDER: &str = "watches";

/// Removed when dropped.
pub struct Roll {
    /// The value for [`environment::WATCH`].
    pub name: String,
    path: PathBuf,
}

/// Unique across hosts and reboots, as near as makes no difference.
fn name_for(here: &Place, pid: u32) -> Option<String> {
    Some(format!("{here}@{pid}@{}", procfs::status(pid)?.start_time))
}

impl Roll {
    /// Also removes the rolls of watchers on this host that were killed.
    pub fn open(directory: &StateDirectory) -> io::Result<Self> {
        let (here, folder) = (Place::here()?, directory.make(FOLDER)?);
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

impl Drop for Roll {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

pub(crate) fn sign(directory: &StateDirectory, job: JobId) {
    if let Some(name) = env::var(environment::WATCH).ok().filter(|name| name.contains('@') && !name.contains('/')) {
        let _ = File::create(directory.path().join(FOLDER).join(name).join(job.to_string()));
    }
}
