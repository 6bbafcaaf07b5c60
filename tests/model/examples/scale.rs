//! Measures the analysis on large hung jobs, and exits 1 if it misses a target:
//! `cargo run --release -p mpitask-model --example scale`.
//!
//! Each measurement is a new process, as each `mpitask why` is. `scale SHAPE RANKS` makes just one.

use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::Instant;

use mpitask_analysis::System;
use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::diagnose;
use mpitask_model::synthetic::SHAPES;

const SIZES: [u32; 2] = [10_000, 100_000];
const ROUNDS: usize = 7;
const MOST_SECONDS: f64 = 1.0;
const MOST_ADDED_MEGABYTES: f64 = 500.0;
const MOST_GROWTH: f64 = 15.0;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Seconds, the megabytes that the analysis added, and those of the whole process.
type Cost = [f64; 3];

fn megabytes(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).ok_or("the kernel does not report memory")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn measure(name: &str, size: u32) -> Result<Cost> {
    let (_, shape) = SHAPES.iter().find(|(known, _)| *known == name).ok_or("no such shape")?;
    let nodes = shape(size);
    let (before, start) = (megabytes("VmRSS:")?, Instant::now());
    let system = System::new(&nodes, &[]);
    let diagnosis = diagnose(&system, system.jobs.first().ok_or("no ranks")?, 10.0, &SourceMap::default());
    let (seconds, peak) = (start.elapsed().as_secs_f64(), megabytes("VmHWM:")?);
    if diagnosis.certain { Ok([seconds, peak - before, peak]) } else { Err("the deadlock was not found".into()) }
}

fn measure_in_child(name: &str, size: u32) -> Result<Cost> {
    let output = Command::new(std::env::current_exe()?).args([name, &size.to_string()]).output()?;
    if !output.status.success() {
        return Err(format!("{name}, {size} ranks: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let mut cost = Cost::default();
    for (value, word) in cost.iter_mut().zip(String::from_utf8(output.stdout)?.split_whitespace()) {
        *value = word.parse()?;
    }
    Ok(cost)
}

/// For each size, the round of median time. Sizes alternate, so that other load weighs on both alike.
fn medians(name: &str) -> Result<[Cost; 2]> {
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (costs, size) in rounds.iter_mut().zip(SIZES) {
            costs.push(measure_in_child(name, size)?);
        }
    }
    Ok(rounds.map(|mut costs| *costs.select_nth_unstable_by(ROUNDS / 2, |a, b| a[0].total_cmp(&b[0])).1))
}

fn compare_with_targets() -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    println!("{:<24}{:>8}{:>9}{:>10}{:>12}{:>8}", "shape", "ranks", "ms", "added MB", "process MB", "growth");
    for (name, _) in SHAPES {
        let [small, large] = medians(name)?;
        let row = |size, [seconds, added, peak]: Cost| {
            format!("{name:<24}{size:>8}{:>9.1}{added:>10.0}{peak:>12.0}", seconds * 1e3)
        };
        let growth = large[0] / small[0];
        println!("{}\n{}{growth:>7.1}x", row(SIZES[0], small), row(SIZES[1], large));
        let targets =
            [(large[0], MOST_SECONDS, " s"), (large[1], MOST_ADDED_MEGABYTES, " MB"), (growth, MOST_GROWTH, "x")];
        for (value, most, unit) in targets.into_iter().filter(|(value, most, _)| value > most) {
            eprintln!("{name} misses a target: {value:.2}{unit} is over {most}{unit}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

fn main() -> Result<ExitCode> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => compare_with_targets(),
        [name, size] => {
            let [seconds, added, peak] = measure(name, size.parse()?)?;
            println!("{seconds} {added} {peak}");
            Ok(ExitCode::SUCCESS)
        }
        _ => Err("usage: scale [SHAPE RANKS]".into()),
    }
}
