//! What `mpitask check` costs: time on LAMMPS, and memory over many messages.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::Shell;

use super::launches::{estimate, rounds, seconds};
use super::processes::output;
use super::programs::{LAMMPS, prepare_lammps};
use super::verdict;
use crate::install;
use crate::mpi::Mpi;

const ROUNDS: usize = 7;
const MOST_RATIO: f64 = 1.5;
const MOST_GROWTH_KILOBYTES: i64 = 1024;

/// Says whether the targets are met.
pub fn measure(sh: &Shell, mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    install::require_packages(sh, &["lammps", "lammps-examples"])?;
    prepare_lammps(scratch)?;
    let launch = |mpi: &Mpi, is_checked: bool| {
        let mpiexec = mpi.tool("mpiexec");
        let mut command = Command::new(if is_checked { mpitask } else { Path::new("env") });
        command.args(is_checked.then_some("check")).arg(mpiexec.get_program()).args(["-n", "2"]).current_dir(scratch);
        command.envs(mpiexec.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("MPITASK_DIR", scratch).env("OMP_NUM_THREADS", "1");
        command
    };
    let open_mpi = Mpi::get(sh, "openmpi")?;
    let time = |variant| seconds(launch(&open_mpi, variant == 1).args(LAMMPS));
    let rounds = rounds::<3>(ROUNDS, time)?;
    let [checked, control] = [1, 2].map(|variant| estimate(rounds.iter().map(|it| it[variant] / it[0]).collect()));
    let mut all_met = checked[0] <= MOST_RATIO;
    println!("LAMMPS: checked {checked:.3?}; A/A {control:.3?}. {MOST_RATIO}x: {}", verdict(all_met));

    for mpi in mpis {
        let (program, started) = (mpi.compile("bench/many_messages.c", &["-O2"], scratch)?, Instant::now());
        let (printed, taken) = (output(launch(mpi, true).arg(&program))?, started.elapsed().as_secs_f64());
        let sizes = printed.split_whitespace().map(str::parse).collect::<Result<Vec<i64>, _>>()?;
        ensure!(sizes.len() == 4, "the ranks printed {printed}");
        let (growth, bare) =
            ((sizes[1] - sizes[0]).max(sizes[3] - sizes[2]), seconds(launch(mpi, false).arg(&program))?);
        let is_met = growth <= MOST_GROWTH_KILOBYTES;
        println!(
            "{}: 10 million messages take {taken:.1} s, and {bare:.1} s bare; a rank grows by {growth} kB. {MOST_GROWTH_KILOBYTES} kB: {}",
            mpi.name,
            verdict(is_met)
        );
        all_met &= is_met;
    }
    Ok(all_met)
}
