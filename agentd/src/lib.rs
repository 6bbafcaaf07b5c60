//! The daemon that serves one user's job on one host.
//!
//! It is disposable: no rank depends on it, a scheduler may kill it unannounced, and a client that
//! misses it starts another, which finds the ranks again.
//!
//! The public modules are what clients share with it: the state directory, the key, and the readers of `/proc`.

mod answer;
pub mod claims;
pub mod clerk;
mod clock;
pub mod directory;
pub mod key;
pub mod listen;
pub mod listing;
pub mod maps;
pub mod network;
pub mod postmortem;
pub mod procfs;
mod ranks;
pub mod roll;
mod server;
mod survey;
#[allow(unsafe_code)]
mod system;
pub mod tracer;
pub mod waiting;
mod work;

use std::io;
use std::os::unix::net::UnixListener;

use mpitask_protocol::environment;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::DaemonKey;
pub use mpitask_shm::REGION_SIZE;
use nix::sys::socket::{getsockopt, sockopt};

use crate::directory::{Entry, StateDirectory};
use crate::ranks::Ranks;
pub use crate::system::send_signal;

/// Serves until the job's last rank on this host has ended. Standard input is the listening socket.
///
/// It closes every other descriptor, so the process must not have opened any that something owns.
pub fn run(directory: &StateDirectory, job: JobId, key: DaemonKey) -> io::Result<()> {
    let listener = system::detach()?;
    let entry = Entry::here(job, key)?;
    let is_successor = std::env::var_os(environment::SUCCESSOR).is_some();
    // Before `mpitask watch` learns of the job, and looks for its crash.
    if let Some(launched) = start_of_first_rank(&listener).filter(|_| !is_successor) {
        postmortem::set_aside_earlier(directory, job, launched);
    }
    roll::sign(directory, job);
    let mut ranks = Ranks::new(job, entry.place.host.clone());
    if directory.is_listed(&entry) || is_successor {
        // A predecessor was lost, and the ranks that registered with it will not do so again.
        for (_, pid, region) in procfs::regions(&[key]) {
            ranks.add(pid, &region, None);
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, server::serve(listener, ranks, directory, &entry))
}

/// A listening socket's peer is the process that made it. If that has ended already, the daemon's own start must do.
fn start_of_first_rank(listener: &UnixListener) -> Option<f64> {
    let rank = getsockopt(listener, sockopt::PeerCredentials).ok().and_then(|it| procfs::status(it.pid() as u32));
    rank.or_else(|| procfs::status(std::process::id()))?.started()
}
