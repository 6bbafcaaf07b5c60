//! Writes the files that a user names. Each appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Fails now if [`replace`] would fail later. Gives the path without links.
pub fn check(path: &Path) -> Result<PathBuf> {
    begin(path).map(|(_, path)| path).with_context(|| format!("cannot write {}", path.display()))
}

pub fn replace(path: &Path, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let (file, path) = begin(path)?;
        fill(file.as_file())?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A temporary file, and the name that the file is to take.
fn begin(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    // Such a name leads to whatever a stream is redirected to, as a batch job's log.
    let is_stream =
        ["-", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|streams| path.starts_with(streams));
    ensure!(!is_stream, "it is a stream; give the name of a file");
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    ensure!(path.is_file() || path.symlink_metadata().is_err(), "it is not a regular file; give the name of one");
    let folder = path.parent().filter(|folder| folder.is_dir()).context("its directory does not exist")?;
    let permissions = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
    // A rename would replace a read-only file too.
    ensure!(!permissions.readonly(), "it is read-only; give another name, or remove it");
    Ok((tempfile::Builder::new().prefix(".mpitask-").permissions(permissions).tempfile_in(folder)?, path))
}
