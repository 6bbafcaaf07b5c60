//! Sets up and runs the tests.

use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Result, anyhow, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::install::{self, MPI4PY};
use crate::mpi::{DEBIAN, Mpi};
use crate::workspace::{cargo, cargo_home, host_triple, root, target, without_xtask_variables};

/// What the tests marked `ignore` need, beside Debian's MPIs.
const FOR_IGNORED: [&str; 11] = [
    "libc6-i386",
    "g++",
    "gfortran",
    "python3-mpi4py",
    "python3-h5py-mpi",
    "libopenblas0-pthread",
    "libpetsc-real-dev",
    "pkg-config",
    "strace",
    "lam-runtime",
    "lam4-dev",
];
const FOR_TESTBED: [&str; 7] =
    ["iproute2", "openssh-server", "openssh-client", "slurm-wlm", "munge", "nftables", "procps"];
const REAL_PROGRAMS: [&str; 8] = [
    "clang",
    "libomp-dev",
    "default-jdk-headless",
    "golang-go",
    "hpcc",
    "lammps",
    "lammps-examples",
    "libhdf5-openmpi-dev",
];
const PYTHONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];
/// The oldest that `.config/nextest.toml` takes.
const NEXTEST: &str = "0.9.143";
/// A job test mostly waits, for a stall time or a launcher, and its ranks nap meanwhile.
const TESTS_PER_CPU: usize = 4;

/// What CI runs.
pub fn usual(sh: &Shell, filters: &[String]) -> Result<()> {
    // Installing is mostly waiting, so the tests are built meanwhile.
    let tests = thread::scope(|scope| {
        let builds = [build_shim, build_tests].map(|build| scope.spawn(move || build(&Shell::new()?)));
        let tests = usual_tests(sh, filters);
        builds.into_iter().try_for_each(|build| build.join().map_err(|_| anyhow!("a build has panicked"))?)?;
        tests
    })?;
    Ok(tests.arg(format!("--test-threads={}", TESTS_PER_CPU * thread::available_parallelism()?.get())).run()?)
}

/// Does ahead what `mpitask/build.rs` does. Cargo comes to that last, and the shim then keeps one core busy for minutes.
fn build_shim(sh: &Shell) -> Result<()> {
    let build = cargo(sh, "build --quiet --locked --package=mpitask-shim --profile=shim");
    Ok(build.args(["--target", &host_triple(sh)?, "--target-dir"]).arg(target().join("preload")).quiet().run()?)
}

fn build_tests(sh: &Shell) -> Result<()> {
    Ok(cargo(sh, "test --locked --workspace --no-run").quiet().run()?)
}

fn usual_tests<'a>(sh: &'a Shell, filters: &[String]) -> Result<Cmd<'a>> {
    if install::is_root() && install::packages(sh, &[&DEBIAN[..], &FOR_IGNORED].concat())? && install_testbed(sh)? {
        let tests = nextest(sh, &["openmpi", "mpich", "openmpi5", "mpich5"], filters)?;
        return Ok(
            tests.args(["--run-ignored=all", "--filterset=not test(/^(real_programs::|packages::|profile::accuracy|unprepared::(accuracy|torch)|python::on_every|signals::other_run|cluster::keeping::other_run)/)"])
        );
    }
    eprintln!("xtask: the tests marked `ignore` need root and Debian's packages, and are left out");
    nextest(sh, &["openmpi5", "mpich5"], filters)
}

pub fn all(sh: &Shell, filters: &[String]) -> Result<()> {
    ensure!(install::is_root(), "test-all needs root; `cargo xtask test` does not");
    install::require_packages(sh, &[&DEBIAN[..], &FOR_IGNORED, &REAL_PROGRAMS].concat())?;
    install_testbed(sh)?;
    install::python_source(sh, "mpi4py-source", MPI4PY)?;
    install::conda(sh, "pytorch", "python=3.12 pytorch-cpu")?;
    for release in PYTHONS {
        install::conda(sh, &format!("python-{release}"), &format!("python={release}"))?;
        install::python_modules(sh, &format!("mpi4py-{release}"), &["--python-version", release, MPI4PY])?;
    }
    let names = ["openmpi", "mpich", "openmpi5", "mpich5", "abi", "mvapich", "intel"];
    if filters.is_empty() || filters.iter().any(|filter| "cargo_install".contains(filter)) {
        cargo_install(sh)?;
    }
    // The ranks of a thorough run spin, so its tests take turns.
    let options = ["--run-ignored=all", "--filterset=not test(/^packages::/)", "--test-threads=1", "--no-tests=warn"];
    Ok(nextest(sh, &names, filters)?.args(options).env("MPITASK_TEST_THOROUGH", "1").run()?)
}

