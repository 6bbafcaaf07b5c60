//! What monitoring adds to real programs, on two ranks.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use regex::Regex;
use xshell::Shell;

use super::launches::{estimate, rounds, seconds};
use super::processes::{output, top};
use super::{median, profile, verdict};
use crate::install;
use crate::mpi::Mpi;

const ROUNDS: usize = 11;
const MOST_PERCENT: f64 = 1.0;
/// The orders of hpcc's matrix. The long run takes over 20 s, and a trace of it would fill the disk.
const SHORT_HPCC: u32 = 1000;
const LONG_HPCC: u32 = 6400;
pub const LAMMPS: [&str; 5] = ["/usr/bin/lmp", "-in", "in.melt", "-log", "none"];
const GROMACS: [&str; 5] = ["/usr/bin/gmx_mpi", "-nobackup", "mdrun", "-ntomp", "1"];
const HPCC: [&str; 1] = ["/usr/bin/hpcc"];

fn edited(example: &str, edits: &[(&str, &str)]) -> Result<String> {
    let edit =
        |text: String, (pattern, with): &(&str, &str)| Ok(Regex::new(pattern)?.replace(&text, *with).into_owned());
    edits.iter().try_fold(fs::read_to_string(example)?, edit)
}

pub fn prepare_lammps(scratch: &Path) -> Result<()> {
    let input = edited("/usr/share/lammps/examples/melt/in.melt", &[(r"(?m)^run\s+\d+", "run 2500")])?;
    Ok(fs::write(scratch.join("in.melt"), input)?)
}

fn prepare_hpcc(scratch: &Path, order: u32) -> Result<()> {
    let edits = [(r"(?m)^\d+( +Ps)$", "1$1"), (r"(?m)^\d+( +Ns)$", &format!("{order}$1"))];
    Ok(fs::write(scratch.join("hpccinf.txt"), edited("/usr/share/doc/hpcc/examples/_hpccinf.txt", &edits)?)?)
}

/// A box of 1,728 molecules of water, for 1,000 steps.
fn prepare_gromacs(scratch: &Path) -> Result<()> {
    let topology =
        "#include \"oplsaa.ff/forcefield.itp\"\n#include \"oplsaa.ff/spce.itp\"\n[ system ]\nwater\n[ molecules ]\n";
    let settings = "nsteps = 1000\ndt = 0.002\ncoulombtype = PME\ntcoupl = v-rescale\ntc-grps = system\ntau-t = 0.1\nref-t = 300\n";
    fs::write(scratch.join("topol.top"), topology)?;
    fs::write(scratch.join("grompp.mdp"), settings)?;
    let steps = ["solvate -cs spc216 -box 3.724 -p topol.top -o conf.gro", "grompp"];
    steps.iter().try_for_each(|words| output(Command::new("gmx").args(words.split(' ')).current_dir(scratch)).map(drop))
}

struct Bench<'a> {
    mpitask: &'a Path,
    mpi: Mpi,
    scratch: &'a Path,
}

impl Bench<'_> {
    fn launch(&self, prefix: &[&OsStr], words: &[&str]) -> Command {
        let mut launch = self.mpi.tool("mpiexec");
        launch.args(["-n", "2", "--bind-to", "core"]).args(prefix).args(words).current_dir(self.scratch);
        launch.env("MPITASK_DIR", self.scratch).envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        launch
    }

    fn monitored(&self, words: &[&str]) -> Command {
        self.launch(&[self.mpitask.as_os_str(), "run".as_ref()], words)
    }

    fn compare_times(&self, words: &[&str]) -> Result<()> {
        let time = |variant| {
            let traces = tempfile::tempdir_in(self.scratch)?;
            let tracer =
                ["eztrace".as_ref(), "-t".as_ref(), "openmpi".as_ref(), "-o".as_ref(), traces.path().as_os_str()];
            let _viewer = (variant == 1).then(|| top(self.mpitask, self.scratch, "1")).transpose()?;
            match variant {
                1 => seconds(&mut self.monitored(words)),
                // Debian's eztrace crashes in GROMACS.
                3 => Ok(seconds(&mut self.launch(&tracer, words)).unwrap_or(f64::NAN)),
                _ => seconds(&mut self.launch(&[], words)),
            }
        };
        let rounds = rounds::<4>(ROUNDS, time)?;
        let [ours, control, peer] =
            [1, 2, 3].map(|variant| estimate(rounds.iter().map(|it| it[variant] / it[0]).collect()));
        let bare = median(rounds.iter().map(|it| it[0]).collect());
        println!("{}: {bare:.1} s bare; with top {ours:.3?}; A/A {control:.3?}; eztrace {peer:.3?}", words[0]);
        Ok(())
    }

    /// Says whether the target is met.
    fn share_of_cpu(&self, words: &[&str], runs: usize) -> Result<bool> {
        let [shim, daemon, viewer] = profile::percentages(&self.monitored(words), runs, self.mpitask, self.scratch)?;
        let is_met = shim + daemon + viewer < MOST_PERCENT;
        println!(
            "  of its CPU time: shim {shim:.2}%, run and daemon {daemon:.2}%, top {viewer:.2}%. {MOST_PERCENT}%: {}",
            verdict(is_met)
        );
        Ok(is_met)
    }
}

/// Says whether the targets are met.
pub fn measure(sh: &Shell, mpitask: &Path, scratch: &Path) -> Result<bool> {
    install::require_packages(sh, &["hpcc", "lammps", "lammps-examples", "gromacs", "eztrace", "linux-perf"])?;
    let (bench, mut all_met) = (Bench { mpitask, mpi: Mpi::get(sh, "openmpi")?, scratch }, true);
    prepare_lammps(scratch)?;
    prepare_gromacs(scratch)?;
    for words in [LAMMPS, GROMACS] {
        bench.compare_times(&words)?;
        all_met &= bench.share_of_cpu(&words, 7)?;
    }
    prepare_hpcc(scratch, SHORT_HPCC)?;
    bench.compare_times(&HPCC)?;
    prepare_hpcc(scratch, LONG_HPCC)?;
    println!("{}, at length: {:.1} s bare", HPCC[0], seconds(&mut bench.launch(&[], &HPCC))?);
    Ok(all_met & bench.share_of_cpu(&HPCC, 2)?)
}
