//! The packages for this machine.

use std::fs;
use std::path::Path;

use super::{TRIVIAL, assert_shows_the_hang, output, package, unpack};
use crate::support::{Job, Mpi, Site, installed, repository};

fn start(site: &Site, mpi: &Mpi, mpitask: &Path, ranks: usize, source: &str, arguments: &[&str]) -> Job {
    Job::start(site.mpiexec(mpi, ranks).arg(mpitask).arg("run").arg(mpi.compile(source)).args(arguments))
}

#[test]
#[ignore = "needs the packages"]
fn the_wheel_installs_and_shows_a_hang() {
    let site = Site::new();
    output(site.command("python3").args(["-m", "venv", "venv"]));
    let [pip, mpitask] = ["pip", "mpitask"].map(|name| site.scratch.path().join("venv/bin").join(name));
    output(site.command(pip).args(["install", "--no-index"]).arg(package("manylinux_2_17_x86_64.whl")));
    for mpi in Mpi::both() {
        let _job = start(&site, &mpi, &mpitask, 2, TRIVIAL, &[]);
        assert_shows_the_hang(&site, &[mpitask.as_ref()]);
        assert!(output(site.command(&mpitask).arg("stack")).contains("MPI_Ssend"));
    }
}

#[test]
#[ignore = "needs the packages"]
fn the_tarballs_module_gives_the_command_and_its_manual() {
    let site = Site::new();
    let prefix = unpack(&site, "x86_64");
    fs::create_dir_all(site.scratch.path().join("modules")).unwrap();
    std::os::unix::fs::symlink(prefix.join("share/modulefiles/mpitask"), site.scratch.path().join("modules/mpitask"))
        .unwrap();
    let in_shell = |line: &str| {
        let script = format!(". /usr/share/modules/init/bash; module use $PWD/modules; module load mpitask; {line}");
        output(site.command("bash").args(["-ec", &script]).env_remove("MANPATH"))
    };
    let mpitask = prefix.join("bin/mpitask");
    assert_eq!(in_shell("command -v mpitask").trim(), mpitask.to_str().unwrap());
    assert!(
        in_shell("man -w mpitask-why").starts_with(prefix.to_str().unwrap())
            && in_shell("manpath -q").contains("/usr/share/man")
    );
    let completion = prefix.join("share/bash-completion/completions/mpitask");
    assert!(in_shell(&format!(". {}; complete -p mpitask", completion.display())).contains("_mpitask"));
    let _job = start(&site, &Mpi::any(), &mpitask, 2, TRIVIAL, &[]);
    assert_shows_the_hang(&site, &[mpitask.as_ref()]);
}

#[test]
#[ignore = "needs the packages"]
fn the_tarballs_other_module_monitors_every_job_with_its_own_library() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let prefix = unpack(&site, "x86_64");
    let script = r#". /usr/share/modules/init/bash; module use "$0"; module load mpitask-always; exec "$@""#;
    let mut command = site.command("bash");
    command.args(["-ec", script]).arg(prefix.join("share/modulefiles")).arg(mpi.tool("mpiexec")).args(["-n", "2"]);
    let _job = crate::support::Job::start(command.arg(mpi.compile(TRIVIAL)));
    let mpitask = prefix.join("bin/mpitask");
    assert_shows_the_hang(&site, &[mpitask.as_ref()]);
    assert!(output(site.command(&mpitask).arg("env")).contains(&format!("{}/lib/libmpitask-", prefix.display())));
    assert!(!site.state.join("lib").exists());
}

/// It would not if the shim had been linked with another unwinder than the program's.
#[test]
#[ignore = "needs the packages"]
fn an_exception_passes_through_the_shim() {
    let site = Site::new();
    let mpitask = unpack(&site, "x86_64").join("bin/mpitask");
    let job = start(&site, &Mpi::any(), &mpitask, 1, "programs/handlers.cpp", &["throw"]);
    assert_eq!(job.await_line("escapes "), "5");
}

/// The ranks, the daemon and the client all run on that glibc's own loader and libraries.
#[test]
#[ignore = "needs the packages"]
fn a_hang_is_shown_on_glibc_2_17() {
    let (site, old) = (Site::new(), installed("glibc-2.17"));
    let system = old.join("x86_64-conda-linux-gnu/sysroot");
    let (loader, libraries) = (
        system.join("lib64/ld-linux-x86-64.so.2"),
        format!("{0}/lib64:{0}/usr/lib64:{1}/lib", system.display(), old.display()),
    );
    let mpitask = unpack(&site, "x86_64").join("bin/mpitask");
    let mut compile = site.command("cc");
    compile.arg(format!("--sysroot={}", system.display())).arg(format!("-B{}/usr/lib64", system.display()));
    compile.args(["-g", "-o", "trivial"]).arg(repository("tests").join(TRIVIAL)).arg("-I").arg(old.join("include"));
    output(compile.arg(old.join("lib/libmpi.so")).arg(format!("-Wl,-rpath-link={libraries}")));
    for program in [&mpitask, &site.scratch.path().join("trivial")] {
        let mut patch = site.command(old.join("bin/patchelf"));
        output(
            patch.arg("--set-interpreter").arg(&loader).args(["--force-rpath", "--set-rpath", &libraries]).arg(program),
        );
    }
    let mut launch = site.command(old.join("bin/mpiexec"));
    let _job = Job::start(launch.args(["-n", "2"]).arg(&mpitask).args(["run", "./trivial"]));
    assert_shows_the_hang(&site, &[mpitask.as_ref()]);
    assert!(output(site.command(&mpitask).arg("stack")).contains("MPI_Recv"));
    let is_ours = |(_, command): &(i32, String)| command.contains(" agentd ") || command.starts_with("./trivial");
    let ours: Vec<_> = site.processes().into_iter().filter(is_ours).collect();
    assert_eq!(ours.len(), 3);
    for (pid, command) in ours {
        assert!(fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("libc-2.17.so"), "{command}");
    }
}
