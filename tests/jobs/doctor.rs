//! `mpitask doctor` on one host. `cluster/machines.rs` has it across hosts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::{MPITASK, Mpi, Reply, Site, squeezed};

fn doctor(site: &Site, mpi: &str, launcher: &[&str]) -> Reply {
    let path = format!("{}:/usr/bin:/bin", Mpi::wheel(mpi).directory.display());
    site.command(MPITASK).arg("doctor").args(launcher).env("PATH", path).output().unwrap().into()
}

#[track_caller]
fn assert_fails(reply: Reply, check: &str, words: &[&str]) {
    let text = squeezed(&reply.stdout).join(" ");
    assert!(
        reply.status == Some(1) && text.contains(&format!("FAIL {check} ")) && text.contains("Fix: "),
        "{reply:#?}"
    );
    assert!(words.iter().all(|words| text.contains(words)), "{reply:#?}");
}

#[test]
fn a_good_site_passes_and_nothing_is_left() {
    for mpi in ["openmpi5", "mpich5"] {
        let site = Site::new();
        let reply = doctor(&site, mpi, &[]);
        let passed: Vec<&str> =
            reply.stdout.lines().filter_map(|line| line.strip_prefix("ok")?.split_whitespace().next()).collect();
        assert_eq!(passed, ["directory", "compiler", "launcher", "shim", "daemons", "library", "ptrace"], "{reply:#?}");
        assert!(reply.status == Some(0) && reply.stdout.contains("not checked: no rank has run on another host"));
        let is_litter = |name: String| name.starts_with("doctor") || name == "crashes";
        assert!(
            !fs::read_dir(&site.state)
                .unwrap()
                .any(|entry| is_litter(entry.unwrap().file_name().into_string().unwrap()))
        );
    }
}

#[test]
fn each_failure_names_its_fix() {
    let site = Site::new();
    let in_shell = |line: &str| doctor(&site, "mpich5", &["sh", "-c", line, "sh"]);
    assert_fails(doctor(&site, "mpich5", &["no-such-launcher"]), "launcher", &["cannot run no-such-launcher"]);
    assert_fails(
        in_shell("echo no slots; exit 1"),
        "launcher",
        &["| no slots", "Not checked because of that: sharing, shim"],
    );
    assert_fails(in_shell(r#"exec "$@""#), "launcher", &["a world of its own", "--mpi=pmix"]);
    assert_fails(in_shell(r#"ulimit -f 200000; exec mpiexec -n 2 "$@""#), "shim", &["ulimit -f"]);
    assert_fails(in_shell(r#"MPITASK_DIR=/proc/none exec mpiexec -n 2 "$@""#), "shim", &["was not loaded"]);
    assert_fails(
        site.command(MPITASK).arg("doctor").env("PATH", "/none").output().unwrap().into(),
        "compiler",
        &["load an MPI module"],
    );
    fs::set_permissions(&site.state, Permissions::from_mode(0o777)).unwrap();
    assert_fails(doctor(&site, "mpich5", &[]), "directory", &["others can write to", "chmod 700"]);
    let with_space = site.command(MPITASK).arg("doctor").env("MPITASK_DIR", site.scratch.path().join("a b")).output();
    assert_fails(with_space.unwrap().into(), "directory", &["has a space", "set MPITASK_DIR"]);
}

#[test]
fn a_system_that_forbids_patching_is_named() {
    let site = Site::new();
    let with_preload = |flag: &str| {
        let library = Mpi::any().compile_with("programs/refusing.c", &["-shared", "-fPIC", "-Wl,--as-needed", flag]);
        doctor(&site, "mpich5", &["env", &format!("LD_PRELOAD={}", library.display()), "mpiexec", "-n", "2"])
    };
    assert_fails(with_preload("-DNO_MPROTECT"), "shim", &["forbids patching", "mprotect"]);
    let without_forced_writes = with_preload("-g");
    assert_eq!(without_forced_writes.status, Some(0), "{without_forced_writes:#?}");
}
