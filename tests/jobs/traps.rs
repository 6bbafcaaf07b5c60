//! Programs that do what a preloaded library can trip over.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use mpitask_protocol::calls::Function;

use crate::support::{
    Job, MPITASK, Mpi, Reply, Site, TITLE, eventually, line_of, repository, squeezed, test_each_family,
};

const TRAPS: &str = "programs/traps.c";
const CALLBACKS: &str = "programs/callbacks.c";

/// The functions in rank 0's history, without `MPI_`.
fn history(site: &Site) -> Vec<String> {
    let calls = site.tasks("--history r0").remove(0)["history"].as_array().unwrap().clone();
    calls.iter().map(|call| call["function"].as_str().unwrap()[4..].to_owned()).collect()
}

fn an_error_handler_leaves_by(way: &str) {
    let source = "programs/handlers.cpp";
    for (mpi, arguments) in Mpi::newest().flat_map(|mpi| [(mpi.clone(), vec![way]), (mpi, vec![way, "again"])]) {
        let site = Site::new();
        let mut job = site.start(&mpi, 1, source, &arguments);
        assert_eq!(job.await_line("escapes "), "5");
        // A `longjmp` is noticed only at the thread's next call.
        if way == "throw" {
            site.await_rows(&["0 handlers <running>"]);
        }
        job.go();
        site.await_rows(&["0/0 handlers Recv 0/0 9 WORLD 3 INT"]);
        assert_eq!(site.tasks("")[0]["line"], line_of(source, "// hangs"));
        let calls: Vec<_> = history(&site).into_iter().filter(|call| call != "Sendrecv").collect();
        assert_eq!(calls, ["Init", "Send", "Iprobe", "Type_contiguous", "Waitall", "Isend", "Recv", "Recv"]);
        // Whether a receive that never returned took the message is not known.
        assert_eq!(squeezed(&site.view("msg"))[1..], ["0/0 0/0 2 WORLD 1 INT n0,#0?"]);
    }
}

#[test]
fn an_error_handler_throws() {
    an_error_handler_leaves_by("throw");
}

#[test]
fn an_error_handler_calls_longjmp() {
    an_error_handler_leaves_by("longjmp");
}

test_each_family!(the_calls_of_a_callback_are_the_programs, Mpi::newest());
fn the_calls_of_a_callback_are_the_programs(mpi: Mpi) {
    let (receive, barrier) = ("0/0 callbacks Recv 1/1 1 WORLD 1 INT", "0/0 callbacks Barrier WORLD*");
    let program = mpi.compile_with(CALLBACKS, &["-g", "-O2"]);
    for (scene, row, calls) in [
        ("finalize", receive, &["Init", "Finalize", "Recv"][..]),
        ("finalize_tail", barrier, &["Init", "Finalize", "Barrier"]),
        ("delete_tail", barrier, &["Init", "Barrier"]),
        ("returns", "0/0 callbacks Finalize", &["Init", "Finalize", "Send"]),
    ] {
        println!("{scene}");
        let site = Site::new();
        let _job = Job::start(site.monitored(&mpi, 2, &program).arg(scene));
        site.await_rows(&[row, "1 callbacks <running>"]);
        eventually(|| history(&site), |seen| seen == calls);
        site.await_rows(&[row, "1 callbacks <running>"]);
        assert!(row != receive || site.tasks("r0")[0]["line"] == line_of(CALLBACKS, "in a callback"));
        assert!(row != barrier || site.tasks("r0")[0]["line"] == line_of(CALLBACKS, "static int barrier"));
    }
}

