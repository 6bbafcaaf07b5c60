//! Hands the region to the node's daemon, starting one if there is none.
//!
//! The rank does not wait for the daemon to start. Whoever binds the socket first starts it and passes the socket
//! on; until it runs, registrations wait in the socket's queue.

use std::env;
use std::ffi::{CString, OsString};
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::time::Duration;

use mpitask_protocol::environment;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::{DaemonKey, FAREWELL, REGISTER};
use mpitask_shm::above_standard_streams;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};
use nix::sys::stat::fstat;

use super::system;

/// Covers another rank being descheduled between `bind` and `listen`, or a queue that is full.
const ATTEMPTS: u32 = 200;
const PAUSE: Duration = Duration::from_millis(1);
const FAREWELL_MILLISECONDS: u8 = 100;

/// The connection to the daemon, and its inode.
static CONNECTION: OnceLock<(libc::ino_t, OwnedFd)> = OnceLock::new();

pub fn register(key: DaemonKey, job: JobId, memfd: BorrowedFd) -> Option<()> {
    // Both descriptors stay open for good. By the first, a replacement daemon finds the region;
    // by the second's closing, the daemon learns that the rank has ended.
    let address = UnixAddr::new_abstract(key.name().as_bytes()).ok()?;
    let connection = new_socket()?;
    let mut listener = None;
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
    // Anyone can bind an abstract name.
    if socket::getsockopt(&connection, sockopt::PeerCredentials).ok()?.uid() != nix::unistd::geteuid().as_raw() {
        return None;
    }
    let descriptors = [memfd.as_raw_fd()];
    let rights = [ControlMessage::ScmRights(&descriptors)];
    socket::sendmsg::<()>(connection.as_raw_fd(), &[IoSlice::new(&[REGISTER])], &rights, MsgFlags::MSG_NOSIGNAL, None)
        .ok()?;
    let _ = CONNECTION.set((fstat(&connection).ok()?.st_ino, connection));
    start_daemon(key, job, listener?)
}

/// Slurm kills the daemon the moment that a node's last rank has exited, and then takes a second longer to end the
/// step. So a rank that exits in good order lets the daemon withdraw first.
pub fn bid_farewell() -> Option<()> {
    let (inode, connection) = CONNECTION.get()?;
    // The program may have closed the descriptor, and opened something else under its number.
    fstat(connection).ok().filter(|now| now.st_ino == *inode && now.st_mode & libc::S_IFMT == libc::S_IFSOCK)?;
    socket::send(connection.as_raw_fd(), &[FAREWELL], MsgFlags::MSG_NOSIGNAL).ok()?;
    poll(&mut [PollFd::new(connection.as_fd(), PollFlags::POLLIN)], FAREWELL_MILLISECONDS).ok().map(drop)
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

fn start_daemon(key: DaemonKey, job: JobId, listener: OwnedFd) -> Option<()> {
    let c_string = |text: OsString| CString::new(text.into_vec()).ok();
    let words = [environment::AGENT_SUBCOMMAND.into(), job.to_string().into(), key.name().into()];
    let command: Vec<_> = [env::var_os(environment::AGENT)?].into_iter().chain(words).filter_map(c_string).collect();
    // Nothing that the job preloads belongs in the daemon.
    let needed = |name: &OsString| name.as_encoded_bytes().starts_with(b"MPITASK_") || name == "LD_LIBRARY_PATH";
    let variables: Vec<_> = env::vars_os()
        .filter(|(name, _)| needed(name))
        .filter_map(|(name, value)| c_string([name, value].join("=".as_ref())))
        .collect();
    system::spawn_orphan(&command, &variables, listener.as_fd())
}
