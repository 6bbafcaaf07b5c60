//! Whatever goes wrong on our side, a job prints and returns what it does without us.

use std::process::Command;

use nix::sys::signal::{Signal, kill};

use crate::support::{Job, MPITASK, Mpi, Reply, Site, TITLE, eventually, test_each_family};

const PROGRAM: &str = "programs/finishes.c";

/// Runs the job, calling `meanwhile` when it has started MPI. Launchers word a failure differently each
/// time, with pids, so stderr counts only after a success.
fn outcome(command: &mut Command, meanwhile: impl FnOnce()) -> Reply {
    let mut job = Job::start(command);
    job.await_line("started");
    meanwhile();
    job.go();
    let mut reply = job.finish();
    if reply.status != Some(0) {
        reply.stderr.clear();
        reply.stdout = reply.stdout.lines().filter(|line| line.starts_with("sum")).collect();
    }
    reply
}

fn unmonitored(site: &Site, mpi: &Mpi, status: &str) -> Reply {
    let reply = outcome(site.mpiexec(mpi, 3).arg(mpi.compile(PROGRAM)).arg(status), || ());
    assert!(reply.status == status.parse().ok() && reply.stdout.contains("sum 3000, 0 children"), "{reply:#?}");
    reply
}

#[track_caller]
fn assert_says_once(stderr: &str, reason: &str) {
    let is_notice = stderr.starts_with("mpitask: running unmonitored: ") && stderr.contains(reason);
    assert!(is_notice && stderr.lines().count() == 1, "{stderr}");
}

test_each_family!(when_the_daemon_is_killed, Mpi::newest());
fn when_the_daemon_is_killed(mpi: Mpi) {
    let site = Site::new();
    for status in ["0", "5"] {
        let kill_daemon = || kill(eventually(|| site.daemons(), |all| all.len() == 1)[0], Signal::SIGKILL).unwrap();
        let monitored = outcome(site.monitored(&mpi, 3, &mpi.compile(PROGRAM)).arg(status), kill_daemon);
        assert_eq!(monitored, unmonitored(&site, &mpi, status));
    }
    assert_eq!(site.view(""), TITLE);
    assert_eq!(std::fs::read_dir(site.state.join("jobs")).unwrap().count(), 0);
}

test_each_family!(when_the_state_directory_cannot_be_used, Mpi::both());
fn when_the_state_directory_cannot_be_used(mpi: Mpi) {
    let mut site = Site::new();
    let expected = unmonitored(&site, &mpi, "0");
    std::fs::write(site.scratch.path().join("file"), "").unwrap();
    for (directory, says) in
        [("file/state", "cannot be written"), ("/proc/state", "cannot be written"), ("a b", "has a space")]
    {
        site.state = site.scratch.path().join(directory);
        let is_explained = || assert!(site.mpitask("").stderr.contains(says), "{directory}");
        let mut reply = outcome(site.monitored(&mpi, 3, &mpi.compile(PROGRAM)).arg("0"), is_explained);
        assert_says_once(&std::mem::take(&mut reply.stderr), says);
        assert_eq!(reply, expected);
    }
}

#[test]
fn when_the_daemon_cannot_write_or_cannot_start() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let (program, expected) = (mpi.compile(PROGRAM), unmonitored(&site, &mpi, "0"));
    let mut without_daemon = site.monitored(&mpi, 3, "env".as_ref());
    assert_eq!(outcome(without_daemon.arg("MPITASK_AGENT=/nowhere").arg(&program).arg("0"), || ()), expected);
    std::fs::write(site.state.join("jobs"), "").unwrap();
    assert_eq!(outcome(site.monitored(&mpi, 3, &program).arg("0"), || ()), expected);
}

