//! The jobs that are kept for `--last`: a folder for each job, with a snapshot from each of its daemons, and its source lines.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::saved::{Kept, KeptLines, LIMIT};
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::source::ResolvedSite;
use mpitask_protocol::wire::Occasion;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::daemon_id::DaemonId;
use crate::directory::{StateDirectory, names};

pub(crate) const FOLDER: &str = "crashes";
const SNAPSHOT: &str = ".gz";
const LINES: &str = ".lines";

pub fn folder(directory: &StateDirectory, job: JobId) -> PathBuf {
    directory.path().join(format!("{FOLDER}/{job}"))
}

/// The files of one daemon.
#[derive(Clone)]
pub struct KeptNode {
    directory: StateDirectory,
    daemon: DaemonId,
}

impl KeptNode {
    pub fn new(directory: &StateDirectory, daemon: &DaemonId) -> Self {
        Self { directory: directory.clone(), daemon: daemon.clone() }
    }

    pub fn folder(&self) -> PathBuf {
        folder(&self.directory, self.daemon.job)
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder().join(format!("{}@{}{ending}", self.daemon.host.name, self.daemon.key.name()))
    }

    fn replace(&self, ending: &str, content: &impl Serialize) -> io::Result<()> {
        let create = || tempfile::NamedTempFile::new_in(self.directory.make(self.folder())?);
        // Another daemon of the job may remove the empty folder between the two steps.
        let mut packed = BufWriter::new(GzEncoder::new(create().or_else(|_| create())?, Compression::fast()));
        serde_json::to_writer(&mut packed, content)?;
        packed.into_inner()?.finish()?.persist(self.path(ending))?;
        Ok(())
    }

    pub fn write(&self, snapshot: &NodeSnapshot) -> io::Result<()> {
        self.replace(SNAPSHOT, &Kept(Cow::Borrowed(snapshot)))
    }

    pub fn write_lines(&self, lines: Vec<ResolvedSite>) -> io::Result<()> {
        self.replace(LINES, &KeptLines(lines))
    }

    pub fn read(&self) -> io::Result<NodeSnapshot> {
        Ok(unpack::<Kept>(&self.path(SNAPSHOT))?.0.into_owned())
    }

    /// Many nodes may want to alert the others at once. True for the first, even on NFS.
    pub fn claim_alert(&self, occasion: Occasion) -> bool {
        let claim = self.directory.make(self.folder()).and_then(|_| File::create_new(self.claim(occasion)));
        !claim.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    }

    fn claim(&self, occasion: Occasion) -> PathBuf {
        self.folder().join(if occasion == Occasion::Death { "alerted" } else { "warned" })
    }

    /// For a job that has gone on, or has ended well.
    pub fn remove(&self) {
        for path in [self.path(SNAPSHOT), self.path(LINES), self.claim(Occasion::Precaution)] {
            let _ = fs::remove_file(path);
        }
        let _ = fs::remove_dir(self.folder());
    }
}

/// Some launchers give too little to make an id that never repeats. What was kept under this id before the job was
/// `launched` is another job's, and moves to a folder of another name.
pub fn set_aside_earlier(directory: &StateDirectory, job: JobId, launched: f64) -> io::Result<()> {
    let kept = folder(directory, job);
    let latest = read(&kept).unwrap_or_default().iter().map(|snapshot| snapshot.taken).reduce(f64::max);
    let Some(taken) = latest.filter(|taken| *taken < launched) else { return Ok(()) };
    match fs::rename(kept, folder(directory, JobId(fingerprint((job, taken.to_bits())) as u32))) {
        // Another daemon of the job was quicker.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed,
    }
}

/// The jobs that have a folder. This takes one request, however many there are.
pub fn ids(directory: &StateDirectory) -> io::Result<Vec<JobId>> {
    Ok(names(&directory.path().join(FOLDER))?.iter().flat_map(|name| name.parse()).collect())
}

/// A daemon that was killed as it wrote leaves a folder without a snapshot.
pub fn has_snapshot(folder: &Path) -> bool {
    names(folder).is_ok_and(|all| all.iter().any(|name| name.ends_with(SNAPSHOT)))
}

/// The jobs that are kept, and their folders, the latest first. Some may still run.
pub fn jobs(directory: &StateDirectory) -> io::Result<impl Iterator<Item = (JobId, PathBuf)> + use<>> {
    let mut jobs: Vec<_> = ids(directory)?.into_iter().map(|job| (job, folder(directory, job))).collect();
    jobs.sort_by_cached_key(|(_, path)| std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    Ok(jobs.into_iter().filter(|(_, folder)| has_snapshot(folder)))
}

fn unpack<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_reader(BufReader::new(GzDecoder::new(File::open(path)?).take(LIMIT)))?)
}

fn unpack_all<T: DeserializeOwned>(folder: &Path, ending: &str) -> io::Result<Vec<io::Result<T>>> {
    Ok(names(folder)?.iter().filter(|name| name.ends_with(ending)).map(|name| unpack(&folder.join(name))).collect())
}

/// The snapshots in one job's folder. A host that went down may have left one cut short, which is then left out, unless
/// none can be read.
pub fn read(folder: &Path) -> io::Result<Vec<NodeSnapshot>> {
    let mut all = unpack_all::<Kept>(folder, SNAPSHOT)?;
    if all.iter().any(Result::is_ok) {
        all.retain(Result::is_ok);
    }
    all.into_iter().map(|kept| Ok(kept?.0.into_owned())).collect()
}

/// As many of the job's source lines as were kept and can be read.
pub fn read_lines(folder: &Path) -> Vec<ResolvedSite> {
    unpack_all::<KeptLines>(folder, LINES).into_iter().flatten().flatten().flat_map(|lines| lines.0).collect()
}
