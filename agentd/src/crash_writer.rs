//! Keeps the node's state when its job crashes.
//!
//! A launcher kills all ranks moments after one has ended, and a scheduler may then kill the daemon. So
//! each daemon saves its node at the first such end, and again when it knows how the other ranks ended.

use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use log::error;
use mpitask_protocol::level::Level;
use mpitask_statedir::{DaemonId, StateDirectory, kept};

use crate::ranks::Ranks;

/// Long enough for a launcher to kill the other ranks, if it is going to at once.
const AFTERMATH: Duration = Duration::from_millis(20);

/// Writes on a thread of its own, since the directory may hang while other ranks live. A drop waits for that thread.
pub struct CrashWriter {
    directory: StateDirectory,
    daemon: DaemonId,
    exits_seen: usize,
    crashed: Option<Instant>,
    thread: Option<JoinHandle<()>>,
}

impl CrashWriter {
    pub fn new(directory: &StateDirectory, daemon: &DaemonId) -> Self {
        Self { directory: directory.clone(), daemon: daemon.clone(), exits_seen: 0, crashed: None, thread: None }
    }

    pub fn save_if_due(&mut self, ranks: &mut Ranks) {
        if std::mem::replace(&mut self.exits_seen, ranks.exited()) != self.exits_seen && ranks.has_crashed() {
            self.crashed.get_or_insert_with(Instant::now);
        }
        let is_due = |crashed: Instant| ranks.all_exited() || self.thread.is_none() && crashed.elapsed() > AFTERMATH;
        if self.crashed.is_some_and(is_due) {
            let (directory, daemon, earlier) = (self.directory.clone(), self.daemon.clone(), self.thread.take());
            let snapshot = ranks.snapshot(&Level::Everything.into()).into();
            let write = move || {
                earlier.map(JoinHandle::join);
                if let Err(error) = kept::save(&directory, &daemon, &snapshot) {
                    error!("cannot keep the crash in {}: {error}", kept::folder(&directory, daemon.job).display());
                }
            };
            let thread = Builder::new().spawn(write);
            self.thread = thread.inspect_err(|error| error!("cannot start a thread to keep the crash: {error}")).ok();
        }
    }
}

impl Drop for CrashWriter {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
