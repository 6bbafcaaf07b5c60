//! The instructions that run in the shim for each step of `tests/bench/overhead.c`. Unlike times, they do not depend on
//! what else the machine does.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::Shell;

use super::processes::output;
use crate::install;
use crate::mpi::Mpi;

const CALLGRIND: [&str; 5] =
    ["valgrind", "--tool=callgrind", "--toggle-collect=counted", "--dump-after=counted", "--compress-strings=no"];

/// Those of the shim's own code, in a profile that callgrind has written.
fn in_shim(profile: &str) -> u64 {
    let (mut is_shim, mut sum, mut lines) = (false, 0, profile.lines());
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_shim = object.contains("libmpitask");
        } else if line.starts_with("calls=") {
            // The cost of the function that is called.
            lines.next();
        } else if is_shim && line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) {
            sum += line.split(' ').nth(1).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        }
    }
    sum
}

pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<()> {
    install::require_packages(&Shell::new()?, &["valgrind"])?;
    println!("MPI       WORKLOAD      INSTRUCTIONS, THE MEAN OF THE TWO RANKS");
    for mpi in mpis {
        let program = mpi.compile("bench/overhead.c", &["-O2", "-pthread", "-ldl"], scratch)?;
        let profiles = tempfile::tempdir_in(scratch)?;
        let mut launch = mpi.tool("mpiexec");
        launch.args(["-n", "2"]).arg(mpitask).arg("run").args(CALLGRIND).arg(program).arg("count");
        let printed = output(launch.env("MPITASK_DIR", scratch).current_dir(profiles.path()))?;
        for (dump, line) in (1..).zip(printed.lines()) {
            let (workload, steps) = line.split_once(' ').context("a workload has no steps")?;
            let mut sum = 0;
            for file in fs::read_dir(profiles.path())? {
                let path = file?.path();
                if path.extension().is_some_and(|number| *number == *dump.to_string()) {
                    sum += in_shim(&fs::read_to_string(path)?);
                }
            }
            println!("{:<9} {workload:<12} {:>8.0}", mpi.name, sum as f64 / 2.0 / steps.parse::<f64>()?);
        }
    }
    Ok(())
}