#[test]
fn when_the_file_size_limit_is_below_the_regions_size() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let mut limited = site.mpiexec(&mpi, 3);
    limited
        .args(["sh", "-c", r#"ulimit -f 100000; exec "$@""#, "sh", MPITASK, "run"])
        .arg(mpi.compile(PROGRAM))
        .arg("0");
    let explanation = || _ = eventually(|| site.mpitask("").stderr, |notes| notes.contains("raise `ulimit -f`"));
    assert_eq!(outcome(&mut limited, explanation), unmonitored(&site, &mpi, "0"));
}

test_each_family!(when_only_one_rank_has_the_shim, Mpi::both());
fn when_only_one_rank_has_the_shim(mpi: Mpi) {
    let site = Site::new();
    let program = mpi.compile(PROGRAM);
    let mut mixed = site.mpiexec(&mpi, 2);
    mixed.arg(&program).args(["0", ":", "-n", "1", MPITASK, "run"]).arg(&program).arg("0");
    let is_listed_alone = || {
        site.await_rows(&["2/0 finishes Barrier <n>*"]);
        assert!(site.mpitask("").stderr.contains("nothing is known of ranks 0-1"));
        assert!(site.view("-c -gps").contains("GROUP:\t\tn0,i2 r1 r0\n"));
    };
    assert_eq!(outcome(&mut mixed, is_listed_alone), unmonitored(&site, &mpi, "0"));
}

#[test]
fn when_a_rank_scribbles_on_its_region_only_its_own_row_is_spoilt() {
    for rarity in ["1", "3", "20", "100", "500"] {
        let site = Site::new();
        let mut job = site.start(&Mpi::any(), 2, "programs/scribbles.c", &[rarity]);
        assert_eq!(job.await_line("sum "), "359400");
        let rows = || crate::support::squeezed(&site.view(""));
        eventually(rows, |rows| {
            rows[1].starts_with('0') && rows.last().unwrap() == "1/1 scribbles Recv 0/0 7 WORLD 1 INT"
        });
        for view in ["-l", "-c", "--history", "msg", "traffic", "profile", "stack"] {
            site.view(view);
        }
        assert_eq!(site.why("")["certain"], false);
        job.go();
        assert_eq!(job.finish().status, Some(0));
    }
}

fn success(output: &str) -> Reply {
    Reply { status: Some(0), stdout: format!("started\n{output}\n"), stderr: String::new() }
}

#[track_caller]
fn assert_left_alone(site: &Site, reason: &str) {
    let reply = site.mpitask("");
    assert!(reply.stdout == TITLE && reply.stderr.contains(reason) && site.daemons().is_empty(), "{reply:#?}");
}

test_each_family!(when_a_rank_is_a_subreaper, Mpi::both());
fn when_a_rank_is_a_subreaper(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile("programs/reaper.c"));
    let is_listed = || site.await_rows(&["0 reaper <running>"]);
    assert_eq!(outcome(&mut site.monitored(&mpi, 1, &program), is_listed), success("reaped 2"));
    eventually(|| site.daemons(), Vec::is_empty);
    let is_explained = || assert_left_alone(&site, "a subreaper with children");
    assert_eq!(outcome(site.monitored(&mpi, 1, &program).arg("early"), is_explained), success("reaped 4"));
}

#[test]
#[ignore = "needs root"]
fn when_a_rank_is_process_1() {
    let site = Site::new();
    let mut command = site.command("unshare");
    command
        .args(["--pid", "--fork", "--mount-proc", MPITASK, "run"])
        .arg(Mpi::wheel("mpich5").compile("programs/reaper.c"));
    assert_eq!(outcome(&mut command, || assert_left_alone(&site, "it is process 1")), success("reaped 2"));
}

#[test]
#[ignore = "needs Debian's packages"]
fn when_a_rank_has_thread_sanitizer() {
    let (site, mpi) = (Site::new(), Mpi::named("openmpi"));
    for linking in ["-g", "-static-libtsan"] {
        let program = mpi.compile_with("programs/locked_sum.c", &["-fsanitize=thread", linking]);
        // Its runtime cannot cope with all of the kernel's random layouts.
        let command = || {
            let mut command = site.monitored(&mpi, 1, "setarch".as_ref());
            command.arg("-R").arg(&program);
            command
        };
        assert_eq!(outcome(&mut command(), || assert_left_alone(&site, "-fsanitize=thread")), success("sum 2"));
        assert_eq!(outcome(command().arg("careless"), || ()).status, Some(66));
    }
}

#[test]
fn a_batch_job_that_runs_unmonitored_says_so_once() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let stderr = |before: &str, subcommand: &str| {
        let mut command = site.command("sh");
        command.args(["-c", &format!(r#"{before} exec "$@""#), "sh", MPITASK, subcommand, "--"]);
        command.arg(mpi.tool("mpiexec")).args(["-n", "3", MPITASK, "run"]).arg(mpi.compile(PROGRAM)).arg("0");
        let reply = outcome(command.env("LSB_JOBID", "7"), || ());
        assert_eq!(reply.stdout, "started\nsum 3000, 0 children\n");
        reply.stderr
    };
    assert_eq!(stderr("", "run"), "");
    assert_says_once(&stderr("ulimit -f 100000;", "run"), "raise `ulimit -f`");
    for subcommand in ["run", "watch"] {
        assert_says_once(&stderr("MPITASK_DIR=/proc/state", subcommand), "cannot be written");
    }
    let mut reaper = site.monitored(&mpi, 1, &mpi.compile("programs/reaper.c"));
    assert_says_once(&outcome(reaper.arg("early").env("LSB_JOBID", "7"), || ()).stderr, "subreaper");
}

#[test]
fn the_notice_is_left_out_where_writing_it_would_end_the_job() {
    let site = Site::new();
    let mut command = site.command("sh");
    let output = command.args(["-c", r#"ulimit -f 0; exec "$0" run echo fine 2> errors"#, MPITASK]).output().unwrap();
    assert_eq!(Reply::from(output), Reply { status: Some(0), stdout: "fine\n".to_owned(), stderr: String::new() });
}
