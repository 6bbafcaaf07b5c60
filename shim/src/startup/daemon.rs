//! Hands the region to the node's daemon, starting one if there is none.
//!
//! The rank does not wait for the daemon to start. Whoever binds the socket first starts it and passes the socket
//! on; until it runs, registrations wait in the socket's queue.

use std::env;
use std::ffi::{CString, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use mpitask_launch::Launch;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::{DaemonKey, REGISTER};
use mpitask_protocol::{environment, fingerprint};
use mpitask_shm::above_standard_streams;
use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, Backlog, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};
use nix::unistd::geteuid;

use super::system;
use crate::last_words;

/// Covers another rank being descheduled between `bind` and `listen`, or a queue that is full.
const ATTEMPTS: u32 = 200;
const PAUSE: Duration = Duration::from_millis(1);
/// What the daemon's helpers need to run `squeue`, beside our own variables.
const INHERITED: [&str; 4] = ["LD_LIBRARY_PATH", "PATH", "SLURM_CONF", "SLURM_CONF_SERVER"];

/// A connection to the socket of a daemon of this user's.
pub struct Daemon {
    pub key: DaemonKey,
    connection: OwnedFd,
    /// Set if this rank has made the socket, and so must start the daemon.
    listener: Option<OwnedFd>,
}

impl Daemon {
    /// Anyone can bind an abstract name. If another user has the usual one, the ranks go on to one that only their user can
    /// work out, and failing that each to one of its own.
    pub fn connect(directory: &Path, job: JobId) -> Option<Self> {
        let usual = DaemonKey::new(geteuid().as_raw(), directory.as_os_str().as_bytes(), job);
        let private = || {
            let file = directory.join("key").metadata().ok()?;
            Self::at(DaemonKey(fingerprint((usual, file.ino(), file.mtime(), file.mtime_nsec()))))
        };
        Self::at(usual).or_else(private).or_else(|| Self::at(DaemonKey(RandomState::new().hash_one(usual))))
    }

    fn at(key: DaemonKey) -> Option<Self> {
        let address = UnixAddr::new_abstract(key.name().as_bytes()).ok()?;
        let (connection, mut listener) = (new_socket()?, None);
        for _ in 0..ATTEMPTS {
            match socket::connect(connection.as_raw_fd(), &address) {
                Err(Errno::ECONNREFUSED) if listener.is_none() => listener = listen(&address),
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                _ => break,
            }
            if listener.is_none() {
                std::thread::sleep(PAUSE);
            }
        }
        let is_ours = socket::getsockopt(&connection, sockopt::PeerCredentials).ok()?.uid() == geteuid().as_raw();
        is_ours.then_some(Self { key, connection, listener })
    }

    /// Both descriptors stay open for good. By `memfd`, a replacement daemon finds the region; by the connection's closing,
    /// the daemon learns that the rank has ended.
    pub fn register(self, memfd: BorrowedFd, directory: &Path, launch: &Launch) -> Option<()> {
        let descriptors = [memfd.as_raw_fd()];
        let (opening, rights) = ([IoSlice::new(&[REGISTER])], [ControlMessage::ScmRights(&descriptors)]);
        socket::sendmsg::<()>(self.connection.as_raw_fd(), &opening, &rights, MsgFlags::MSG_NOSIGNAL, None).ok()?;
        last_words::set_connection(self.connection, launch.is_scheduled);
        start(self.key, self.listener?, directory, launch)
    }
}

fn new_socket() -> Option<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    above_standard_streams(socket::socket(AddressFamily::Unix, SockType::Stream, flags, None).ok()?).ok()
}

fn listen(address: &UnixAddr) -> Option<OwnedFd> {
    let listener = new_socket()?;
    socket::bind(listener.as_raw_fd(), address).ok()?;
    socket::listen(&listener, Backlog::MAXCONN).ok()?;
    Some(listener)
}

fn start(key: DaemonKey, listener: OwnedFd, directory: &Path, launch: &Launch) -> Option<()> {
    let c_string = |text: OsString| CString::new(text.into_vec()).ok();
    let words = [environment::AGENT_SUBCOMMAND.into(), launch.job.to_string().into(), key.name().into()];
    let command: Vec<_> = [env::var_os(environment::AGENT)?].into_iter().chain(words).filter_map(c_string).collect();
    // Nothing that the job preloads belongs in the daemon.
    let needed = |name: &OsString| {
        name.as_bytes().starts_with(b"MPITASK_") && name != environment::DIR || INHERITED.iter().any(|it| name == it)
    };
    let variables: Vec<_> = env::vars_os()
        .filter(|(name, _)| needed(name))
        .chain([(environment::DIR.into(), directory.into())])
        .chain(launch.is_scheduled.then(|| (environment::SCHEDULED.into(), "1".into())))
        .filter_map(|(name, value)| c_string([name, value].join("=".as_ref())))
        .collect();
    system::spawn_orphan(&command, &variables, listener.as_fd())
}