test_each_family!(the_calls_that_mpi_io_makes_are_not_the_programs, Mpi::newest());
fn the_calls_that_mpi_io_makes_are_not_the_programs(mpi: Mpi) {
    // Open MPI has an MPI-IO of its own, beside MPICH's.
    for io in if mpi.name == "openmpi" { &["ompio", "romio321"][..] } else { &["^none"] } {
        let (site, program) = (Site::new(), mpi.compile(TRAPS));
        let play = |scene| Job::start(site.monitored(&mpi, 2, &program).arg(scene).env("OMPI_MCA_io", io));
        let job = play("open_file");
        site.await_rows(&["0/0 traps File_open WORLD*", "1 traps <running>"]);
        eventually(|| site.tasks("r0").remove(0), |task| task["seconds"].as_f64() > Some(0.1));
        assert_eq!(history(&site), ["Init", "File_open"]);
        drop(job);

        let _job = play("write_file");
        site.await_all_in(2, "MPI_Recv");
        let write = if mpi.is_open_mpi() { "File_iwrite_at" } else { "File_iwrite_at_all" };
        let calls = ["Init", "File_open", write, "Wait", "File_write_shared", "File_close", "Recv"];
        assert_eq!(history(&site), calls);
        assert_eq!(site.mpitask("-l").stderr, "");
    }
}

test_each_family!(a_plugin_is_loaded_late, Mpi::newest());
fn a_plugin_is_loaded_late(mpi: Mpi) {
    let source = "programs/plugin.c";
    let plugin = mpi.compile_with(source, &["-g", "-shared", "-fPIC"]);
    let (function, marker) = if mpi.is_open_mpi() { ("Recv", "small") } else { ("Recv_c", "/* large") };
    for host in ["-DSTARTS_MPI", "-Wl,--as-needed"] {
        let site = Site::new();
        let host = mpi.compile_with("programs/plugin_host.c", &[host]);
        let _job = Job::start(site.monitored(&mpi, 1, &host).arg(&plugin));
        site.await_rows(&[format!("0/0 plugin_host {function} 0/0 8 SELF 2 INT")]);
        assert_eq!(site.tasks("")[0]["line"], line_of(source, marker));
    }
}

test_each_family!(a_program_that_probes_finds_the_same_functions, Mpi::newest());
fn a_program_that_probes_finds_the_same_functions(mpi: Mpi) {
    let names: Vec<_> =
        Function::all().flat_map(|function| ["", "P"].map(|via| [via, function.name()].concat())).collect();
    let (site, program) = (Site::new(), mpi.compile("programs/probing.c"));
    let bare = Job::start(site.mpiexec(&mpi, 1).arg(&program).args(&names)).finish();
    assert!(bare.status == Some(0) && bare.stdout.matches("same 1").count() == 2, "{bare:#?}");
    let monitored = Job::start(site.monitored(&mpi, 1, &program).args(&names).env("LD_BIND_NOW", "1")).finish();
    assert_eq!(monitored, bare);
}

test_each_family!(a_forked_child_leaves_its_parents_record_alone, Mpi::both());
fn a_forked_child_leaves_its_parents_record_alone(mpi: Mpi) {
    let site = Site::new();
    let job = site.start(&mpi, 1, TRAPS, &["fork"]);
    assert_eq!(job.await_line("child "), "42");
    site.await_rows(&["0 traps <running>"]);
    assert_eq!(history(&site), ["Init"]);
}

