//! `cargo xtask`: everything that needs more than cargo, with its own set-up.
#![forbid(unsafe_code)]

mod bench;
mod install;
mod mpi;
mod shell;

use std::env;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use crate::mpi::Mpi;
use crate::shell::{cargo, release_binary, root, run};

const USAGE: &str = "\
usage: cargo xtask COMMAND
  demo              build mpitask and show a real hang
  test [FILTER...]  install what is missing, and run the tests
  lint              check formatting, clippy, scripts and manual pages
  bench [NAME...]   measure: overhead, table
  man               write the manual pages again";

fn main() -> ExitCode {
    dispatch().inspect_err(|error| eprintln!("xtask: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn dispatch() -> Result<()> {
    let words: Vec<String> = env::args().skip(1).collect();
    env::set_current_dir(root())?;
    match words.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("demo", [])) => demo(),
        Some(("test", filters)) => test(filters),
        Some(("lint", [])) => lint(),
        Some(("bench", names)) => bench::run(names),
        Some(("man", [])) => run(cargo().args(["test", "--test=jobs", "manual"]).env("MPITASK_WRITE_MANUAL", "1")),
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

fn test(filters: &[String]) -> Result<()> {
    let mpis = Mpi::usual()?;
    eprintln!("xtask: testing on {}", mpis.iter().map(|mpi| mpi.name).collect::<Vec<_>>().join(", "));
    let mut test = cargo();
    test.args(["test", "--locked", "--workspace", "--"]).args(filters).env("MPITASK_TEST_MPIS", Mpi::list(&mpis));
    if install::is_root() {
        test.arg("--include-ignored");
    } else {
        eprintln!("xtask: without root, the tests marked `ignored` cannot run");
    }
    run(&mut test)
}

fn lint() -> Result<()> {
    install::require_packages(&["shellcheck", "mandoc"])?;
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"]))?;
    run(Command::new("shellcheck").arg(".ci/run"))?;
    let pages = std::fs::read_dir("man")?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    run(Command::new("mandoc").args(["-T", "lint", "-W", "error"]).args(pages))
}
