//! What is kept of a job that crashes, for `--last`.
//!
//! A launcher kills all ranks moments after one has ended, and a scheduler may then kill the daemon. So
//! each daemon saves its node at the first such end, and again when it knows how the others ended.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::Query;
use mpitask_protocol::{fingerprint, saved};

use crate::directory::{Entry, StateDirectory, names};
use crate::ranks::Ranks;

const FOLDER: &str = "crashes";
const JOBS_KEPT: usize = 5;
/// Long enough for a launcher to kill the other ranks, if it is going to at once.
const AFTERMATH: Duration = Duration::from_millis(20);

/// It writes on a thread of its own, since the directory may hang while other ranks live. Dropping it waits for that.
pub(crate) struct Coroner {
    directory: StateDirectory,
    entry: Entry,
    exits_seen: usize,
    crashed: Option<Instant>,
    writer: Option<JoinHandle<()>>,
}

impl Coroner {
    pub fn new(directory: &StateDirectory, entry: &Entry) -> Self {
        Self { directory: directory.clone(), entry: entry.clone(), exits_seen: 0, crashed: None, writer: None }
    }

    pub fn attend(&mut self, ranks: &mut Ranks) {
        if std::mem::replace(&mut self.exits_seen, ranks.exited()) != self.exits_seen && ranks.has_crashed() {
            self.crashed.get_or_insert_with(Instant::now);
        }
        let is_due = |crashed: Instant| ranks.all_exited() || self.writer.is_none() && crashed.elapsed() > AFTERMATH;
        if self.crashed.is_some_and(is_due) {
            let (directory, entry, earlier) = (self.directory.clone(), self.entry.clone(), self.writer.take());
            let snapshot = ranks.snapshot(&Query::EVERYTHING);
            let write = move || {
                earlier.map(JoinHandle::join);
                // The home directory may be full, and there is nobody to tell.
                let _ = save(&directory, &entry, &snapshot);
            };
            self.writer = std::thread::Builder::new().spawn(write).ok();
        }
    }
}

impl Drop for Coroner {
    fn drop(&mut self) {
        self.writer.take().map(JoinHandle::join);
    }
}

fn save(directory: &StateDirectory, entry: &Entry, snapshot: &NodeSnapshot) -> io::Result<()> {
    let folder = directory.make(folder(directory, entry.job))?;
    let mut packed = BufWriter::new(GzEncoder::new(tempfile::NamedTempFile::new_in(&folder)?, Compression::fast()));
    serde_json::to_writer(&mut packed, &saved::Part { format: saved::FORMAT, snapshot })?;
    let file = packed.into_inner()?.finish()?;
    file.persist(folder.join(format!("{}@{}.gz", entry.place.host, entry.key.name())))?;
    // A daemon that was killed as it wrote leaves a folder without a snapshot.
    let oldest_kept = jobs(directory)?.into_iter().take(JOBS_KEPT).next_back();
    let mut older = folders(directory)?.into_iter().skip_while(|it| Some(it) != oldest_kept.as_ref()).skip(1);
    older.try_for_each(|(_, old)| fs::remove_dir_all(old))
}

/// Some launchers give too little to make an id that never repeats. What was kept under this one before the job was
/// `launched` is another job's, and moves to a folder of another name.
pub(crate) fn set_aside_earlier(directory: &StateDirectory, job: JobId, launched: f64) {
    let kept = folder(directory, job);
    let latest = read(&kept).unwrap_or_default().iter().map(|snapshot| snapshot.taken).reduce(f64::max);
    if let Some(taken) = latest.filter(|taken| *taken < launched) {
        let _ = fs::rename(kept, folder(directory, JobId(fingerprint((job, taken.to_bits())) as u32)));
    }
}

/// The jobs that are kept, and their folders, the latest first.
pub fn jobs(directory: &StateDirectory) -> io::Result<Vec<(JobId, PathBuf)>> {
    let has_snapshot =
        |(_, folder): &(JobId, PathBuf)| names(folder).is_ok_and(|all| all.iter().any(|it| it.ends_with(".gz")));
    Ok(folders(directory)?.into_iter().filter(has_snapshot).collect())
}

fn folders(directory: &StateDirectory) -> io::Result<Vec<(JobId, PathBuf)>> {
    let folder = directory.path().join(FOLDER);
    let job = |name: String| Some((name.parse().ok()?, folder.join(name)));
    let mut jobs: Vec<(JobId, PathBuf)> = names(&folder)?.into_iter().filter_map(job).collect();
    jobs.sort_by_cached_key(|(_, path)| std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    Ok(jobs)
}

pub fn folder(directory: &StateDirectory, job: JobId) -> PathBuf {
    directory.path().join(format!("{FOLDER}/{job}"))
}

/// The snapshots in one job's folder. A host that went down may have left one cut short, which is then left out, unless
/// none can be read.
pub fn read(folder: &std::path::Path) -> io::Result<Vec<NodeSnapshot>> {
    let read = |name: &String| {
        let unpacked = GzDecoder::new(File::open(folder.join(name))?).take(saved::LIMIT);
        Ok(serde_json::from_reader::<_, saved::Part<NodeSnapshot>>(BufReader::new(unpacked))?.snapshot)
    };
    let mut all: Vec<io::Result<NodeSnapshot>> =
        names(folder)?.iter().filter(|name| name.ends_with(".gz")).map(read).collect();
    if all.iter().any(Result::is_ok) {
        all.retain(Result::is_ok);
    }
    all.into_iter().collect()
}
