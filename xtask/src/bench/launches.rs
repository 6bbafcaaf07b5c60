//! What monitoring adds to whole runs: of a program that does nothing, and of real ones.
//!
//! Each round runs every variant once, in an order that turns, and is compared only within itself.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use regex::Regex;
use xshell::Shell;

use super::processes::{output, top};
use super::{median, profile, verdict};
use crate::install;
use crate::mpi::Mpi;

const START_ROUNDS: usize = 101;
const MOST_ADDED_MILLISECONDS: f64 = 10.0;
const PROGRAM_ROUNDS: usize = 21;
const MOST_PERCENT: f64 = 1.0;

/// The seconds of each of `N` variants, by round.
pub fn rounds<const N: usize>(count: usize, time: impl Fn(usize) -> Result<f64>) -> Result<Vec<[f64; N]>> {
    let round = |round: usize| {
        let mut seconds = [0.0; N];
        for variant in (0..N).map(|turn| (round + turn) % N) {
            seconds[variant] = time(variant)?;
        }
        Ok(seconds)
    };
    (0..count).map(round).collect()
}

pub fn seconds(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    output(command).map(|_| started.elapsed().as_secs_f64())
}

/// The median, and the range that holds the true median with a chance of 95%.
pub fn estimate(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    let low = ((values.len() as f64 - 1.96 * (values.len() as f64).sqrt()) / 2.0) as usize;
    [values[values.len() / 2], values[low.saturating_sub(1)], values[values.len() - low.max(1)]]
}

/// Says whether the target is met.
fn other_process(mpitask: &Path, scratch: &Path) -> Result<bool> {
    const ROUNDS: usize = 1001;
    const MOST_MILLISECONDS: f64 = 0.3;
    let settings = output(Command::new(mpitask).args(["env", "--shell", "prolog"]).env("MPITASK_DIR", scratch))?;
    let variables = || settings.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    // Changing the environment at all costs this process time, so every variant does.
    let renamed = |variant| {
        variables().map(move |(name, value)| (if variant == 1 { name.to_owned() } else { format!("NO_{name}") }, value))
    };
    let time = |variant| seconds(Command::new("/bin/true").envs(renamed(variant)));
    let rounds = rounds::<3>(ROUNDS, time)?;
    let [added, control] =
        [1, 2].map(|variant| estimate(rounds.iter().map(|it| (it[variant] - it[0]) * 1e3).collect()));
    let is_met = added[0] <= MOST_MILLISECONDS;
    println!(
        "/bin/true under `mpitask env`: added {added:.3?} ms; A/A {control:.3?}. {MOST_MILLISECONDS} ms: {}",
        verdict(is_met)
    );
    Ok(is_met)
}

/// Says whether the targets are met.
pub fn start_up(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    let mut all_met = other_process(mpitask, scratch)?;
    for mpi in mpis {
        let program = mpi.compile("programs/brief.c", &[], scratch)?;
        let time = |variant| {
            let mut launch = mpi.tool("mpiexec");
            launch.args(["-n", "2"]).env("MPITASK_DIR", scratch);
            seconds(if variant == 1 { launch.arg(mpitask).arg("run") } else { &mut launch }.arg(&program))
        };
        let rounds = rounds::<3>(START_ROUNDS, time)?;
        let [added, control] =
            [1, 2].map(|variant| estimate(rounds.iter().map(|it| (it[variant] - it[0]) * 1e3).collect()));
        let (bare, is_met) =
            (median(rounds.iter().map(|it| it[0] * 1e3).collect()), added[0] <= MOST_ADDED_MILLISECONDS);
        println!(
            "{}: {bare:.0} ms bare; added {added:.1?}; A/A {control:.1?}. {MOST_ADDED_MILLISECONDS} ms: {}",
            mpi.name,
            verdict(is_met)
        );
        all_met &= is_met;
    }
    Ok(all_met)
}

/// Debian's examples, for two ranks.
pub fn write_inputs(scratch: &Path) -> Result<()> {
    let edit =
        |text: String, pattern: &str, with: &str| anyhow::Ok(Regex::new(pattern)?.replace(&text, with).into_owned());
    let melt = fs::read_to_string("/usr/share/lammps/examples/melt/in.melt")?;
    fs::write(scratch.join("in.melt"), edit(melt, r"(?m)^run\s+\d+", "run 2500")?)?;
    let hpcc = edit(fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt")?, r"(?m)^\d+( +Ps)$", "1$1")?;
    Ok(fs::write(scratch.join("hpccinf.txt"), hpcc)?)
}

/// Says whether the target is met.
pub fn programs(mpitask: &Path, scratch: &Path) -> Result<bool> {
    install::require_packages(&Shell::new()?, &["hpcc", "lammps", "lammps-examples", "eztrace", "linux-perf"])?;
    let (mpi, mut all_met) = (Mpi::get(&Shell::new()?, "openmpi")?, true);
    write_inputs(scratch)?;
    for words in [&["/usr/bin/lmp", "-in", "in.melt", "-log", "none"][..], &["/usr/bin/hpcc"]] {
        let launch = |prefix: &[&OsStr]| {
            let mut launch = mpi.tool("mpiexec");
            launch.args(["-n", "2", "--bind-to", "core"]).args(prefix).args(words).current_dir(scratch);
            launch.env("MPITASK_DIR", scratch).envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
            launch
        };
        let monitored = [mpitask.as_os_str(), "run".as_ref()];
        let time = |variant| {
            let traces = tempfile::tempdir_in(scratch)?;
            let _viewer = (variant == 1).then(|| top(mpitask, scratch, "1")).transpose()?;
            seconds(&mut match variant {
                1 => launch(&monitored),
                3 => launch(&[
                    "eztrace".as_ref(),
                    "-t".as_ref(),
                    "openmpi".as_ref(),
                    "-o".as_ref(),
                    traces.path().as_ref(),
                ]),
                _ => launch(&[]),
            })
        };
        let rounds = rounds::<4>(PROGRAM_ROUNDS, time)?;
        let [ours, control, peer] =
            [1, 2, 3].map(|variant| estimate(rounds.iter().map(|it| it[variant] / it[0]).collect()));
        let bare = median(rounds.iter().map(|it| it[0]).collect());
        println!("{}: {bare:.1} s bare; with top {ours:.3?}; A/A {control:.3?}; eztrace {peer:.3?}", words[0]);
        let [shim, daemon, viewer] = profile::percentages(&launch(&monitored), mpitask, scratch)?;
        let is_met = shim + daemon + viewer < MOST_PERCENT;
        println!(
            "  of its CPU time: shim {shim:.2}%, run and daemon {daemon:.2}%, top {viewer:.2}%. {MOST_PERCENT}%: {}",
            verdict(is_met)
        );
        all_met &= is_met;
    }
    Ok(all_met)
}
