//! Tells the daemon that this rank is about to end, and waits until the job's state is kept.
//!
//! A signal handler may come here at any moment, so nothing allocates or waits for a lock.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use mpitask_protocol::wire::{FAREWELL, KEEPING_TIME, LastWords};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv, send};
use nix::sys::stat::fstat;

/// A daemon mostly takes milliseconds, but its node may be crowded and its directory on NFS.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

struct Connection {
    socket: OwnedFd,
    inode: libc::ino_t,
    /// A child has the socket too.
    pid: u32,
    is_scheduled: bool,
}

static CONNECTION: OnceLock<Connection> = OnceLock::new();
/// When the rank stops waiting. Set by the first thread that announces the end.
static DEADLINE: OnceLock<Instant> = OnceLock::new();

/// `socket` leads to the daemon. `is_scheduled` says that a scheduler may kill that.
pub fn set_connection(socket: OwnedFd, is_scheduled: bool) -> Option<()> {
    let inode = fstat(&socket).ok()?.st_ino;
    CONNECTION.set(Connection { socket, inode, pid: std::process::id(), is_scheduled }).ok()
}

pub fn is_scheduled() -> bool {
    CONNECTION.get().is_some_and(|connection| connection.is_scheduled)
}

/// `None` in a child, and in a process that has no daemon.
pub fn socket() -> Option<BorrowedFd<'static>> {
    let Connection { socket, inode, .. } = CONNECTION.get().filter(|it| it.pid == std::process::id())?;
    // The program may have closed the descriptor, and opened something else under its number.
    fstat(socket).ok().filter(|now| now.st_ino == *inode && now.st_mode & libc::S_IFMT == libc::S_IFSOCK)?;
    Some(socket.as_fd())
}

fn tell(socket: BorrowedFd, bytes: &[u8]) -> Option<()> {
    send(socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL).ok().map(drop)
}

fn await_answer(socket: BorrowedFd, deadline: Instant) {
    let left =
        || PollTimeout::try_from(deadline.saturating_duration_since(Instant::now())).unwrap_or(PollTimeout::ZERO);
    while poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], left()) == Err(Errno::EINTR) {}
}

/// The answer is left unread, so that a second thread waits no longer than the first, and a second end not at all.
pub fn announce(words: LastWords) -> Option<()> {
    static IS_ANNOUNCED: AtomicBool = AtomicBool::new(false);
    let (socket, deadline) = (socket()?, Instant::now() + KEEPING_TIME);
    if !IS_ANNOUNCED.swap(true, Relaxed) {
        let _ = DEADLINE.set(deadline);
        tell(socket, &words.to_bytes())?;
    }
    await_answer(socket, DEADLINE.get().copied().unwrap_or(deadline));
    Some(())
}

/// MPICH gives no sign of whether an error is fatal. So where the daemon would not survive one, each is announced, unless it
/// follows closely on another. The pause grows, for the sake of a program that makes errors all the time and handles them.
pub fn warn_of_error() -> Option<()> {
    const FIRST_PAUSE: Duration = Duration::from_secs(2);
    static LATEST: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);
    (is_scheduled() && DEADLINE.get().is_none()).then_some(())?;
    let mut latest = LATEST.try_lock().ok().filter(|it| it.is_none_or(|(at, pause)| at.elapsed() >= pause))?;
    *latest = Some((Instant::now(), latest.map_or(FIRST_PAUSE, |(_, pause)| pause * 3)));
    let (errno, socket) = (Errno::last_raw(), socket()?);
    tell(socket, &LastWords::Error.to_bytes())?;
    await_answer(socket, Instant::now() + KEEPING_TIME);
    let _ = recv(socket.as_raw_fd(), &mut [0], MsgFlags::MSG_DONTWAIT);
    Errno::set_raw(errno);
    Some(())
}

/// Slurm kills the daemon the moment that a node's last rank has exited, and then takes a second longer to end the
/// step. So a rank that exits in good order lets the daemon withdraw first.
pub fn bid_farewell() -> Option<()> {
    let socket = socket()?;
    tell(socket, &[FAREWELL])?;
    await_answer(socket, Instant::now() + FAREWELL_TIME);
    Some(())
}
