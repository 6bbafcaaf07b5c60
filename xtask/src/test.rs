//! Sets up and runs the tests.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::install;
use crate::mpi::{DEBIAN, Mpi};
use crate::shell::{cargo, read, root, run};

/// What the tests marked `ignore` need, beside Debian's MPIs.
const FOR_IGNORED: [&str; 8] =
    ["libc6-i386", "g++", "gfortran", "python3-mpi4py", "python3-h5py-mpi", "strace", "lam-runtime", "lam4-dev"];
const FOR_TESTBED: [&str; 7] =
    ["iproute2", "openssh-server", "openssh-client", "slurm-wlm", "munge", "nftables", "procps"];
const REAL_PROGRAMS: [&str; 4] = ["hpcc", "lammps", "lammps-examples", "libhdf5-openmpi-dev"];
const MPI4PY: &str = "mpi4py==4.1.2";

/// What CI runs.
pub fn usual(filters: &[String]) -> Result<()> {
    // Installing is mostly waiting, so the tests are built meanwhile.
    let mut build = cargo().args(["test", "--locked", "--workspace", "--no-run"]).spawn()?;
    let tests = usual_tests(filters);
    ensure!(build.wait()?.success(), "the tests do not build");
    run(&mut tests?)
}

fn usual_tests(filters: &[String]) -> Result<Command> {
    if install::is_root() && install::packages(&[&DEBIAN[..], &FOR_IGNORED].concat())? && testbed()? {
        let mut tests = tests(&["openmpi", "mpich", "openmpi5", "mpich5"], filters)?;
        tests.args(["--include-ignored", "--skip=real_programs::", "--skip=packages::"]);
        return Ok(tests);
    }
    eprintln!("xtask: the tests marked `ignored` need root and Debian's packages");
    tests(&["openmpi5", "mpich5"], filters)
}

pub fn all(filters: &[String]) -> Result<()> {
    ensure!(install::is_root(), "test-all needs root; `cargo xtask test` does not");
    install::require_packages(&[&DEBIAN[..], &FOR_IGNORED, &REAL_PROGRAMS].concat())?;
    testbed()?;
    install::python_source("mpi4py-source", MPI4PY)?;
    let names = ["openmpi", "mpich", "openmpi5", "mpich5", "abi", "mvapich", "intel"];
    if filters.is_empty() || filters.iter().any(|filter| "cargo_install".contains(filter)) {
        cargo_install()?;
    }
    run(tests(&names, filters)?.args(["--include-ignored", "--skip=packages::"]).env("MPITASK_TEST_THOROUGH", "1"))
}

/// Of what is in `dist/`.
pub fn packages(filters: &[String]) -> Result<()> {
    if filters.iter().any(|filter| filter.contains("aarch64")) {
        install::require_packages(&["qemu-user", "g++-aarch64-linux-gnu"])?;
        install::wheel_for_aarch64("mpich-aarch64", "mpich==5.0.2")?;
    }
    if filters.iter().any(|filter| filter.contains("x86_64")) {
        install::require_packages(&["environment-modules", "man-db", "g++"])?;
        install::conda("glibc-2.17", "sysroot_linux-64=2.17 mpich=4.0 patchelf")?;
    }
    run(tests(&["openmpi5", "mpich5"], filters)?.arg("--include-ignored"))
}

fn testbed() -> Result<bool> {
    install::packages_without_servers(&FOR_TESTBED, &["ssh", "munge", "slurmd", "slurmctld"])
}

pub fn screenshot() -> Result<()> {
    run(tests(&["openmpi5", "mpich5"], &["screenshot::".to_owned()])?.env("MPITASK_WRITE_SCREENSHOT", "1"))
}

/// `names` must start with an Open MPI and an MPICH, which are all that some tests run on.
fn tests(names: &[&'static str], filters: &[String]) -> Result<Command> {
    let mpis = names.iter().copied().map(Mpi::get).collect::<Result<Vec<_>>>()?;
    install::python_modules("mpi4py", &[MPI4PY])?;
    eprintln!("xtask: testing on {}", names.join(", "));
    let mut tests = cargo();
    tests.args(["test", "--locked", "--workspace", "--"]).args(filters);
    Mpi::offer(&mpis, &mut tests);
    Ok(tests)
}

/// The installed binary must need nothing of the sources that it was built from.
fn cargo_install() -> Result<()> {
    eprintln!("xtask: installing the last commit with `cargo install --git`");
    let scratch = tempfile::tempdir()?;
    let [clone, home, prefix] = ["clone", "home", "prefix"].map(|name| scratch.path().join(name));
    read(Command::new("git").args(["clone", "--quiet"]).arg(root()).arg(&clone))?;

    // A cargo home of its own holds the checkout, and borrows the user's registry and its settings.
    fs::create_dir(&home)?;
    let users = crate::shell::cargo_home();
    for shared in ["config.toml", "config", "registry"] {
        if let Some(original) = users.as_ref().map(|users| users.join(shared)).filter(|path| path.exists()) {
            std::os::unix::fs::symlink(original, home.join(shared))?;
        }
    }
    let mut install = cargo();
    install.args(["install", "--locked", "--git", &format!("file://{}", clone.display()), "mpitask", "--root"]);
    read(install.arg(&prefix).current_dir(scratch.path()).env("CARGO_HOME", &home).env_remove("CARGO_TARGET_DIR"))?;
    fs::remove_dir_all(&clone)?;
    fs::remove_dir_all(&home)?;

    let shown = read(Command::new(prefix.join("bin/mpitask")).arg("demo").current_dir(scratch.path()))?;
    ensure!(shown.contains(" Ssend ") && shown.contains("ring.c:"), "the installed demo printed:\n{shown}");
    Ok(())
}
