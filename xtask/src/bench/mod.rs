//! Benchmarks. Each compares side by side in one run, since absolute times vary severalfold between runs.

mod daemon;
mod instructions;
mod launches;
mod overhead;
mod processes;
mod profile;
mod stack;
mod table;
mod top;
mod why;

use std::path::Path;

use anyhow::{Result, ensure};

use crate::mpi::Mpi;
use crate::shell::{cargo, release_binary};

pub fn run(names: &[String]) -> Result<()> {
    let known =
        ["overhead", "instructions", "start", "programs", "table", "why", "stack", "scale", "top", "cluster", "daemon"];
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the benchmarks are: {}", known.join(", "));
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let (mpitask, mpis) = (release_binary()?, Mpi::usual()?);
    let scratch = tempfile::tempdir()?;
    let mut all_met = true;
    if is_wanted("overhead") {
        all_met &= overhead::measure(&mpitask, &mpis, scratch.path())?;
    }
    if is_wanted("instructions") {
        instructions::measure(&mpitask, &mpis, scratch.path())?;
    }
    if is_wanted("start") {
        all_met &= launches::start_up(&mpitask, &mpis, scratch.path())?;
    }
    if is_wanted("programs") {
        all_met &= launches::programs(&mpitask, scratch.path())?;
    }
    if is_wanted("table") {
        all_met &= table::measure(&mpitask, &mpis, scratch.path())?;
    }
    if is_wanted("why") {
        all_met &= why::measure(&mpitask, &mpis, scratch.path())?;
    }
    if is_wanted("stack") {
        all_met &= stack::measure(&mpitask, &mpis, scratch.path())?;
    }
    if is_wanted("scale") {
        all_met &= example("mpitask-model", "scale", &[])?;
    }
    if is_wanted("top") {
        all_met &= example("mpitask-tui", "keys", &[])?;
        all_met &= top::measure(&mpitask, &mpis[0], scratch.path())?;
    }
    if is_wanted("cluster") {
        all_met &= example("mpitask-model", "cluster", &[&mpitask])?;
    }
    if is_wanted("daemon") {
        all_met &= daemon::measure(&mpitask, &mpis[0], scratch.path())?;
    }
    ensure!(all_met, "a target was missed");
    Ok(())
}

fn example(package: &str, name: &str, arguments: &[&Path]) -> Result<bool> {
    Ok(cargo()
        .args(["run", "--quiet", "--release", "--package", package, "--example", name, "--"])
        .args(arguments)
        .status()?
        .success())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}
