//! The linker never complains of the shim in what a job starts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::{MPITASK, Mpi, Reply, Site};

/// How many ways `starts.c` has.
const WAYS: usize = 12;
/// It can be run, and then prints its version.
const PROGRAM_OF_32_BITS: &str = "/usr/lib32/libc.so.6";

fn starter() -> PathBuf {
    Mpi::any().compile_with("programs/starts.c", &["-Wl,--as-needed"])
}

fn script(site: &Site, text: &str) -> PathBuf {
    let path = site.scratch.path().join("script");
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    path
}

/// The output of a command that must succeed in silence.
#[track_caller]
fn run(site: &Site, preload: &str, words: &[&Path]) -> String {
    let reply = Reply::from(site.command(MPITASK).arg("run").args(words).env("LD_PRELOAD", preload).output().unwrap());
    assert_eq!((reply.status, reply.stderr.as_str()), (Some(0), ""), "{reply:#?}");
    reply.stdout
}

#[test]
fn a_child_gets_the_shim_while_that_is_there_and_other_preloads_always() {
    let site = Site::new();
    let child = script(&site, "#!/bin/sh\necho \"$* [$LD_PRELOAD]\"");
    for others in ["", "libm.so.6:libdl.so.2"] {
        let output = run(&site, others, &[&starter(), &child]);
        let shim = fs::read_dir(site.state.join("lib")).unwrap().next().unwrap().unwrap().path();
        let all = format!("{}:{others}", shim.display());
        assert_eq!(output, format!("1 2 3 4 5 6 7 8 [{}]\n", all.trim_end_matches(':')).repeat(WAYS));
        assert_eq!(
            run(&site, others, &[&starter(), &child, &shim]),
            format!("1 2 3 4 5 6 7 8 [{others}]\n").repeat(WAYS)
        );
    }
}

#[test]
fn a_script_goes_on_in_silence_after_it_has_removed_the_state_directory() {
    let site = Site::new();
    for shell in ["sh", "bash"] {
        let script = script(&site, &format!("#!/bin/{shell}\nrm -r \"$MPITASK_DIR\"\nenv echo done"));
        assert_eq!(run(&site, "", &[&script]), "done\n");
    }
}

#[test]
#[ignore = "needs Debian's packages"]
fn a_32_bit_program_does_not_get_the_shim() {
    let site = Site::new();
    let bare = Reply::from(site.command(PROGRAM_OF_32_BITS).output().unwrap()).stdout;
    assert!(bare.starts_with("GNU C Library"), "{bare}");
    for program in [PROGRAM_OF_32_BITS.into(), script(&site, &format!("#! {PROGRAM_OF_32_BITS} -\n"))] {
        assert_eq!(run(&site, "", &[&starter(), &program]), bare.repeat(WAYS));
    }
    let reply = site.mpitask(&format!("run {PROGRAM_OF_32_BITS}"));
    let notice = format!("mpitask: running unmonitored: {PROGRAM_OF_32_BITS} is a 32-bit program\n");
    assert_eq!(reply, Reply { status: Some(0), stdout: bare, stderr: notice });
}
