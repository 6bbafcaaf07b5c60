//! What the shim adds to patterns other than the ping-pong; `tests/bench/patterns.c` has the method.

use std::path::Path;

use anyhow::{Context, Result};

use super::processes::output;
use super::{median, verdict};
use crate::mpi::Mpi;

const LAUNCHES: usize = 3;
/// A pattern must keep within one of these two.
const MOST_RATIO: f64 = 2.0;
const MOST_NANOSECONDS: f64 = 20.0;
const MOST_FORTRAN_POLL_NANOSECONDS: f64 = 10.0;
/// Of the ratio of an exchange from Fortran to that from C.
const MOST_FORTRAN_EXCHANGE: f64 = 1.1;

/// Says whether every target is met.
pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    println!("{:<9} {:<44} {:>10} {:>10} {:>6}  TARGET", "MPI", "PATTERN", "BARE ns", "ADDED ns", "RATIO");
    let mut all_met = true;
    for mpi in mpis {
        let mut launch = mpi.tool("mpiexec");
        launch.args(["-n", "1"]).arg(mpitask).arg("run").env("MPITASK_DIR", scratch);
        launch.arg(mpi.compile("bench/patterns.c", &["-O2", "-ldl"], scratch)?);
        let printed = (0..LAUNCHES).map(|_| output(&mut launch)).collect::<Result<Vec<_>>>()?;
        let figures = |name: &str| {
            let lines = || {
                printed.iter().flat_map(|it| it.lines()).filter_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            };
            [0, 1, 2].map(|nth| median(lines().filter_map(|line| line.split(' ').nth(nth)?.parse().ok()).collect()))
        };
        for line in printed[0].lines() {
            let (name, _) = line.split_once(':').context("a pattern has no figures")?;
            let [bare, added, ratio] = figures(name);
            let is_met = match name {
                "Fortran Iprobe" => added <= MOST_FORTRAN_POLL_NANOSECONDS,
                "Fortran exchange" => ratio <= MOST_FORTRAN_EXCHANGE * figures("exchange")[2],
                _ => ratio <= MOST_RATIO || added <= MOST_NANOSECONDS,
            };
            println!("{:<9} {name:<44} {bare:>10.0} {added:>10.0} {ratio:>6.2}  {}", mpi.name, verdict(is_met));
            all_met &= is_met;
        }
    }
    Ok(all_met)
}
