//! The CPU time and memory of `mpitask top` on a hung job of 64 ranks, and what it adds to the daemon's.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::processes::{megabytes, percent, start_job, top};
use super::verdict;
use crate::mpi::Mpi;

const RANKS: usize = 64;
/// At 5 samples a second, this fills the timeline.
const MEMORY_SPAN: Duration = Duration::from_secs(60);
const MOST_PERCENT: f64 = 2.0;
const MOST_GROWTH: f64 = 1.05;

/// Says whether the targets are met.
pub fn measure(mpitask: &Path, mpi: &Mpi, scratch: &Path) -> Result<bool> {
    let (_job, daemon) = start_job(mpitask, mpi, scratch, "heat", RANKS, |why| why.starts_with("DEADLOCK"))?;
    let idle = percent([daemon])?[0];
    let viewer = top(mpitask, scratch, "1")?;
    sleep(Duration::from_secs(2));
    let used = percent([viewer.0.id(), daemon])?;
    drop(viewer);
    let is_light = used[0] + used[1] - idle < MOST_PERCENT;
    println!(
        "top takes {:.2}% of a core, and the daemon {:.2}% against {idle:.2}% without it. Under {MOST_PERCENT}% in all: {}",
        used[0],
        used[1],
        verdict(is_light)
    );

    let viewer = top(mpitask, scratch, "0.2")?;
    let after_a_span = |_| {
        sleep(MEMORY_SPAN);
        megabytes(viewer.0.id())
    };
    let sizes = (0..3).map(after_a_span).collect::<Result<Vec<_>>>()?;
    let is_flat = sizes[2] <= sizes[0] * MOST_GROWTH;
    println!("At 5 samples a second it holds {sizes:.1?} MB after each {MEMORY_SPAN:?}. Flat: {}", verdict(is_flat));
    Ok(is_light && is_flat)
}
