//! The daemon that serves one user's job on one host.
//!
//! The daemon is disposable: no rank depends on it, a scheduler may kill it unannounced, and a client that misses it
//! starts another, which finds the ranks again.
//!
//! The public modules let tests serve synthetic nodes with the daemon's own network code.

pub mod answer;
mod clock;
mod errands;
mod keeper;
mod leftovers;
mod library_threads;
mod machine;
mod naps;
pub mod network;
mod profile;
mod rank;
mod ranks;
pub mod registration;
mod server;
#[allow(unsafe_code)]
mod system;
mod waiting;
mod work;

use std::io;
use std::os::unix::net::UnixListener;

use log::{error, warn};
use mpitask_host::log_file::{self, LogFile};
use mpitask_host::{process, regions};
use mpitask_protocol::environment;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::DaemonKey;
use mpitask_statedir::{DaemonId, StateDirectory, kept, watched};
use nix::sys::socket::{getsockopt, sockopt};

use crate::ranks::Ranks;

/// Serves until the job's last rank on this host has ended. Standard input is the listening socket.
///
/// Every other descriptor is closed, so the process must not have opened any that something owns.
pub fn run(directory: &StateDirectory, job: JobId, key: DaemonKey, shim_name: &'static str) -> io::Result<()> {
    registration::SHIM_NAME.get_or_init(|| shim_name);
    // The path may be relative to the rank's directory, which `detach` leaves.
    let log_path = log_file::path();
    let listener = system::detach();
    let _log = log_path.and_then(|path| LogFile::start(path, &format!("daemon of job {job}")));
    let served = listener.and_then(|listener| serve(listener, directory, &DaemonId::here(job, key)?));
    served.inspect_err(|error| error!("cannot serve the job: {error}"))
}

fn serve(listener: UnixListener, directory: &StateDirectory, daemon: &DaemonId) -> io::Result<()> {
    let is_successor = std::env::var_os(environment::SUCCESSOR).is_some();
    // This comes before `mpitask watch` learns of the job, and looks for its crash.
    if let Some(launched) = start_of_first_rank(&listener).filter(|_| !is_successor)
        && let Err(error) = kept::set_aside_earlier(directory, daemon.job, launched)
    {
        warn!("cannot set aside the crash of an earlier job with the same id: {error}");
    }
    if let Err(error) = watched::add(directory, daemon.job) {
        warn!("cannot tell `mpitask watch` of the job: {error}");
    }
    let mut ranks = Ranks::new(daemon.job, daemon.host.name.clone());
    if directory.is_listed(daemon) || is_successor {
        // A predecessor was lost, and the ranks that registered with it will not do so again.
        for (_, pid, region) in regions::of_daemons(&[daemon.key]) {
            ranks.add(pid, &region, None);
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, server::serve(listener, ranks, directory, daemon))
}

/// A listening socket's peer is the process that made it. If that rank has ended, the daemon's own start must do.
fn start_of_first_rank(listener: &UnixListener) -> Option<f64> {
    let rank = getsockopt(listener, sockopt::PeerCredentials).ok().and_then(|it| process::status(it.pid() as u32));
    rank.or_else(|| process::status(std::process::id()))?.started()
}
