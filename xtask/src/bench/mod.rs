//! Benchmarks. Each compares side by side in one run, since absolute times vary severalfold between runs.

mod check;
mod daemon;
mod instructions;
mod launches;
mod overhead;
mod patterns;
mod processes;
mod profile;
mod programs;
mod requests;
mod stack;
mod table;
mod top;
mod unprepared;
mod why;

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::Shell;

use crate::mpi::Mpi;
use crate::workspace::{cargo, release_binary};

#[derive(Clone, Copy, ValueEnum)]
pub enum Benchmark {
    Overhead,
    Patterns,
    Instructions,
    Start,
    Programs,
    Table,
    Why,
    Requests,
    Stack,
    Unprepared,
    Check,
    Top,
    Cluster,
    Daemon,
}

/// Runs each of `wanted`, or else every benchmark.
pub fn run(sh: &Shell, wanted: &[Benchmark]) -> Result<()> {
    let (mpitask, mpis) = (&release_binary(sh)?, &Mpi::usual(sh)?);
    let folder = tempfile::tempdir()?;
    let (scratch, mut all_met) = (folder.path(), true);
    for benchmark in if wanted.is_empty() { Benchmark::value_variants() } else { wanted } {
        all_met &= match benchmark {
            Benchmark::Overhead => overhead::measure(sh, mpitask, mpis, scratch)?,
            Benchmark::Patterns => patterns::measure(mpitask, mpis, scratch)?,
            Benchmark::Instructions => instructions::measure(mpitask, mpis, scratch).map(|()| true)?,
            Benchmark::Start => launches::start_up(mpitask, mpis, scratch)?,
            Benchmark::Programs => programs::measure(sh, mpitask, scratch)?,
            Benchmark::Table => table::measure(mpitask, mpis, scratch)?,
            Benchmark::Why => why::measure(mpitask, mpis, scratch)?,
            Benchmark::Requests => requests::measure(mpitask, mpis, scratch)?,
            Benchmark::Stack => stack::measure(mpitask, mpis, scratch)?,
            Benchmark::Unprepared => unprepared::measure(sh, mpitask, &mpis[0], scratch)?,
            Benchmark::Check => check::measure(sh, mpitask, mpis, scratch)?,
            Benchmark::Top => example(sh, "mpitask-tui", "keys", &[]) & top::measure(mpitask, &mpis[0], scratch)?,
            Benchmark::Cluster => example(sh, "mpitask-model", "cluster", &[mpitask]),
            Benchmark::Daemon => daemon::measure(mpitask, &mpis[0], scratch)?,
        };
    }
    ensure!(all_met, "a target was missed");
    Ok(())
}

/// Says whether the example, which is a benchmark, meets its targets.
fn example(sh: &Shell, package: &str, name: &str, arguments: &[&Path]) -> bool {
    let run = cargo(sh, "run --quiet --release").args(["--package", package, "--example", name, "--"]);
    run.args(arguments).quiet().run().is_ok()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}
