//! What the shim adds to a call; `tests/bench/overhead.c` has the method.

use std::path::Path;

use anyhow::Result;

use super::{median, verdict};
use crate::mpi::Mpi;
use crate::shell::{read, root};

/// Memory layout differs from launch to launch, and shifts all of one launch's figures.
const LAUNCHES: usize = 7;

enum Target {
    AddedNanoseconds(f64),
    Ratio(f64),
}

const WORKLOADS: [(&str, Target); 3] =
    [("iprobe", Target::AddedNanoseconds(8.0)), ("ping-pong", Target::Ratio(1.08)), ("exchange", Target::Ratio(1.20))];

/// Says whether every target is met.
pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    println!("{:<9} {:<10} {:>8} {:>9} {:>7} {:>7}  TARGET", "MPI", "WORKLOAD", "BARE ns", "ADDED ns", "RATIO", "A/A");
    let mut all_met = true;
    for mpi in mpis {
        let program = scratch.join("overhead");
        read(mpi.tool("mpicc").arg(root().join("tests/bench/overhead.c")).args(["-O2", "-ldl", "-o"]).arg(&program))?;
        let mut launch = mpi.tool("mpiexec");
        launch.args(["-n", "2", "--bind-to", "core"]).arg(mpitask).arg("run").arg(&program).env("MPITASK_DIR", scratch);
        let output: String = (0..LAUNCHES).map(|_| read(&mut launch)).collect::<Result<_>>()?;

        for (workload, target) in WORKLOADS {
            let [bare, added, ratio, control] = [0, 1, 2, 3].map(|column| {
                let lines = output.lines().filter_map(|line| line.strip_prefix(workload));
                median(lines.filter_map(|line| line.split_whitespace().nth(column)?.parse().ok()).collect())
            });
            let (met, target) = match target {
                Target::AddedNanoseconds(most) => (added <= most, format!("{most} ns")),
                Target::Ratio(most) => (ratio <= most, format!("{most:.2}x")),
            };
            println!(
                "{:<9} {workload:<10} {bare:>8.1} {added:>9.1} {ratio:>7.3} {control:>7.3}  {target}: {}",
                mpi.name,
                verdict(met)
            );
            all_met &= met;
        }
    }
    Ok(all_met)
}
