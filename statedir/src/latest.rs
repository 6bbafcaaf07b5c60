//! The job that was started last, by which `--last` knows that it shows an older one.

use std::fs;
use std::io;

use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;
use serde::{Deserialize, Serialize};

use crate::directory::StateDirectory;

const FILE: &str = "latest";

#[derive(Serialize, Deserialize)]
pub struct LatestJob {
    pub job: JobId,
    pub name: String,
    pub slurm: Option<SlurmId>,
    /// Seconds since 1970.
    pub started: f64,
}

impl LatestJob {
    pub fn write(&self, directory: &StateDirectory) -> io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(directory.make("")?)?;
        fs::write(file.path(), serde_json::to_vec(self)?)?;
        file.persist(directory.path().join(FILE))?;
        Ok(())
    }

    pub fn read(directory: &StateDirectory) -> Option<Self> {
        serde_json::from_slice(&fs::read(directory.path().join(FILE)).ok()?).ok()
    }
}
