//! What monitoring adds to the run of a program that does nothing, and how whole runs are compared.
//!
//! Each round runs every variant once, in an order that turns, and is compared only within itself.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::processes::output;
use super::{median, verdict};
use crate::mpi::Mpi;

const START_ROUNDS: usize = 101;
const MOST_ADDED_MILLISECONDS: f64 = 10.0;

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
