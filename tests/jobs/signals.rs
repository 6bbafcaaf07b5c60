//! A rank that dies of a signal is shown at its line, and the shim's handler changes nothing else.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Job, MPITASK, Mpi, Reply, Site, installed, line_of, repository, test_each_family};

const SOURCE: &str = "programs/dies.c";

/// The lines of the kept crash that are no MPI calls. Rank 1 must be its culprit.
#[track_caller]
fn fault_lines(site: &Site) -> Vec<Value> {
    let answer = site.why("--last");
    let finding = &answer["findings"][0];
    assert_eq!(json!([finding["kind"], finding["ranks"]]), json!(["rank-exited", [1]]), "{answer:#}");
    let sites = finding["sites"].as_array().unwrap().iter();
    sites.skip_while(|site| site["remark"] != "got the signal at").map(|site| site["line"].clone()).collect()
}

test_each_family!(a_fault_is_shown_at_its_line_with_its_callers, Mpi::all());
fn a_fault_is_shown_at_its_line_with_its_callers(mpi: Mpi) {
    for (how, markers) in [("segfault", &["the segfault", "the caller"][..]), ("assert", &["the assert"])] {
        let site = Site::new();
        site.start(&mpi, 2, SOURCE, &[how]).finish();
        assert_eq!(fault_lines(&site), markers.iter().map(|marker| line_of(SOURCE, marker)).collect::<Vec<_>>());
        assert!(site.view("stack --last").contains(&format!("dies.c:{}", line_of(SOURCE, markers[0]))));
    }
}

#[test]
fn a_call_through_a_null_pointer_is_shown_at_the_call() {
    let site = Site::new();
    site.start(&Mpi::any(), 2, SOURCE, &["jump"]).finish();
    assert_eq!(fault_lines(&site), [line_of(SOURCE, "the jump")]);
}

#[test]
#[ignore = "needs Debian's packages"]
fn in_fortran_after_its_own_backtrace() {
    for mpi in ["openmpi", "mpich"].map(Mpi::named) {
        let site = Site::new();
        let reply = site.start(&mpi, 2, "programs/dies.f90", &[]).finish();
        assert!(reply.stderr.contains("Backtrace for this error"), "{reply:#?}");
        assert_eq!(fault_lines(&site), [line_of("programs/dies.f90", "the segfault")]);
    }
}

#[test]
fn in_python_after_its_own_traceback() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let mut command = site.monitored(&mpi, 2, "python3".as_ref());
    command.arg(repository("tests/programs/dies.py")).env("PYTHONPATH", installed("mpi4py"));
    let reply = Job::start(command.env("MPI4PY_LIBMPI", mpi.library())).finish();
    assert!(reply.stderr.contains("Fatal Python error: Segmentation fault"), "{reply:#?}");
    assert_eq!(fault_lines(&site)[0], line_of("programs/dies.py", "the segfault"));
}

/// The signal, its code and the address, as a core file's `NT_SIGINFO` note has them.
fn cause_in(core: &[u8]) -> Vec<u8> {
    let note = core.windows(12).position(|bytes| bytes == b"IGISCORE\0\0\0\0").unwrap() + 12;
    let (signal, code, address) = (&core[note..note + 4], &core[note + 8..note + 12], &core[note + 16..note + 24]);
    // A signal that was raised has a negative code, and a pid in the place of the address.
    [signal, code, if code[3] == 0 { address } else { &[] }].concat()
}

test_each_family!(the_status_the_core_file_and_the_backtrace_stay, Mpi::newest());
fn the_status_the_core_file_and_the_backtrace_stay(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile(SOURCE));
    let [bare, monitored] = [&[][..], &[MPITASK, "run"]].map(|before| {
        // Without private memory, the core file is small.
        let script = r#"echo 0 > /proc/self/coredump_filter; ulimit -c "$(ulimit -Hc)"; exec "$@""#;
        let mut command = site.command("sh");
        let output = command.args(["-c", script, "sh"]).args(before).arg(&program).arg("segfault").output().unwrap();
        let files = fs::read_dir(site.scratch.path()).unwrap().map(|entry| entry.unwrap().path());
        let cores = files.filter(|path| path.file_name().unwrap().as_encoded_bytes().starts_with(b"core"));
        let causes: Vec<_> =
            cores.map(|core| (cause_in(&fs::read(&core).unwrap()), fs::remove_file(core).unwrap())).collect();
        let has_backtrace = String::from_utf8_lossy(&output.stderr).contains("dies");
        (output.status.signal(), output.status.core_dumped(), causes, has_backtrace)
    });
    assert_eq!((bare.0, &monitored), (Some(11), &bare));
    assert_eq!(site.why("--last")["crashed"], true);
}

/// Runs one rank with the shim and without, as under a scheduler, and gives what both have printed.
#[track_caller]
fn runs_alike(mpi: &Mpi, program: &Path, arguments: &[&Path]) -> String {
    let site = Site::new();
    let [bare, monitored] = [&[][..], &[MPITASK, "run"]].map(|before| {
        let mut command = site.mpiexec(mpi, 1);
        // UCX would take the signals from the runtime.
        Job::start(command.args(["env", "LSB_JOBID=1", "UCX_ERROR_SIGNALS="]).args(before).arg(program).args(arguments))
            .finish()
    });
    assert_eq!((bare.status, &monitored), (Some(0), &bare));
    let last = site.mpitask("why --last");
    assert!(last.status == Some(1) && last.stderr.contains("nothing is kept of your latest job"), "{last:#?}");
    bare.stdout
}

test_each_family!(a_program_finds_and_keeps_its_own_handlers, Mpi::all());
fn a_program_finds_and_keeps_its_own_handlers(mpi: Mpi) {
    let printed = runs_alike(&mpi, &mpi.compile("programs/own_handlers.c"), &[]);
    assert!(printed.ends_with("default again: 1\nrecovered: 42\nsurvived SIGTERM\nchild: signal 8\n"), "{printed}");
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn other_runtimes_that_use_sigsegv_are_unaffected() {
    let (mpi, built) = (Mpi::named("mpich"), tempfile::tempdir().unwrap());
    let library = mpi.compile_with("programs/runtimes/faults.c", &["-shared", "-fPIC"]);
    let java = repository("tests/programs/runtimes/Faults.java");
    assert_eq!(runs_alike(&mpi, "java".as_ref(), &[&java, &library]), "caught 4\n");

    let program = built.path().join("faults");
    let mut build = Command::new("go");
    build.args(["build", "-o"]).arg(&program).arg(repository("tests/programs/runtimes/faults.go"));
    let reply = Reply::from(build.env("CC", mpi.tool("mpicc")).env("GOCACHE", built.path()).output().unwrap());
    assert_eq!(reply.status, Some(0), "{reply:#?}");
    assert_eq!(runs_alike(&mpi, &program, &[]), "caught 4\n");
}
