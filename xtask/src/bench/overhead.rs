//! What the shim adds to a call; `tests/bench/overhead.c` has the method.

use std::path::Path;

use anyhow::Result;
use xshell::Shell;

use super::processes::output;
use super::{median, verdict};
use crate::install;
use crate::mpi::Mpi;
use crate::workspace::root;

/// Memory layout differs from launch to launch, and shifts all of one launch's figures.
const LAUNCHES: usize = 7;

/// On a virtual machine, other guests can halve a core's speed for seconds at a time. That leaves ratios
/// nearly alone but not nanoseconds, which are therefore also given for the rounds with the fastest control.
const QUIET_ONE_IN: usize = 10;

struct Round {
    bare: f64,
    shim: f64,
    control: f64,
}

impl Round {
    fn parse(line: &str) -> Option<Self> {
        let mut numbers = line.split_whitespace().map(|word| word.parse().ok());
        Some(Self { bare: numbers.next()??, shim: numbers.next()??, control: numbers.next()?? })
    }
}

enum Target {
    AddedNanoseconds(f64),
    Ratio(f64),
    None,
}

const WORKLOADS: [(&str, Target); 9] = [
    ("iprobe", Target::AddedNanoseconds(5.0)),
    ("testany", Target::AddedNanoseconds(5.0)),
    ("ping-pong", Target::Ratio(1.05)),
    ("exchange", Target::Ratio(1.12)),
    ("allreduce", Target::None),
    ("stream", Target::Ratio(1.15)),
    ("communicator", Target::None),
    ("threads", Target::Ratio(1.15)),
    ("mpi4py", Target::Ratio(1.05)),
];

/// Says whether every target is met.
pub fn measure(sh: &Shell, mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    let mpi4py = install::python_modules(sh, "mpi4py", &[install::MPI4PY])?;
    println!("MPI       WORKLOAD      BARE ns  ADDED ns  QUIET: BARE  ADDED   RATIO     A/A  TARGET");
    let mut all_met = true;
    for mpi in mpis {
        let program = mpi.compile("bench/overhead.c", &["-O2", "-pthread", "-ldl"], scratch)?;
        let launch = |mpi: &Mpi, ranks: &str, binding: &str| {
            let mut launch = mpi.tool("mpiexec");
            launch.args(["-n", ranks, "--bind-to", binding]).arg(mpitask).arg("run").env("MPITASK_DIR", scratch);
            launch
        };
        // mpi4py's wheel does not load Debian's MPICH, so it runs on the newest MPI of each family.
        let (newest, library) = match mpi.name.starts_with("openmpi") {
            true => (Mpi::get(sh, "openmpi5")?, "../lib/libmpi.so.40"),
            false => (Mpi::get(sh, "mpich5")?, "../lib/libmpi.so.12"),
        };
        let mut python = launch(&newest, "2", "core");
        python.arg("python3").arg(root().join("tests/bench/overhead.py"));
        python.env("PYTHONPATH", &mpi4py).env("MPI4PY_LIBMPI", newest.directory.join(library));
        let mut printed = String::new();
        for _ in 0..LAUNCHES {
            printed += &output(launch(mpi, "2", "core").arg(&program))?;
            printed += &output(launch(mpi, "1", "none").arg(&program).arg("threads"))?;
            printed += &output(&mut python)?;
        }

        for (workload, target) in WORKLOADS {
            let mut rounds: Vec<Round> =
                printed.lines().filter_map(|line| Round::parse(line.strip_prefix(workload)?)).collect();
            rounds.sort_by(|a, b| a.control.total_cmp(&b.control));
            let quiet = &rounds[..rounds.len() / QUIET_ONE_IN];
            let middle = |rounds: &[Round], figure: fn(&Round) -> f64| median(rounds.iter().map(figure).collect());
            let [(bare, added), (quiet_bare, quiet_added)] = [&rounds[..], quiet]
                .map(|rounds| (middle(rounds, |it| it.bare), middle(rounds, |it| it.shim - it.bare)));
            let (ratio, control) =
                (middle(&rounds, |it| it.shim / it.bare), middle(&rounds, |it| it.control / it.bare));
            let (met, target) = match target {
                Target::AddedNanoseconds(most) => {
                    (quiet_added <= most, format!("{most} ns when quiet: {}", verdict(quiet_added <= most)))
                }
                Target::Ratio(most) => (ratio <= most, format!("{most:.2}x: {}", verdict(ratio <= most))),
                Target::None => (true, String::new()),
            };
            print!("{:<9} {workload:<12} {bare:>8.1} {added:>9.1} {quiet_bare:>12.1} {quiet_added:>6.1} ", mpi.name);
            println!("{ratio:>7.3} {control:>7.3}  {target}");
            all_met &= met;
        }
    }
    Ok(all_met)
}
