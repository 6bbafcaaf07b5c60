//! What is kept of a job that crashes, for `--last`.
//!
//! A launcher kills all ranks moments after one has ended, and a scheduler may then kill the daemon. So
//! each daemon saves its node at the first such end, and again when it knows how the others ended.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::saved;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::Query;

use crate::directory::{Entry, StateDirectory, names};
use crate::ranks::Ranks;

const FOLDER: &str = "crashes";
const JOBS_KEPT: usize = 5;
/// Long enough for a launcher to kill the other ranks, if it is going to at once.
const AFTERMATH: Duration = Duration::from_millis(20);

pub(crate) struct Coroner<'a> {
    directory: &'a StateDirectory,
    entry: &'a Entry,
    exits_seen: usize,
    crashed: Option<Instant>,
    saves: usize,
}

impl<'a> Coroner<'a> {
    pub fn new(directory: &'a StateDirectory, entry: &'a Entry) -> Self {
        Self { directory, entry, exits_seen: 0, crashed: None, saves: 0 }
    }

    pub fn attend(&mut self, ranks: &mut Ranks) {
        if std::mem::replace(&mut self.exits_seen, ranks.exited()) != self.exits_seen && ranks.has_crashed() {
            self.crashed.get_or_insert_with(Instant::now);
        }
        // While the daemon writes, it cannot see in which order the ranks end.
        let is_due = |crashed: Instant| ranks.all_exited() || self.saves == 0 && crashed.elapsed() > AFTERMATH;
        if self.crashed.is_some_and(is_due) {
            self.saves += 1;
            // The home directory may be full, and there is nobody to tell.
            let _ = self.save(&ranks.snapshot(&Query::EVERYTHING));
        }
    }

    fn save(&self, snapshot: &NodeSnapshot) -> io::Result<()> {
        let folder = self.directory.make(folder(self.directory, self.entry.job))?;
        let mut packed = BufWriter::new(GzEncoder::new(tempfile::NamedTempFile::new_in(&folder)?, Compression::fast()));
        serde_json::to_writer(&mut packed, &saved::Part { format: saved::FORMAT, snapshot })?;
        let file = packed.into_inner()?.finish()?;
        file.persist(folder.join(format!("{}@{}.gz", self.entry.place.host, self.entry.key.name())))?;
        // A daemon that was killed as it wrote leaves a folder without a snapshot.
        let oldest_kept = jobs(self.directory)?.into_iter().take(JOBS_KEPT).next_back();
        let mut older = folders(self.directory)?.into_iter().skip_while(|it| Some(it) != oldest_kept.as_ref()).skip(1);
        older.try_for_each(|(_, old)| fs::remove_dir_all(old))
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

/// The snapshots in one job's folder.
pub fn read(folder: &std::path::Path) -> io::Result<Vec<NodeSnapshot>> {
    let read = |name: &String| {
        let unpacked = GzDecoder::new(File::open(folder.join(name))?).take(saved::LIMIT);
        Ok(serde_json::from_reader::<_, saved::Part<NodeSnapshot>>(BufReader::new(unpacked))?.snapshot)
    };
    names(folder)?.iter().filter(|name| name.ends_with(".gz")).map(read).collect()
}
