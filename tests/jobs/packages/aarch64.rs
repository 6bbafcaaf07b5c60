//! The packages for aarch64, under qemu-user, with a real MPICH.
//!
//! qemu can neither start the daemon as the shim does nor trace a process. So this machine's mpitask starts a daemon of
//! its own, which reads the regions that the emulated shim writes.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{TRIVIAL, assert_shows_the_hang, output, package, unpack};
use crate::support::{Job, MPITASK, Mpi, Site, eventually, installed, line_of, repository};

const QEMU: [&str; 3] = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"];

fn start(site: &Site, mpitask: &Path, ranks: usize, source: &str, arguments: &[&str]) -> Job {
    let (mpich, source) = (installed("mpich-aarch64"), repository("tests").join(source));
    let program = site.scratch.path().join(source.file_stem().unwrap());
    let compiler = if source.extension().unwrap() == "cpp" { "aarch64-linux-gnu-g++" } else { "aarch64-linux-gnu-gcc" };
    let mut compile = site.command(compiler);
    compile.args(["-g", "-O1", "-o"]).args([&program, &source]).arg("-I").arg(mpich.join("include"));
    output(compile.arg(mpich.join("lib/libmpi.so.12")).arg(format!("-Wl,-rpath,{}/lib", mpich.display())));

    // `run` writes out its shim, and then becomes a command of this machine, which must not load it.
    output(site.command(QEMU[0]).args(&QEMU[1..]).arg(mpitask).args(["run", "true"]));
    let shim: PathBuf = fs::read_dir(site.state.join("lib")).unwrap().next().unwrap().unwrap().path();
    let mut launch = site.mpiexec(&Mpi::wheel("mpich5"), ranks);
    launch.args(QEMU).args(["-E", &format!("LD_PRELOAD={}", shim.display())]).arg(program).args(arguments);
    Job::start(launch.envs([("MPITASK_AGENT", MPITASK), ("MPIR_CVAR_CH4_CMA_ENABLE", "0")]))
}

#[test]
#[ignore = "needs the packages"]
fn the_wheel_installs_and_shows_a_hang() {
    let site = Site::new();
    let mut install = site.command("python3");
    install.args([
        "-m",
        "pip",
        "install",
        "--no-index",
        "--only-binary=:all:",
        "--platform=manylinux2014_aarch64",
        "--target=env",
    ]);
    output(install.arg(package("manylinux_2_17_aarch64.whl")));
    let mpitask = site.scratch.path().join("env/bin/mpitask");
    let _job = start(&site, &mpitask, 2, TRIVIAL, &[]);
    site.await_rows(&["0/0 trivial Ssend 1/1 123 WORLD 64 INT", "1/1 trivial Recv 0/0 456 WORLD 64 INT"]);
    assert_shows_the_hang(&site, &[QEMU[0].as_ref(), QEMU[1].as_ref(), QEMU[2].as_ref(), mpitask.as_ref()]);
}

#[test]
#[ignore = "needs the packages"]
fn the_tarballs_thunks_pass_on_arguments_sites_and_exceptions() {
    let site = Site::new();
    let mpitask = unpack(&site, "aarch64").join("bin/mpitask");
    let job = start(&site, &mpitask, 2, "programs/flows.c", &[]);
    job.await_output("ready");
    let totals = || site.json("traffic")["jobs"][0].clone();
    eventually(totals, |job| (&job["messages"], &job["bytes"]) == (&json!(7605), &json!(10024)));
    drop(job);

    // A Sendrecv has more arguments than there are registers for.
    let source = "hangs/shift_receives_from_the_right.c";
    let job = start(&site, &mpitask, 3, source, &[]);
    // No deadlock is certain, since qemu handles SIGALRM.
    let answer = eventually(|| site.why(""), |answer| answer["verdict"] == "deadlock");
    assert_eq!(answer["findings"][0]["sites"][0]["line"], line_of(source, "<- site"));
    drop(job);

    let mut job = start(&site, &mpitask, 1, "programs/handlers.cpp", &["throw"]);
    assert_eq!(job.await_line("escapes "), "5");
    job.go();
    site.await_rows(&["0/0 handlers Recv 0/0 9 WORLD 3 INT"]);
}
