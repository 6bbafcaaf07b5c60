//! What the job tests share.

mod case;
mod compile;
mod job;
mod mpi;
mod site;
mod terminal;
mod testbed;

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

pub use self::case::Case;
pub use self::compile::{nap_library, package_flags};
pub use self::job::Job;
pub use self::mpi::Mpi;
pub(crate) use self::mpi::test_each_family;
pub use self::site::{Reply, Site};
pub use self::terminal::Terminal;
pub use self::testbed::Testbed;

pub const MPITASK: &str = env!("CARGO_BIN_EXE_mpitask");
pub const TITLE: &str = "TASK (G/L)           FUNCTION      PEER|ROOT  TAG    COMM   COUNT   DATATYPE\n";

/// How long anything may take, in seconds. Set the variable low to see a failure sooner.
fn patience() -> Duration {
    Duration::from_secs(std::env::var("MPITASK_TEST_PATIENCE").map_or(60, |seconds| seconds.parse().unwrap()))
}

/// Under `cargo xtask test-all`, slow tests run on every MPI and at their full size, and all ranks spin.
pub fn is_thorough() -> bool {
    std::env::var_os("MPITASK_TEST_THOROUGH").is_some()
}

/// The same in every process.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A path within the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// A folder that `cargo xtask` has filled.
pub fn installed(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("mpi").join(name);
    assert!(folder.exists(), "{} is missing; `cargo xtask` installs it", folder.display());
    folder
}

/// The line of a program under `tests/` that holds `marker`.
pub fn line_of(source: &str, marker: &str) -> usize {
    let text = std::fs::read_to_string(repository("tests").join(source)).unwrap();
    text.lines().position(|line| line.contains(marker)).unwrap_or_else(|| panic!("no {marker} in {source}")) + 1
}

/// Looks until `accept` takes what it sees, and fails with the last look if it never does.
#[track_caller]
pub fn eventually<T: Debug>(mut look: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if accept(&seen) {
            return seen;
        }
        assert!(start.elapsed() < patience(), "gave up waiting; last saw {seen:#?}");
        // Looks take CPU time from the job that is awaited, so they thin out.
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

/// `text` with single spaces between words, and `<n>` for every label.
pub fn squeezed(text: &str) -> Vec<String> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[0-9]+>").unwrap());
    let text = LABEL.replace_all(text, "<n>");
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}
