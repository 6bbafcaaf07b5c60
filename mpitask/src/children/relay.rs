//! Passes the signals that `watch` or `profile` gets on to its command. The relay has a thread of its own, since a look at a job can
//! take many seconds.

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{iter, thread};

use anyhow::Result;
use nix::libc::{self, SI_KERNEL};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// SIGTERM waits at most this long for one look at the job, of which a launcher may leave nothing to look at.
const LONGEST_HOLD: Duration = Duration::from_millis(400);

/// These signals are about this process, or reach the command anyway. Any other would end this process, and so a batch script.
const NOT_PASSED_ON: [Signal; 14] = [
    SIGCHLD, SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS,
    SIGABRT,
];

/// A signal that the command has got.
#[derive(Clone, Copy)]
pub struct PassedSignal {
    pub number: i32,
    /// Seconds since 1970.
    pub at: f64,
}

#[derive(Default)]
pub struct RelayState {
    /// The command's pid, until it is reaped.
    pub command: Option<u32>,
    pub passed: Vec<PassedSignal>,
    /// A SIGTERM has come, and has not been reported on.
    pub is_terminated: bool,
    /// Set while that SIGTERM has not been passed on.
    held_until: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Relay(Arc<Mutex<RelayState>>);

/// The signals to take over.
pub fn signals(has_command: bool) -> SigSet {
    let mut all = SigSet::all();
    NOT_PASSED_ON.into_iter().for_each(|signal| all.remove(signal));
    if has_command { all } else { SIGTERM.into() }
}

impl RelayState {
    fn pass_on(&mut self, number: i32) {
        if let Some(command) = self.command {
            self.remember(number);
            mpitask_host::signals::send(command, number);
        }
    }

    fn remember(&mut self, number: i32) {
        self.passed.push(PassedSignal { number, at: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() });
    }

    /// Passes on the SIGTERM that is being held, if one is.
    pub fn release(&mut self) {
        if self.held_until.take().is_some() {
            self.pass_on(libc::SIGTERM);
        }
    }
}

impl Relay {
    pub fn lock(&self) -> MutexGuard<'_, RelayState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All threads must have `signals` blocked. A byte is written to `waker` for each SIGTERM.
    pub fn start(signals: &SigSet, waker: UnixStream) -> Result<Self> {
        let (relay, source) =
            (Self::default(), SignalFd::with_flags(signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?);
        let shared = relay.clone();
        thread::Builder::new().spawn(move || shared.serve(&source, &waker))?;
        Ok(relay)
    }

    fn serve(&self, source: &SignalFd, mut waker: &UnixStream) {
        loop {
            let left = self.lock().held_until.map(|until| until.saturating_duration_since(Instant::now()));
            let timeout = left.and_then(|left| PollTimeout::try_from(left).ok()).unwrap_or(PollTimeout::NONE);
            let outcome = poll(&mut [PollFd::new(source.as_fd(), PollFlags::POLLIN)], timeout);
            let mut state = self.lock();
            if outcome == Ok(0) {
                state.release();
            }
            for received in iter::from_fn(|| source.read_signal().ok().flatten()) {
                // Signals keep their order.
                state.release();
                match received.ssi_signo as i32 {
                    libc::SIGTERM => {
                        (state.is_terminated, state.held_until) = (true, Some(Instant::now() + LONGEST_HOLD));
                        let _ = waker.write(&[0]);
                    }
                    // The terminal has sent this signal to the command too, and a launcher takes a second one amiss.
                    number @ (libc::SIGINT | libc::SIGQUIT) if received.ssi_code == SI_KERNEL => state.remember(number),
                    number => state.pass_on(number),
                }
            }
        }
    }
}
