//! The processes that `watch` and `profile` start: their command, and those of `--exec`.

pub mod relay;

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_host::signals;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::Signal::{SIGCHLD, SIGPIPE};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::Pid;

use self::relay::Relay;

pub struct Children {
    pub relay: Relay,
    /// Readable after a child has ended or a SIGTERM has come.
    news: UnixStream,
    /// The signal mask that this process was started with.
    mask: SigSet,
    /// The command's exit status, once it has ended.
    pub status: Option<u8>,
}

impl Children {
    pub fn new(has_command: bool) -> Result<Self> {
        let taken = relay::signals(has_command);
        let mut mask = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        mask.remove(SIGPIPE);
        let (news, waker) = UnixStream::pair()?;
        [&news, &waker].iter().try_for_each(|end| end.set_nonblocking(true))?;
        // The handler also undoes an inherited `SIG_IGN`, under which the kernel would discard the command's status.
        signal_hook::low_level::pipe::register(SIGCHLD as i32, waker.try_clone()?)?;
        SigSet::from(SIGCHLD).thread_unblock()?;
        Ok(Self { relay: Relay::start(&taken, waker)?, news, mask, status: None })
    }

    /// Runs `words` monitored.
    pub fn start_command(&mut self, words: &[OsString], variables: &[(&str, String)]) -> Result<()> {
        // Orphans then stay among our descendants, where a launcher is looked for.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let run = [env::current_exe()?.into(), "run".into(), "--".into()];
        let mut relay = self.relay.lock();
        relay.command = Some(self.spawn(&[&run[..], words].concat(), variables)?.as_raw() as u32);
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

    /// Waits for `time`, or until the command has ended or a SIGTERM has come. Returns true once for each SIGTERM.
    pub fn pause(&mut self, time: Duration) -> bool {
        self.wait_for(time, |this| this.status.is_some() || this.relay.lock().is_terminated);
        std::mem::take(&mut self.relay.lock().is_terminated)
    }

    /// Waits for all of `time`.
    pub fn sleep(&mut self, time: Duration) {
        self.wait_for(time, |_| false);
    }

    fn wait_for(&mut self, time: Duration, is_over: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + time;
        loop {
            let _ = self.news.read(&mut [0; 256]);
            self.reap();
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || is_over(self) {
                return;
            }
            let timeout = PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
            let _ = poll(&mut [PollFd::new(self.news.as_fd(), PollFlags::POLLIN)], timeout);
        }
    }

    fn reap(&mut self) {
        // Locked, so that no signal goes to a pid that has become another process's.
        let mut relay = self.relay.lock();
        while let Some((pid, status)) = signals::collect_child() {
            if relay.command.take_if(|command| *command == pid).is_some() {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                self.status = Some(code.map_or(crate::FAILED, |code| code as u8));
            }
        }
    }
}
