//! `cargo xtask`: everything that needs more than cargo, with its own set-up.
#![forbid(unsafe_code)]

mod bench;
mod dist;
mod fuzz;
mod install;
mod lint;
mod mpi;
mod test;
mod workspace;

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

use crate::mpi::Mpi;
use crate::workspace::{cargo, release_binary, root};

/// Sets up, tests and measures mpitask
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build mpitask and show a real hang
    Demo,
    /// Install what is missing, and test on Open MPI and MPICH
    Test {
        /// Run only the tests whose name contains one of these
        filters: Vec<String>,
    },
    /// Also test on other MPIs, with real programs, and `cargo install`
    TestAll {
        /// Run only the tests whose name contains one of these
        filters: Vec<String>,
    },
    /// Check formatting, clippy, scripts and manual pages
    Lint {
        /// Leave clippy to a build that runs it, as the one in .ci/run does
        #[arg(long)]
        clippy_in_build: bool,
    },
    /// Run the named benchmarks, or all
    Bench { benchmarks: Vec<bench::Benchmark> },
    /// Run libFuzzer on the named targets, or all
    Fuzz {
        /// For each target
        #[arg(default_value_t = 300)]
        seconds: u32,
        #[arg(value_parser = fuzz::TARGETS)]
        targets: Vec<String>,
    },
    /// Build and test the packages in dist/, for the named architectures or all
    Dist {
        #[arg(value_parser = dist::ARCHITECTURES)]
        architectures: Vec<String>,
    },
    /// Write the manual pages again
    Man,
    /// Take the README's picture again
    Screenshot,
}

fn main() -> ExitCode {
    let outcome = run(Task::parse()).inspect_err(|error| eprintln!("xtask: {error:#}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(task: Task) -> Result<()> {
    env::set_current_dir(root())?;
    let sh = &Shell::new()?;
    match task {
        Task::Demo => demo(sh),
        Task::Test { filters } => test::usual(sh, &filters),
        Task::TestAll { filters } => test::all(sh, &filters),
        Task::Lint { clippy_in_build } => lint::run(sh, !clippy_in_build),
        Task::Bench { benchmarks } => bench::run(sh, &benchmarks),
        Task::Fuzz { seconds, targets } => fuzz::run(sh, seconds, &targets),
        Task::Dist { architectures } => dist::make(sh, &architectures),
        Task::Man => Ok(cargo(sh, "test --test=jobs manual").env("MPITASK_WRITE_MANUAL", "1").run()?),
        Task::Screenshot => test::screenshot(sh),
    }
}

fn demo(sh: &Shell) -> Result<()> {
    let mpitask = release_binary(sh)?;
    let is_installed = |suffix| ["mpicc", "mpiexec"].iter().all(|tool| which::which(format!("{tool}{suffix}")).is_ok());
    if !["", ".openmpi", ".mpich"].iter().any(is_installed) {
        sh.set_var("PATH", install::path_with(Mpi::get(sh, "mpich5")?.directory)?);
    }
    Ok(cmd!(sh, "{mpitask} demo").quiet().run()?)
}
