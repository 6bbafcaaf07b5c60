//! The jobs that are kept after a crash, for `--last`: a folder for each job, with a snapshot from each of its daemons.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::{fingerprint, saved};

use crate::daemon_id::DaemonId;
use crate::directory::{StateDirectory, names};

const FOLDER: &str = "crashes";
const JOBS_KEPT: usize = 5;

/// Replaces the daemon's earlier snapshot, and removes the oldest jobs.
pub fn save(directory: &StateDirectory, daemon: &DaemonId, snapshot: &NodeSnapshot) -> io::Result<()> {
    let folder = directory.make(folder(directory, daemon.job))?;
    let mut packed = BufWriter::new(GzEncoder::new(tempfile::NamedTempFile::new_in(&folder)?, Compression::fast()));
    serde_json::to_writer(&mut packed, &saved::Kept(Cow::Borrowed(snapshot)))?;
    let file = packed.into_inner()?.finish()?;
    file.persist(folder.join(format!("{}@{}.gz", daemon.host.name, daemon.key.name())))?;
    // A daemon that was killed as it wrote leaves a folder without a snapshot.
    let oldest_kept = jobs(directory)?.into_iter().take(JOBS_KEPT).next_back();
    let mut older = folders(directory)?.into_iter().skip_while(|it| Some(it) != oldest_kept.as_ref()).skip(1);
    match older.try_for_each(|(_, old)| fs::remove_dir_all(old)) {
        // The job's other daemons remove the same folders.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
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
pub fn read(folder: &Path) -> io::Result<Vec<NodeSnapshot>> {
    let read = |name: &String| {
        let unpacked = GzDecoder::new(File::open(folder.join(name))?).take(saved::LIMIT);
        Ok(serde_json::from_reader::<_, saved::Kept>(BufReader::new(unpacked))?.0.into_owned())
    };
    let mut all: Vec<io::Result<NodeSnapshot>> =
        names(folder)?.iter().filter(|name| name.ends_with(".gz")).map(read).collect();
    if all.iter().any(Result::is_ok) {
        all.retain(Result::is_ok);
    }
    all.into_iter().collect()
}
