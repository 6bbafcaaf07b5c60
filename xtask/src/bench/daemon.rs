//! What a daemon with 256 real ranks takes while nobody asks it, after it has been asked for everything.

use std::path::Path;

use anyhow::Result;

use super::processes::{megabytes, percent, start_job};
use super::verdict;
use crate::mpi::Mpi;

const RANKS: usize = 256;
const MOST_PERCENT: f64 = 0.5;
const MOST_MEGABYTES: f64 = 30.0;

/// Says whether the targets are met.
pub fn measure(mpitask: &Path, mpi: &Mpi, scratch: &Path) -> Result<bool> {
    let is_ready = |why: &str| why.contains(&format!("({RANKS} ranks")) && why.contains("Rank 1 keeps");
    let (_job, daemon) = start_job(mpitask, mpi, scratch, "sleepers", RANKS, is_ready)?;
    std::thread::sleep(std::time::Duration::from_secs(5));
    let (used, size) = (percent([daemon])?[0], megabytes(daemon)?);
    let is_met = used < MOST_PERCENT && size < MOST_MEGABYTES;
    println!(
        "A daemon with {RANKS} ranks idles at {used:.3}% of a core and {size:.1} MB. Under {MOST_PERCENT}% and {MOST_MEGABYTES} MB: {}",
        verdict(is_met)
    );
    Ok(is_met)
}
