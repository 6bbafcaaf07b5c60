//! Where the state directory is, and how its folders are made and read.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use mpitask_protocol::environment;

#[derive(Clone)]
pub struct StateDirectory(PathBuf);

/// The names in `directory` that are text. A directory that is not there is empty.
pub(crate) fn names(directory: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(directory) {
        Ok(entries) => Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

impl StateDirectory {
    pub fn from_environment() -> io::Result<Self> {
        let path = environment::state_directory().or_else(|| Some(env::home_dir()?.join(".local/state/mpitask")));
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
}
