//! `cargo xtask`: everything that needs more than cargo, with its own set-up.
#![forbid(unsafe_code)]

mod bench;
mod dist;
mod fuzz;
mod install;
mod mpi;
mod shell;
mod test;

use std::env;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use crate::mpi::Mpi;
use crate::shell::{cargo, release_binary, root, run};

const USAGE: &str = "\
usage: cargo xtask COMMAND
  demo                      build mpitask and show a real hang
  test [FILTER...]          install what is missing, and test on Open MPI and MPICH
  test-all [FILTER...]      also test on other MPIs, with real programs, and `cargo install`
  lint                      check formatting, clippy, scripts and manual pages
  bench [NAME...]           measure: overhead, instructions, start, programs, table, why, stack, scale, top, cluster, daemon
  fuzz [SECONDS [NAME...]]  fuzz each of: region, wire, saved, selectors
  dist [ARCH...]            build and test the packages in dist/: x86_64, aarch64
  man                       write the manual pages again
  screenshot                take the README's picture again";

fn main() -> ExitCode {
    dispatch().inspect_err(|error| eprintln!("xtask: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn dispatch() -> Result<()> {
    let words: Vec<String> = env::args().skip(1).collect();
    env::set_current_dir(root())?;
    match words.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("demo", [])) => demo(),
        Some(("test", filters)) => test::usual(filters),
        Some(("test-all", filters)) => test::all(filters),
        Some(("lint", [])) => lint(),
        Some(("bench", names)) => bench::run(names),
        Some(("dist", architectures)) => dist::make(architectures),
        Some(("fuzz", words)) => fuzz::each(words),
        Some(("man", [])) => run(cargo().args(["test", "--test=jobs", "manual"]).env("MPITASK_WRITE_MANUAL", "1")),
        Some(("screenshot", [])) => test::screenshot(),
        _ => bail!(USAGE),
    }
}

fn demo() -> Result<()> {
    let mut demo = Command::new(release_binary()?);
    let is_installed = |suffix| ["mpicc", "mpiexec"].iter().all(|tool| which::which(format!("{tool}{suffix}")).is_ok());
    if !["", ".openmpi", ".mpich"].iter().any(is_installed) {
        let others = env::var_os("PATH").unwrap_or_default();
        demo.env(
            "PATH",
            env::join_paths([Mpi::get("mpich5")?.directory].into_iter().chain(env::split_paths(&others)))?,
        );
    }
    run(demo.arg("demo"))
}

fn lint() -> Result<()> {
    install::require_packages(&["shellcheck", "mandoc"])?;
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"]))?;
    run(Command::new("shellcheck").args([".ci/run", "tests/cluster/testbed"]))?;
    let ruff = install::wheels("ruff", &["ruff==0.17.8"])?.join("ruff");
    run(Command::new(&ruff).args(["check", "--quiet", "--no-cache", "tests"]))?;
    run(Command::new(&ruff).args(["format", "--check", "--quiet", "--no-cache", "tests"]))?;
    let pages = std::fs::read_dir("man")?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    run(Command::new("mandoc").args(["-T", "lint", "-W", "error"]).args(pages))
}
