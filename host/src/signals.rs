//! Signals by their numbers. nix has no name for a real-time signal, so it can neither send one nor report one.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::libc;

/// A process that has gone is no error.
pub fn send(pid: u32, signal: i32) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Collects any one child that has ended, without waiting. Gives its pid, and its exit code or fatal signal.
pub fn collect_child() -> Option<(u32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) };
    (pid > 0).then(|| (pid as u32, ExitStatus::from_raw(status)))
}