/// Tests what is in `dist/`.
pub fn packages(sh: &Shell, filters: &[String]) -> Result<()> {
    if filters.iter().any(|filter| filter.contains("aarch64")) {
        install::require_packages(sh, &["qemu-user", "g++-aarch64-linux-gnu"])?;
        install::wheel_for_aarch64(sh, "mpich-aarch64", "mpich==5.0.2")?;
    }
    if filters.iter().any(|filter| filter.contains("x86_64")) {
        install::require_packages(sh, &["environment-modules", "man-db", "g++"])?;
        install::conda(sh, "glibc-2.17", "sysroot_linux-64=2.17 mpich=4.0 patchelf")?;
    }
    Ok(nextest(sh, &["openmpi5", "mpich5"], filters)?.args(["--run-ignored=all", "--test-threads=1"]).run()?)
}

pub fn install_testbed(sh: &Shell) -> Result<bool> {
    install::packages_without_servers(sh, &FOR_TESTBED, &["ssh", "munge", "slurmd", "slurmctld"])
}

pub fn screenshot(sh: &Shell) -> Result<()> {
    let test = nextest(sh, &["openmpi5", "mpich5"], &["screenshot::".to_owned()])?;
    Ok(test.env("MPITASK_WRITE_SCREENSHOT", "1").run()?)
}

/// The machine's own cargo-nextest if that is new enough, and otherwise one under `target/`.
fn nextest_program(sh: &Shell) -> Result<PathBuf> {
    let suits = |program: &PathBuf| install::succeeds(cmd!(sh, "{program} nextest show-config version"));
    match which::which("cargo-nextest").ok().filter(suits) {
        Some(program) => Ok(program),
        None => Ok(install::cargo_tool(sh, "cargo-nextest", NEXTEST)?.join("cargo-nextest")),
    }
}

/// `mpis` must start with an Open MPI and an MPICH, which are all that some tests run on.
fn nextest<'a>(sh: &'a Shell, mpis: &[&'static str], filters: &[String]) -> Result<Cmd<'a>> {
    let installed = mpis.iter().map(|name| Mpi::get(sh, name)).collect::<Result<Vec<_>>>()?;
    install::python_modules(sh, "mpi4py", &[MPI4PY])?;
    let program = nextest_program(sh)?;
    eprintln!("xtask: testing on {}", mpis.join(", "));
    let tests = without_xtask_variables(cmd!(sh, "{program} nextest run --locked --workspace {filters...}"));
    Ok(tests.envs(Mpi::test_variables(&installed)))
}

/// The installed binary must need nothing of the sources that it was built from.
fn cargo_install(sh: &Shell) -> Result<()> {
    eprintln!("xtask: installing the last commit with `cargo install --git`");
    let (scratch, root) = (sh.create_temp_dir()?, root());
    let [clone, home, prefix] = ["clone", "home", "prefix"].map(|name| scratch.path().join(name));
    cmd!(sh, "git clone --quiet {root} {clone}").run()?;

    // A cargo home of its own holds the checkout, and borrows the user's registry and its settings.
    fs::create_dir(&home)?;
    for shared in ["config.toml", "config", "registry"] {
        if let Some(original) = cargo_home().map(|users| users.join(shared)).filter(|path| path.exists()) {
            std::os::unix::fs::symlink(original, home.join(shared))?;
        }
    }
    let _in_scratch = sh.push_dir(scratch.path());
    let install = cargo(sh, "install --quiet --locked mpitask --git").arg(format!("file://{}", clone.display()));
    install.arg("--root").arg(&prefix).env("CARGO_HOME", &home).env_remove("CARGO_TARGET_DIR").run()?;
    fs::remove_dir_all(&clone)?;
    fs::remove_dir_all(&home)?;

    let shown = cmd!(sh, "{prefix}/bin/mpitask demo").read()?;
    ensure!(shown.contains(" Ssend ") && shown.contains("ring.c:"), "the installed demo printed:\n{shown}");
    Ok(())
}
