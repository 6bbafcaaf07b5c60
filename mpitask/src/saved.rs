//! `mpitask save`, and reading its files.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, BufWriter, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use mpitask_analysis::text::printable;
use mpitask_protocol::saved::{FORMAT, KIND, LIMIT, Saved};
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::cli::Origin;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::symbols::Symbols;
use crate::views::notes;
use crate::{DONE, FAILED, note};

const FOREIGN: &str = "`mpitask save` did not write it; give a file that it wrote";

pub fn save(cluster: &mut Cluster, origin: &Origin, path: &Path) -> Result<u8> {
    check(path)?;
    let (picture, symbols) = Picture::obtain(origin, cluster, Cluster::examine_until_settled)?;
    if picture.nodes.is_empty() {
        ensure!(!path.exists(), "there is no job to save, so {} is left as it is", path.display());
        note("there is no job to save");
    }
    write(&picture, &symbols, path)?;
    notes::about(&cluster.directory, &picture, &[]).iter().for_each(note);
    Ok(if picture.silent.is_empty() { DONE } else { FAILED })
}

/// Fails now if [`write`] would fail later.
pub fn check(path: &Path) -> Result<()> {
    begin(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// A new file, and the name that it is to take.
fn begin(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    // Such a name leads to whatever a stream is redirected to, as a batch job's log.
    let is_stream =
        ["-", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|streams| path.starts_with(streams));
    ensure!(!is_stream, "it is a stream; give the name of a file");
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    ensure!(path.is_file() || path.symlink_metadata().is_err(), "it is not a regular file; give the name of one");
    let folder = path.parent().filter(|folder| folder.is_dir()).context("its directory does not exist")?;
    let permissions = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
    Ok((tempfile::Builder::new().prefix(".mpitask-").permissions(permissions).tempfile_in(folder)?, path))
}

pub fn write(picture: &Picture, symbols: &Symbols, path: &Path) -> Result<()> {
    let sources = symbols.of_all(&picture.nodes).resolved();
    store(
        &Saved::new(picture.this_host.clone(), picture.nodes.as_slice().into(), picture.silent.clone(), sources),
        path,
    )
}

/// The file appears whole or not at all.
pub fn store(saved: &Saved, path: &Path) -> Result<()> {
    let write = || -> Result<()> {
        let (file, path) = begin(path)?;
        let mut buffered = BufWriter::new(file.as_file());
        serde_json::to_writer(&mut buffered, saved)?;
        let written = buffered.into_inner().map_err(|error| error.into_error())?;
        ensure!(written.metadata()?.len() <= LIMIT, "it would be over {} GiB; save one job, with --job", LIMIT >> 30);
        written.sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn read(path: &Path) -> Result<(Picture, Symbols)> {
    let Saved { host, nodes, unreachable, sources, .. } =
        parse(path).with_context(|| format!("cannot read {}", path.display()))?;
    let picture = Picture { this_host: host, nodes: nodes.into_owned(), silent: unreachable, ..Picture::default() };
    Ok((picture, Symbols::saved(sources)))
}

fn parse(path: &Path) -> Result<Saved<'static>> {
    #[derive(Deserialize)]
    struct Label {
        kind: String,
        format: u64,
    }
    let too_large = || format!("it is over {} GiB, so {FOREIGN}", LIMIT >> 30);
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= LIMIT, too_large());
    let mut reader = BufReader::new(file.take(LIMIT + 1));
    // A device may never end.
    ensure!(reader.fill_buf()?.trim_ascii_start().first().is_none_or(|first| *first == b'{'), FOREIGN);
    let mut bytes = Vec::new();
    ensure!(reader.read_to_end(&mut bytes)? as u64 <= LIMIT, too_large());

    let damaged =
        |error: serde_json::Error| anyhow!("it is damaged ({}); copy or save it again", printable(&error.to_string()));
    let label: Label = serde_json::from_slice(&bytes).map_err(|error| match error {
        _ if error.is_eof() => anyhow!("it is truncated; copy or save it again"),
        _ if error.is_data() => anyhow!(FOREIGN),
        _ => damaged(error),
    })?;
    ensure!(label.kind == KIND && label.format > 0, FOREIGN);
    ensure!(label.format <= FORMAT.into(), "it has format {}, which needs a newer release of mpitask", label.format);
    serde_json::from_slice(&bytes).map_err(damaged)
}
