//! The one line that a job's own output gets from us.

use std::fmt::Display;
use std::io;
use std::os::fd::AsFd;

use nix::libc::{S_IFMT, S_IFREG};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::stat::fstat;

/// Says nothing where the write could block, or end the process with SIGPIPE or SIGXFSZ.
pub fn say_unmonitored(reason: impl Display) {
    let (stderr, line) = (io::stderr(), format!("mpitask: running unmonitored: {reason}\n"));
    let mut stream = [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)];
    let is_ready = poll(&mut stream, PollTimeout::ZERO).is_ok() && stream[0].revents() == Some(PollFlags::POLLOUT);
    let limit = getrlimit(Resource::RLIMIT_FSIZE).map_or(RLIM_INFINITY, |(soft, _)| soft);
    let has_room =
        fstat(&stderr).is_ok_and(|it| it.st_mode & S_IFMT != S_IFREG || it.st_size as u64 + line.len() as u64 <= limit);
    if is_ready && has_room {
        let _ = nix::unistd::write(&stderr, line.as_bytes());
    }
}