test_each_family!(address_sanitizer_runs_and_still_finds_errors, Mpi::both());
fn address_sanitizer_runs_and_still_finds_errors(mpi: Mpi) {
    let site = Site::new();
    let program = mpi.compile_with(TRAPS, &["-g", "-fsanitize=address"]);
    // Hydra sometimes reports another status for a rank that ends without `MPI_Finalize`.
    let mut command = site.mpiexec(&mpi, 1);
    command.args(["sh", "-c", r#""$@"; echo "status $?""#, "sh", MPITASK, "run"]).arg(program).arg("overflow");
    let mut job = Job::start(command.env("ASAN_OPTIONS", "exitcode=33"));
    site.await_rows(&["0 traps <running>"]);
    eventually(|| history(&site), |seen| *seen == ["Init", "Barrier"]);
    job.go();
    let reply = job.finish();
    assert!(reply.stdout.contains("status 33") && reply.stderr.contains("heap-buffer-overflow"), "{reply:#?}");
}

#[test]
fn leak_sanitizer_finds_nothing_of_ours() {
    // Other libraries have leaks of their own.
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let program = mpi.compile_with(TRAPS, &["-g", "-fsanitize=address"]);
    let reply = Job::start(site.monitored(&mpi, 2, &program).arg("wildcards")).finish();
    assert_eq!(reply, Reply { status: Some(0), stdout: String::new(), stderr: String::new() });
}

test_each_family!(invalid_handles_get_the_same_errors_and_spoil_no_count, Mpi::newest());
fn invalid_handles_get_the_same_errors_and_spoil_no_count(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile(TRAPS));
    let outcome = |command: &mut Command, meanwhile: &dyn Fn()| {
        let mut job = Job::start(command.arg("invalid"));
        job.await_line("done");
        meanwhile();
        job.go();
        job.finish()
    };
    let bare = outcome(site.mpiexec(&mpi, 1).arg(&program), &|| ());
    assert!(bare.status == Some(0) && bare.stdout.matches("refused").count() > 30, "{bare:#?}");
    let is_exact = || {
        site.await_rows(&["0 traps <running>"]);
        let reply = site.mpitask("msg");
        assert_eq!(squeezed(&reply.stdout)[1..], ["0/0 0/0 2 WORLD 1 INT n0,#0"]);
        assert!(reply.stderr.lines().count() == 1 && reply.stderr.contains("a collective has failed"), "{reply:#?}");
    };
    assert_eq!(outcome(&mut site.monitored(&mpi, 1, &program), &is_exact), bare);
}

#[test]
#[ignore = "needs Debian's packages"]
fn a_statically_linked_mpi_runs_unmonitored_and_mpitask_says_why() {
    let (site, mpi) = (Site::new(), Mpi::named("mpich"));
    let libraries = ["-l:libmpich.a", "-lucp", "-lucs", "-lhwloc", "-lm", "-Wl,--as-needed"];
    let program = mpi.compile_with("programs/finishes.c", &libraries);
    let mut job = Job::start(site.monitored(&mpi, 2, &program).arg("0").env("LSB_JOBID", "7"));
    job.await_line("started");
    job.await_output("running unmonitored: MPI is linked into");
    let reply = site.mpitask("");
    assert!(
        reply.stdout == TITLE && reply.stderr.contains("finishes runs unmonitored: MPI is linked into it"),
        "{reply:#?}"
    );
    job.go();
    let reply = job.finish();
    assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), "started\nsum 1000, 0 children\n"));
}

/// LAM/MPI, which refuses to run as root. So all of this runs as `nobody`.
struct Lam<'a>(&'a Site);

impl Lam<'_> {
    fn command(&self, program: &str) -> Command {
        let (mut command, folder) = (self.0.command(program), self.0.scratch.path());
        // LAM's `MPI_Init` sends from a pointer that it has not set, and fails on what lazy binding may leave there.
        command.env("LD_BIND_NOW", "1");
        command.env("LAM_MPI_SESSION_PREFIX", folder).env("HOME", folder).uid(65534).gid(65534);
        command
    }

    fn run(&self, script: &str) -> bool {
        self.command("sh").args(["-c", script]).stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap().success()
    }
}

impl Drop for Lam<'_> {
    fn drop(&mut self) {
        self.run("lamhalt");
    }
}

#[test]
#[ignore = "needs root and Debian's packages"]
fn an_unknown_mpi_runs_unmonitored_and_mpitask_says_why() {
    let site = Site::new();
    let folder = site.scratch.path();
    fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
    fs::copy(MPITASK, folder.join("mpitask")).unwrap();
    let mut compile = site.command("mpicc.lam");
    assert!(compile.arg(repository("tests/programs/finishes.c")).args(["-o", "finishes"]).status().unwrap().success());
    let lam = Lam(&site);
    // LAM closes every possible descriptor for each process that it starts.
    assert!(lam.run("echo localhost > hosts && ulimit -Sn 1024 && lamboot hosts"));

    let mut job = Job::start(lam.command("mpirun.lam").args(["-np", "2", "./mpitask", "run", "./finishes", "0"]));
    job.await_line("started");
    let says_why = |reply: &Reply| reply.stderr.contains("is not an MPI that mpitask knows");
    let reply = eventually(|| lam.command("./mpitask").output().unwrap().into(), says_why);
    assert!(reply.stderr.contains("liblam") && reply.stdout.contains("<unmonitored>"), "{reply:#?}");
    job.go();
    let reply = job.finish();
    assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), "started\nsum 1000, 0 children\n"));
}
