//! What to do about a daemon of this host that is listed but gone.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::{Command, Stdio};
use std::{env, io};

use mpitask_host::{process, regions};
use mpitask_protocol::environment;
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, StateDirectory};

use super::reply::Failure;

/// Starts a new daemon for each of `gone` that has left ranks behind. The others are pruned.
pub fn lost_daemons(directory: &StateDirectory, gone: &[&Listing]) -> Vec<Result<(), Failure>> {
    let keys: Vec<_> = gone.iter().map(|listing| listing.daemon.key).collect();
    let ranks: Vec<_> =
        if gone.is_empty() { Vec::new() } else { regions::of_daemons(&keys).map(|(key, pid, _)| (key, pid)).collect() };
    let replace = |listing: &&Listing| {
        let Some((_, rank)) = ranks.iter().find(|(key, _)| *key == listing.daemon.key) else {
            directory.prune(listing);
            return Err(Failure::Ended);
        };
        match start_daemon(directory, &listing.daemon, *rank) {
            // The socket is in use if another client has been quicker.
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                Err(Failure::Other(format!("its daemon is lost, and another cannot be started: {error}")))
            }
            _ => Ok(()),
        }
    };
    gone.iter().map(replace).collect()
}

/// The new daemon gets the job's settings and not the client's, and if possible the job's build, which alone reads the
/// ranks' regions.
fn start_daemon(directory: &StateDirectory, daemon: &DaemonId, rank: u32) -> io::Result<()> {
    let variables = process::Environment::of(rank).ok_or(io::ErrorKind::NotFound)?;
    let of_rank = |name: &str| variables.get(name);
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(daemon.key.name())?)?;
    let start = |program: &OsStr| {
        let mut command = Command::new(program);
        command.args([environment::AGENT_SUBCOMMAND, &daemon.job.to_string(), &daemon.key.name()]);
        command.env_clear().env(environment::DIR, directory.path()).env(environment::SUCCESSOR, "1");
        command
            .envs([environment::LISTEN, "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, of_rank(name)?))));
        let log = of_rank(environment::LOG).filter(|path| !path.is_empty());
        command
            .envs(log.map(|path| (environment::LOG, process::working_directory(rank).unwrap_or_default().join(path))));
        let mut child =
            command.stdin(OwnedFd::from(listener.try_clone()?)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        // A client that runs for long would otherwise collect zombies.
        std::thread::Builder::new().spawn(move || child.wait()).map(drop)
    };
    of_rank(environment::AGENT)
        .and_then(|agent| start(&agent).ok())
        .map_or_else(|| start(env::current_exe()?.as_os_str()), Ok)
}
