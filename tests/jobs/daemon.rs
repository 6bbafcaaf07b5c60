//! The daemon's life, and whom it answers.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;

use mpitask_protocol::wire::ASK;
use mpitask_protocol::wire::frames::frame;
use mpitask_statedir::StateDirectory;
use nix::sys::signal::{Signal, kill};

use crate::support::{Job, MPITASK, Mpi, Reply, Site, TITLE, eventually};

fn hung_job(site: &Site) -> Job {
    let job = site.start(&Mpi::any(), 2, "lam/programs/probe.c", &[]);
    site.await_all_in(2, "MPI_Probe");
    job
}

fn socket_name(site: &Site) -> String {
    StateDirectory::at(&site.state).unwrap().daemons().unwrap()[0].key.name()
}

fn connect(site: &Site) -> UnixStream {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket_name(site)).unwrap()).unwrap()
}

#[test]
fn it_holds_nothing_of_the_ranks_and_leaves_nothing_behind() {
    let site = Site::new();
    let job = hung_job(&site);
    let [daemon] = site.daemons()[..] else { panic!("{:?}", site.processes()) };
    assert_eq!(nix::unistd::getsid(Some(daemon)).unwrap(), daemon);
    for descriptor in fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().flatten() {
        let target = fs::read_link(descriptor.path()).unwrap_or("/dev/null".into()).display().to_string();
        // It keeps each region's file, to map more of it as the rank fills it.
        assert!(
            ["/dev/null", "socket:", "anon_inode:", "/memfd:mpitask-"].iter().any(|kind| target.starts_with(kind)),
            "{target}"
        );
    }
    drop(job);
    eventually(|| site.processes(), Vec::is_empty);
    assert_eq!(fs::read_dir(site.state.join("jobs")).unwrap().count(), 0);
}

#[test]
fn a_killed_one_is_replaced_and_gps_holds() {
    let site = Site::new();
    let _job = hung_job(&site);
    let before = site.view("-gps");
    kill(site.daemons()[0], Signal::SIGKILL).unwrap();
    assert_eq!(site.view("-gps"), before);
}

#[test]
fn a_silent_one_makes_the_answer_partial() {
    let site = Site::new();
    let _job = hung_job(&site);
    kill(site.daemons()[0], Signal::SIGSTOP).unwrap();
    let reply = site.mpitask("--json");
    kill(site.daemons()[0], Signal::SIGCONT).unwrap();
    assert!(reply.status == Some(1) && reply.stderr.contains("no answer from n0"), "{reply:?}");
    assert!(reply.stdout.contains(r#""unreachable":[{"node":0"#), "{reply:?}");
}

#[test]
fn another_state_directory_does_not_list_the_job() {
    let site = Site::new();
    let _job = hung_job(&site);
    let mut elsewhere = site.command(crate::support::MPITASK);
    assert_eq!(Reply::from(elsewhere.env("MPITASK_DIR", "other").output().unwrap()).stdout, TITLE);
}

/// If the daemon hung up, that client would take it for dead.
#[test]
fn a_client_of_another_build_gets_an_empty_frame_for_each_query() {
    let site = Site::new();
    let _job = hung_job(&site);
    let (mut stream, empty) = (connect(&site), frame(&[]).unwrap());
    let mut foreign = frame(b"a query").unwrap().to_vec();
    foreign[1] ^= 1;
    stream.write_all(&[ASK]).unwrap();
    for _ in 0..2 {
        let mut answer = vec![0; empty.len()];
        stream.write_all(&foreign).and_then(|()| stream.read_exact(&mut answer)).unwrap();
        assert_eq!(answer, empty);
    }
}

#[test]
fn nonsense_closes_only_that_connection() {
    let site = Site::new();
    let _job = hung_job(&site);
    let daemons = site.daemons();
    let no_query = [&[ASK][..], &frame(b"{").unwrap()].concat();
    for nonsense in [&b"R"[..], b"?", b"Q\0\0\0\0\0\0\0\0\xff\xff\xff\xff", &no_query] {
        let mut stream = connect(&site);
        stream.write_all(nonsense).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    assert_eq!((site.tasks("").len(), site.daemons()), (2, daemons));
}

/// Only root can act as a second user; `cargo xtask test` runs this if it can.
#[test]
#[ignore = "needs root"]
fn another_user_gets_no_answer() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let _job = hung_job(&site);
    let asker = site.scratch.path().join("ask");
    fs::copy(mpi.compile_with("programs/ask.c", &["-Wl,--as-needed"]), &asker).unwrap();
    fs::set_permissions(site.scratch.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let ask_as = |user| Reply::from(site.command(&asker).arg(socket_name(&site)).uid(user).output().unwrap()).stdout;
    assert_eq!([ask_as(0), ask_as(65534)], ["answered\n", "hung up\n"]);
}

#[test]
#[ignore = "needs root"]
fn another_user_who_holds_the_sockets_name_switches_nothing_off() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    // A step's id is known in advance.
    let step = [("SLURM_JOB_ID", "7"), ("SLURM_STEP_ID", "0"), ("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "1")];
    let start = || {
        let mut rank = site.command("sh");
        rank.args(["-c", r#""$0" run "$1" hang; exit"#, MPITASK]).arg(mpi.compile("programs/dies.c"));
        let job = Job::start(rank.envs(step));
        site.await_all_in(1, "MPI_Recv");
        job
    };
    let (job, usual) = (start(), socket_name(&site));
    drop(job);
    eventually(|| site.processes(), Vec::is_empty);

    let hold = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('\\0' + sys.argv[1]); s.listen(); print('bound', flush=True); input()";
    let mut other_user =
        Job::start(std::process::Command::new("/usr/bin/python3").args(["-c", hold, &usual]).uid(65534));
    other_user.await_output("bound");
    let _job = start();
    assert_ne!(socket_name(&site), usual);
    other_user.go();
}
