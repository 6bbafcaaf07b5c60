//! Writes and reads the files of `mpitask save`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::bufread::MultiGzDecoder;
use mpitask_analysis::text::printable;
use mpitask_protocol::saved::{FORMAT, KIND, LIMIT, Saved};
use serde::Deserialize;

use crate::cluster_snapshot::ClusterSnapshot;
use crate::files;
use crate::job_source::{JobSource, Purpose};
use crate::symbols::Symbols;

const FOREIGN: &str = "`mpitask save` did not write it; give a file that it wrote";
/// A saved file names its kind within so many bytes, even after a tool has indented it.
const LABEL_ROOM: u64 = 256;

pub struct SavedFile {
    pub path: PathBuf,
    /// What `--job` names.
    pub wanted: Option<String>,
}

impl JobSource for SavedFile {
    fn read(&mut self, _: Purpose) -> Result<(ClusterSnapshot, Symbols)> {
        let Saved { host, nodes, unreachable, sources } =
            parse(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        let snapshot = ClusterSnapshot {
            this_host: host,
            nodes: nodes.into_owned(),
            silent: unreachable,
            ..ClusterSnapshot::default()
        };
        Ok((snapshot.narrowed_to(self.wanted.as_deref())?, Symbols::saved(sources)))
    }
}

/// Fails now if [`store`] would fail later. A slip such as `mpitask save app.c` must not cost the user a file.
pub fn check(path: &Path) -> Result<()> {
    let real = files::check(path)?;
    let mut start = Vec::new();
    match File::open(real).and_then(|file| file.take(LABEL_ROOM).read_to_end(&mut start)) {
        // An empty file holds nothing to lose, and `mktemp` makes one.
        Ok(0) => return Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        outcome => outcome.with_context(|| format!("cannot tell whether {} may be replaced", path.display()))?,
    };
    start.retain(|byte| !byte.is_ascii_whitespace());
    ensure!(
        start.starts_with(format!(r#"{{"kind":"{KIND}""#).as_bytes()),
        "{} exists, and mpitask did not write it; give another name, or remove it",
        path.display()
    );
    Ok(())
}

pub fn write(snapshot: &ClusterSnapshot, symbols: &Symbols, path: &Path) -> Result<()> {
    let sources = symbols.of_all(&snapshot.nodes).resolved();
    store(
        &Saved::new(snapshot.this_host.clone(), snapshot.nodes.as_slice().into(), snapshot.silent.clone(), sources),
        path,
    )
}

pub fn store(saved: &Saved, path: &Path) -> Result<()> {
    check(path)?;
    files::replace(path, |file| {
        let mut buffered = BufWriter::new(file);
        serde_json::to_writer(&mut buffered, saved)?;
        let written = buffered.into_inner().map_err(|error| error.into_error())?;
        ensure!(written.metadata()?.len() <= LIMIT, "it would be over {} GiB; save one job, with --job", LIMIT >> 30);
        Ok(())
    })
}

fn parse(path: &Path) -> Result<Saved<'static>> {
    #[derive(Deserialize)]
    struct Label {
        kind: String,
        format: u64,
    }
    let too_large = || format!("it is over {} GiB, so {FOREIGN}", LIMIT >> 30);
    let file =
        if path == Path::new("-") { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(path)? };
    ensure!(file.metadata()?.len() <= LIMIT, too_large());
    ensure!(!file.is_terminal(), "it is a terminal; give a file, or pipe one in");
    let mut packed = BufReader::new(file);
    // JSON begins with no such byte.
    let is_gzipped = packed.fill_buf()?.starts_with(&[0x1f]);
    let unpacked: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(packed)) } else { Box::new(packed) };
    let mut reader = BufReader::new(unpacked.take(LIMIT + 1));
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
