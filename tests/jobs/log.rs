//! `MPITASK_LOG`: the failures of the daemon and the tracer.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::{Duration, SystemTime};

use mpitask_protocol::wire::{ASK, REGISTER};
use mpitask_statedir::StateDirectory;
use nix::sys::signal::{Signal, kill};

use crate::support::{Job, MPITASK, Mpi, Site, eventually};

/// Runs a job that aborts, whose ranks start in another directory than its launcher, until its daemon has gone.
fn abort(site: &Site, variables: &[(&str, &str)]) {
    let (mpi, elsewhere) = (Mpi::any(), site.scratch.path().join("elsewhere"));
    fs::create_dir_all(&elsewhere).unwrap();
    let mut command = site.command(MPITASK);
    command.arg("run").arg(mpi.tool("mpiexec")).args(["-n", "2", "-wdir"]).arg(elsewhere);
    command.arg(mpi.compile("programs/crashes.c")).arg("abort");
    let reply = Job::start(command.env_remove("MPITASK_LOG").envs(variables.iter().copied())).finish();
    assert!(reply.status != Some(0) && !reply.stderr.contains("mpitask:"), "{reply:#?}");
    eventually(|| site.processes(), Vec::is_empty);
}

fn log(site: &Site) -> String {
    fs::read_to_string(site.scratch.path().join("log")).unwrap_or_default()
}

#[test]
fn a_crash_that_cannot_be_kept_is_logged_with_time_host_and_pid() {
    let site = Site::new();
    fs::create_dir(&site.state).unwrap();
    fs::write(site.state.join("crashes"), "").unwrap();
    let started = SystemTime::now() - Duration::from_secs(1);
    abort(&site, &[("MPITASK_LOG", "log")]);

    let log = log(&site);
    let line = log.lines().find(|line| line.contains("cannot keep the crash")).unwrap_or_else(|| panic!("{log}"));
    let [time, host, "pid", pid, "(daemon", ..] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    assert!((started..SystemTime::now()).contains(&humantime::parse_rfc3339(time).unwrap()), "{line}");
    assert!(host == nix::unistd::gethostname().unwrap() && pid.parse::<u32>().is_ok(), "{line}");
    assert!(line.contains(site.state.to_str().unwrap()) && line.contains("os error"), "{line}");
}

#[test]
fn a_daemon_without_trouble_makes_no_file() {
    let site = Site::new();
    abort(&site, &[("MPITASK_LOG", "log")]);
    assert_eq!(site.why("--last")["crashed"], true);
    assert!(!site.scratch.path().join("log").exists(), "{}", log(&site));
}

#[test]
fn a_log_that_cannot_be_opened_does_no_harm() {
    let site = Site::new();
    abort(&site, &[("MPITASK_LOG", "missing/log"), ("MPITASK_LISTEN", "not an address")]);
    assert_eq!(site.why("--last")["crashed"], true);
}

#[test]
fn a_successor_logs_to_the_same_file_and_cuts_off_a_repeating_error() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let _job = Job::start(site.monitored(&mpi, 2, &mpi.compile("lam/programs/probe.c")).env("MPITASK_LOG", "log"));
    site.await_all_in(2, "MPI_Probe");
    kill(site.daemons()[0], Signal::SIGKILL).unwrap();
    eventually(|| site.daemons(), Vec::is_empty);
    site.await_all_in(2, "MPI_Probe");

    let name = StateDirectory::at(&site.state).unwrap().daemons().unwrap()[0].key.name();
    let send = |bytes: &[u8]| {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        stream.write_all(bytes).unwrap();
        // The daemon hangs up once it has dealt with the bytes.
        let _ = stream.read_to_end(&mut Vec::new());
    };
    (0..50).for_each(|_| send(&[REGISTER]));
    // Lines keep their order, so this other error marks the end.
    send(&[&[ASK][..], &[0xff; 64]].concat());
    let log = eventually(|| log(&site), |log| log.contains("cannot answer a client"));
    let refusals: Vec<&str> = log.lines().filter(|line| line.contains("refused the rank")).collect();
    assert_eq!(refusals.len(), 10, "{log}");
    assert!(refusals[9].contains(&format!(" pid {} ", site.daemons()[0])) && refusals[9].contains("left out"), "{log}");
}

#[test]
fn the_tracer_logs_too() {
    let site = Site::new();
    // Its input is empty, where it expects a list of processes.
    let output = site.command(MPITASK).arg("tracer").env("MPITASK_LOG", "log").output().unwrap();
    assert!(!output.status.success() && log(&site).contains("(tracer): cannot take stacks"), "{}", log(&site));
}
