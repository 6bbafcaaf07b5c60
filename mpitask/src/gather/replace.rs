//! What to do about a daemon that is listed but gone.

use std::io;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::{Command, Stdio};

use mpitask_agentd::directory::{Entry, StateDirectory};
use mpitask_agentd::procfs;
use mpitask_protocol::environment;

/// Starts a new daemon for each that has left ranks behind, and gives those. The others are pruned.
pub fn lost_daemons(directory: &StateDirectory, mut gone: Vec<Entry>) -> Vec<Entry> {
    let keys: Vec<_> = gone.iter().map(|entry| entry.key).collect();
    let with_ranks: Vec<_> = procfs::regions(&keys).map(|(key, ..)| key).collect();
    gone.extract_if(.., |entry| !with_ranks.contains(&entry.key)).for_each(|entry| directory.withdraw(&entry));
    for entry in &gone {
        // The socket is in use if another client has been quicker.
        if let Err(error) = start_daemon(directory, entry)
            && error.kind() != io::ErrorKind::AddrInUse
        {
            crate::note(format_args!("cannot replace the lost daemon of job {}: {error}", entry.job));
        }
    }
    gone
}

fn start_daemon(directory: &StateDirectory, entry: &Entry) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(entry.key.name())?)?;
    Command::new(std::env::current_exe()?)
        .args([environment::AGENT_SUBCOMMAND, &entry.job.to_string(), &entry.key.name()])
        .env(environment::DIR, directory.path())
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}
