//! Keeps the state directory bounded, by removing what is old. Whatever cannot be removed is left for the next time.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mpitask_protocol::environment::is_shim;

use crate::directory::{StateDirectory, names};
use crate::kept;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// An array starts many jobs at once, and one look at the directory will do for all.
const PAUSE: Duration = Duration::from_secs(60);

const KEPT_AGE: Duration = DAY.saturating_mul(30);
const KEPT_JOBS: usize = 2000;
const KEPT_BYTES: u64 = 256 << 20;
/// On NFS, a process whose library is removed dies. A shell under `mpitask env` may have one for months.
const SHIM_AGE: Duration = DAY.saturating_mul(90);
const SHIMS_ALWAYS_KEPT: usize = 3;
/// A daemon that is still alive lists itself again.
const LISTING_AGE: Duration = DAY.saturating_mul(30);

/// Zero if that cannot be told, so that nothing is removed in doubt.
fn age(path: &Path) -> Duration {
    path.symlink_metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok()).unwrap_or_default()
}

fn paths(folder: &Path) -> impl Iterator<Item = PathBuf> {
    names(folder).unwrap_or_default().into_iter().map(move |name| folder.join(name))
}

/// Makes an empty file, or gives it the present time, unless it is younger than `pause`. Says whether it has done so.
fn stamp(path: &Path, pause: Duration) -> bool {
    (!path.exists() || age(path) >= pause) && File::create(path).is_ok()
}

/// Changing the shim's own time would make every NFS client read it again.
fn stamp_of(shim: &Path) -> PathBuf {
    shim.with_extension("used")
}

impl StateDirectory {
    /// Keeps the shim of this name from being removed as unused.
    pub fn mark_shim_as_used(&self, name: &str) {
        let shim = self.path().join("lib").join(name);
        if shim.exists() {
            stamp(&stamp_of(&shim), DAY);
        }
    }

    /// Does nothing if this was done a moment ago.
    pub fn tidy(&self) {
        if !stamp(&self.path().join("tidied"), PAUSE) {
            return;
        }
        remove_old_jobs(&self.path().join(kept::FOLDER), KEPT_JOBS, KEPT_BYTES);
        remove_unused_shims(&self.path().join("lib"));
        for within in ["jobs", "watches"] {
            let folder = self.path().join(within);
            paths(&folder).filter(|old| age(old) > LISTING_AGE).for_each(|old| _ = fs::remove_dir_all(old));
        }
        let is_left_over = |link: &PathBuf| age(link) > DAY && !self.is_live_claim(link);
        paths(&self.path().join("nodes")).filter(is_left_over).for_each(|link| _ = fs::remove_file(link));
        for folder in [self.path().to_owned(), self.path().join("lib")] {
            let is_litter = |path: &PathBuf| {
                path.file_name().is_some_and(|it| it.len() == 10 && it.as_encoded_bytes().starts_with(b".tmp"))
            };
            paths(&folder).filter(|path| is_litter(path) && age(path) > DAY).for_each(|path| _ = fs::remove_file(path));
        }
    }
}

/// The latest job stays, however old or large it is.
fn remove_old_jobs(folder: &Path, most_jobs: usize, most_bytes: u64) {
    let mut jobs: Vec<_> = paths(folder).map(|job| (age(&job), job)).collect();
    jobs.sort();
    let mut bytes = 0;
    for (position, (age, job)) in jobs.iter().enumerate() {
        bytes += paths(job).flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>();
        if position > 0 && (*age > KEPT_AGE || position >= most_jobs || bytes > most_bytes) {
            let _ = fs::remove_dir_all(job);
        }
    }
}

fn remove_unused_shims(folder: &Path) {
    let is_library =
        |path: &PathBuf| is_shim(path.as_os_str().as_encoded_bytes()) && path.extension() == Some("so".as_ref());
    let unused_for = |shim: &Path| if stamp_of(shim).exists() { age(&stamp_of(shim)) } else { age(shim) };
    let mut shims: Vec<_> = paths(folder).filter(is_library).map(|shim| (unused_for(&shim), shim)).collect();
    shims.sort_by_key(|(unused, _)| Reverse(*unused));
    shims.truncate(shims.len().saturating_sub(SHIMS_ALWAYS_KEPT));
    for (_, shim) in shims.iter().filter(|(unused, _)| *unused > SHIM_AGE) {
        let _ = fs::remove_file(shim).and_then(|()| fs::remove_file(stamp_of(shim)));
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    fn backdate(path: &Path, by: Duration) {
        File::open(path).unwrap().set_modified(SystemTime::now() - by).unwrap();
    }

    /// Makes a file of 10 bytes, and gives it and its folder this age.
    fn make(directory: &StateDirectory, folder: &str, name: &str, age: Duration) {
        let folder = directory.make(folder).unwrap();
        fs::write(folder.join(name), [0; 10]).unwrap();
        [&folder.join(name), &folder].into_iter().for_each(|path| backdate(path, age));
    }

    fn left(directory: &StateDirectory, folder: &str) -> String {
        let mut names = names(&directory.path().join(folder)).unwrap();
        names.sort();
        names.join(" ")
    }

    #[test]
    fn kept_jobs_go_by_age_number_and_size_but_the_latest_stays() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        for days in [1, 2, 3, 29, 31] {
            make(&directory, &format!("crashes/{days:02}"), "node.gz", DAY * days);
        }
        for (jobs, bytes, expected) in [(9, 99, "01 02 03 29"), (3, 99, "01 02 03"), (9, 25, "01 02"), (9, 5, "01")] {
            remove_old_jobs(&scratch.path().join("crashes"), jobs, bytes);
            assert_eq!(left(&directory, "crashes"), expected);
        }
    }

    #[test]
    fn unused_shims_and_dead_listings_go_once_in_a_while() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        for (name, days) in [("a", 500), ("b", 400), ("c", 300), ("d", 200), ("e", 100)] {
            make(&directory, "lib", &format!("libmpitask-{name}.so"), DAY * days);
        }
        directory.mark_shim_as_used("libmpitask-a.so");
        make(&directory, "jobs/old", "daemon", DAY * 31);
        make(&directory, "jobs/young", "daemon", DAY * 29);
        directory.tidy();
        assert_eq!(left(&directory, "lib"), "libmpitask-a.so libmpitask-a.used libmpitask-d.so libmpitask-e.so");
        assert_eq!(left(&directory, "jobs"), "young");

        make(&directory, "jobs/old", "daemon", DAY * 31);
        directory.tidy();
        assert_eq!(left(&directory, "jobs"), "old young");
        backdate(&scratch.path().join("tidied"), PAUSE);
        directory.tidy();
        assert_eq!(left(&directory, "jobs"), "young");
    }
}
