//! `mpitask stack` on 16 hung ranks, against `eu-stack -s` on each in turn.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::Shell;

use super::processes::{launch, output, running};
use super::{median, verdict};
use crate::install;
use crate::mpi::Mpi;

const RANKS: usize = 16;
const ROUNDS: usize = 7;
const LEAST_RATIO: f64 = 3.0;

/// Says whether the target is met.
pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    install::require_packages(&Shell::new()?, &["elfutils"])?;
    println!("{:<9} {:<12} {:>9} {:>12} {:>6}  TARGET", "MPI", "JOB", "STACK ms", "EU-STACK ms", "RATIO");
    let mut all_met = true;
    for (mpi, is_monitored) in mpis.iter().flat_map(|mpi| [(mpi, true), (mpi, false)]) {
        let wrapper = is_monitored.then_some(mpitask);
        let is_hung = |report: &str| report.starts_with("DEADLOCK") || report.contains("heat.c:");
        let _job = launch(mpitask, wrapper, mpi, scratch, "heat", RANKS, is_hung)?;
        let view = |word| output(Command::new(mpitask).arg(word).env("MPITASK_DIR", scratch));
        let pids = running(&scratch.join("heat"))?;
        ensure!(pids.len() == RANKS, "not all ranks are listed");
        let time = |work: &dyn Fn() -> Result<String>| {
            let started = Instant::now();
            ensure!(work()?.contains("heat.c:"), "the stacks have no source lines");
            Ok(started.elapsed().as_secs_f64() * 1e3)
        };
        // Without the variable, it asks no server for debug information.
        let eu_stack =
            |pid: &String| output(Command::new("eu-stack").args(["-s", "-p", pid]).env_remove("DEBUGINFOD_URLS"));
        let round = |_| Ok((time(&|| view("stack"))?, time(&|| pids.iter().map(eu_stack).collect())?));
        let (ours, theirs) = (0..ROUNDS).map(round).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (ours, theirs) = (median(ours), median(theirs));
        let is_met = theirs >= LEAST_RATIO * ours;
        let job = if is_monitored { "monitored" } else { "unmonitored" };
        println!(
            "{:<9} {job:<12} {ours:>9.0} {theirs:>12.0} {:>5.1}x  {LEAST_RATIO}x: {}",
            mpi.name,
            theirs / ours,
            verdict(is_met)
        );
        all_met &= is_met;
    }
    Ok(all_met)
}
