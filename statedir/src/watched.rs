//! How `mpitask watch`, `check` and `profile` tell the jobs of their command from the user's others, however short they are: each
//! daemon adds its job to the folder that its environment names. For the last two, it also leaves its last answer there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use mpitask_host::process;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::{codec, environment};

use crate::daemon_id::{DaemonId, HostId};
use crate::directory::{StateDirectory, names};

const FOLDER: &str = "watches";
const LAST_ANSWERS: &str = "answers";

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

    /// Has each daemon leave an answer as it ends.
    pub fn ask_for_last_answers(&self) -> io::Result<()> {
        fs::create_dir(self.path.join(LAST_ANSWERS))
    }

    /// A daemon that was killed as it wrote has left none.
    pub fn last_answers(&self) -> Vec<NodeSnapshot> {
        let folder = self.path.join(LAST_ANSWERS);
        let read = |name: &String| codec::decode(&fs::read(folder.join(name)).ok()?).ok();
        names(&folder).unwrap_or_default().iter().filter_map(read).collect()
    }
}

impl Drop for WatchedJobs {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// The folder of the watcher that started this process, if there is one.
fn own_folder(directory: &StateDirectory) -> Option<PathBuf> {
    let watcher = env::var(environment::WATCH).ok().filter(|name| name.contains('@') && !name.contains('/'))?;
    Some(directory.path().join(FOLDER).join(watcher))
}

/// Tells the watcher that `job` is among its jobs.
pub fn add(directory: &StateDirectory, job: JobId) -> io::Result<()> {
    own_folder(directory).map_or(Ok(()), |folder| File::create(folder.join(job.to_string())).map(drop))
}

/// Does nothing unless the watcher has asked for that.
pub fn leave_last_answer(
    directory: &StateDirectory,
    daemon: &DaemonId,
    answer: impl FnOnce() -> NodeSnapshot,
) -> io::Result<()> {
    let Some(folder) = own_folder(directory).map(|own| own.join(LAST_ANSWERS)).filter(|it| it.is_dir()) else {
        return Ok(());
    };
    let bytes = codec::encode(&answer()).map_err(io::Error::other)?;
    fs::write(folder.join(format!("{}@{}", daemon.host.name, daemon.key.name())), bytes)
}
