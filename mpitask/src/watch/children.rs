//! The watched command: starting it, passing signals on to it, and learning how it ended.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};
use std::{env, iter};

use anyhow::Result;
use nix::errno::Errno;
use nix::libc::SI_KERNEL;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, SigmaskHow, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::FAILED;

const PASSED_ON: [Signal; 9] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGURG];

pub struct Children {
    signals: SignalFd,
    /// The one that we were started with.
    mask: SigSet,
    command: Option<Pid>,
    /// The command's, once it has ended.
    pub status: Option<u8>,
}

impl Children {
    pub fn new(has_command: bool) -> Result<Self> {
        let taken: SigSet =
            if has_command { &PASSED_ON[..] } else { &[SIGTERM] }.iter().copied().chain([SIGCHLD]).collect();
        let mut mask = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        mask.remove(SIGPIPE);
        let signals = SignalFd::with_flags(&taken, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, mask, command: None, status: None })
    }

    /// Runs `words` monitored.
    pub fn start_command(&mut self, words: &[OsString], variables: &[(&str, String)]) -> Result<()> {
        // Orphans then stay among our descendants, where they can be found and ended.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let run = [env::current_exe()?.into(), "run".into(), "--".into()];
        self.command = Some(self.spawn(&[&run[..], words].concat(), variables)?);
        Ok(())
    }

    /// `std::process` would leave the child our signal mask.
    pub fn spawn(&self, words: &[OsString], variables: &[(&str, String)]) -> Result<Pid> {
        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        let inherited = env::vars_os().filter(|(name, _)| variables.iter().all(|(ours, _)| name != ours));
        let pairs = inherited.chain(variables.iter().map(|(name, value)| (name.into(), value.into())));
        let pairs =
            pairs.map(|(name, value)| c_string(&[name, value].join("=".as_ref()))).collect::<Result<Vec<_>, _>>()?;
        let arguments = words.iter().map(|word| c_string(word)).collect::<Result<Vec<_>, _>>()?;
        let mut attributes = PosixSpawnAttr::init()?;
        attributes.set_sigmask(&self.mask)?;
        attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK)?;
        Ok(posix_spawn(words[0].as_os_str(), &PosixSpawnFileActions::init()?, &attributes, &arguments, &pairs)?)
    }

    pub fn has_command(&self) -> bool {
        self.command.is_some()
    }

    pub fn signal_command(&self, signal: Signal) {
        if let Some(command) = self.command.filter(|_| self.status.is_none()) {
            let _ = kill(command, signal);
        }
    }

    /// Waits for `time`, or until the command ends or a SIGTERM comes. Says whether one came: that signal
    /// alone is left to the caller to pass on.
    pub fn pause(&mut self, time: Duration) -> bool {
        let (deadline, had_ended) = (Instant::now() + time, self.status.is_some());
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let timeout = PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
            let _ = poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], timeout);
            let mut is_terminated = false;
            for received in iter::from_fn(|| self.signals.read_signal().ok().flatten()) {
                match Signal::try_from(received.ssi_signo as i32) {
                    Ok(SIGTERM) => is_terminated = true,
                    // The terminal has sent it to the command too, and a launcher takes a second one amiss.
                    Ok(SIGINT | SIGQUIT) if received.ssi_code == SI_KERNEL => {}
                    Ok(SIGCHLD) | Err(_) => {}
                    Ok(signal) => self.signal_command(signal),
                }
            }
            self.reap();
            if is_terminated || self.status.is_some() != had_ended || Instant::now() >= deadline {
                return is_terminated;
            }
        }
    }

    /// As [`Self::pause`], when there is nothing left to report.
    pub fn linger(&mut self, time: Duration) {
        if self.pause(time) {
            self.signal_command(SIGTERM);
        }
    }

    fn reap(&mut self) {
        loop {
            let (pid, status) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, code)) => (pid, code as u8),
                Ok(WaitStatus::Signaled(pid, signal, _)) => (pid, 128 + signal as u8),
                // The status is lost if we were started with SIGCHLD ignored.
                Err(Errno::ECHILD) if self.command.is_some() => {
                    self.status.get_or_insert(FAILED);
                    return;
                }
                _ => return,
            };
            if Some(pid) == self.command {
                self.status = Some(status);
            }
        }
    }
}
