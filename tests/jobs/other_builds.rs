//! A daemon or a gateway that was built from other sources gets one clear error, and its job is left alone.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use mpitask_model::daemons::Daemons;
use mpitask_model::synthetic::ring;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::DaemonKey;
use mpitask_statedir::{DaemonId, StateDirectory};

use crate::support::{MPITASK, Reply, Site, eventually};

const JOB: JobId = JobId(0xabc);
const ERROR: &str = "mpitask: job 00000abc was started by another build of mpitask, which this one cannot read; \
    use the mpitask that started the job until it has ended\n";

/// Lists a daemon of [`JOB`] that answers each frame as all builds answer a foreign one: with a header of its own.
fn start_daemon(site: &Site, number: u32) -> DaemonId {
    let daemon = DaemonId::here(JOB, DaemonKey::new(number, site.state.as_os_str().as_encoded_bytes(), JOB)).unwrap();
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(daemon.key.name()).unwrap()).unwrap();
    StateDirectory::at(&site.state).unwrap().announce(&daemon).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut opening_and_header = [0; 13];
            stream.read_exact(&mut opening_and_header).unwrap();
            let length = u32::from_le_bytes(*opening_and_header.last_chunk().unwrap());
            stream.read_exact(&mut vec![0; length as usize]).unwrap();
            stream.write_all(&[0; 12]).unwrap();
        }
    });
    daemon
}

#[test]
fn every_command_says_so_once_and_leaves_the_job_listed() {
    let site = Site::new();
    let daemons = [0, 1, 2].map(|number| start_daemon(&site, number));
    let views =
        ["", "--json", "jobs", "nodes -l", "why", "stack", "traffic", "profile", "save job.json", "--job 00000abc"];
    for words in views.into_iter().chain(["watch --stall 0 --kill-stalled", "watch --job 00000abc"]) {
        let reply = site.mpitask(words);
        assert_eq!((reply.status, reply.stdout.as_str(), reply.stderr.as_str()), (Some(1), "", ERROR), "{words}");
    }
    let directory = StateDirectory::at(&site.state).unwrap();
    assert!(daemons.iter().all(|daemon| directory.is_listed(daemon)));
}

#[test]
fn the_jobs_of_this_build_are_still_shown() {
    let site = Site::new();
    start_daemon(&site, 0);
    let _daemons = Daemons::start(&StateDirectory::at(&site.state).unwrap(), ring(2)).unwrap();
    let reply = eventually(|| site.mpitask(""), |reply| reply.stdout.lines().count() == 3);
    assert_eq!((reply.status, reply.stderr.as_str()), (Some(1), ERROR));
}

#[test]
fn a_gateway_of_another_build_is_named_as_the_cause() {
    let site = Site::new();
    let ssh = site.scratch.path().join("ssh");
    fs::write(&ssh, "#!/bin/sh\nread opening; echo 'mpitask gateway 1'; read request\n").unwrap();
    fs::set_permissions(&ssh, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = site.command(MPITASK);
    let reply = Reply::from(command.args(["--via", "ssh:far"]).env("PATH", site.scratch.path()).output().unwrap());
    assert_eq!((reply.status, reply.stderr.lines().count()), (Some(1), 1), "{reply:#?}");
    assert!(reply.stderr.contains("another build there; use the mpitask that started the job"), "{reply:#?}");
}

#[test]
fn a_gateway_tells_a_client_of_another_build_and_leaves() {
    let site = Site::new();
    let script = r#"echo '{"directory":[47],"schema":0}' | "$0" gateway"#;
    let reply = Reply::from(site.command("sh").args(["-c", script, MPITASK]).output().unwrap());
    assert!(reply.status == Some(1) && reply.stdout.starts_with("mpitask gateway "), "{reply:#?}");
    assert!(reply.stderr.contains("another build"), "{reply:#?}");
}
