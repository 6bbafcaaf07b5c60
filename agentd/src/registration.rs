//! Keeps the daemon listed in the state directory, and its key current.
//!
//! The work is done on a thread of its own, since NFS may hang.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use log::warn;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::slurm::SlurmId;
use mpitask_statedir::key::Key;
use mpitask_statedir::listing::{Fact, Listing};
use mpitask_statedir::{DaemonId, StateDirectory};
use tokio::sync::watch;

/// How often the daemon checks that its files are still there, and that the key is the same. NFS answers most of
/// these checks from its cache.
const CHECK_PERIOD: Duration = Duration::from_secs(5);
/// In a large job, so many nodes check that often. Each further one checks as much less often, which spares the file server.
const PROMPT_NODES: u32 = 100;
const LONGEST_CHECK_PERIOD: Duration = Duration::from_secs(300);
/// Ranks that come within this time of one another are listed together.
const BATCH_TIME: Duration = Duration::from_millis(200);
/// How often the daemon of a long job says that its shim is still in use.
const MARK_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);

/// The file name of this build's shim. Only the binary that carries both knows it.
pub(crate) static SHIM_NAME: OnceLock<&str> = OnceLock::new();

pub(crate) fn mark_shim_as_used(directory: &StateDirectory) {
    SHIM_NAME.get().into_iter().for_each(|name| directory.mark_shim_as_used(name));
}

/// `None` while there is no key that may be used.
pub type CurrentKey = watch::Receiver<Option<Arc<Key>>>;

enum Update {
    Add(Option<WorldRank>, Option<SlurmId>),
    Withdraw,
}

pub struct Registration {
    updates: Sender<Update>,
    thread: JoinHandle<()>,
}

/// The state of the registration's thread.
struct ListingWriter {
    directory: StateDirectory,
    addresses: Vec<SocketAddr>,
    ranks: BTreeSet<WorldRank>,
    slurm: Option<SlurmId>,
    /// What has been written.
    listing: Listing,
    is_listed: bool,
    keys: watch::Sender<Option<Arc<Key>>>,
    /// Changes with the key's file and its permissions.
    key_stamp: Option<(u64, i64, i64)>,
}

impl Registration {
    pub fn start(
        directory: &StateDirectory,
        daemon: &DaemonId,
        addresses: Vec<SocketAddr>,
    ) -> io::Result<(Self, CurrentKey)> {
        let ((updates, inbox), writer) = (channel(), ListingWriter::new(directory, daemon, addresses));
        let current = writer.keys.subscribe();
        Ok((Self { updates, thread: thread::Builder::new().spawn(move || writer.run(&inbox))? }, current))
    }

    pub fn add(&self, rank: Option<WorldRank>, slurm: Option<SlurmId>) {
        let _ = self.updates.send(Update::Add(rank, slurm));
    }

    /// Removes the daemon's files. A mere drop leaves the daemon listed.
    pub fn withdraw(self) {
        let _ = self.updates.send(Update::Withdraw);
        let _ = self.thread.join();
    }
}

impl ListingWriter {
    fn new(directory: &StateDirectory, daemon: &DaemonId, addresses: Vec<SocketAddr>) -> Self {
        Self {
            directory: directory.clone(),
            addresses,
            ranks: BTreeSet::new(),
            slurm: None,
            listing: Listing::new(daemon.clone()),
            is_listed: false,
            keys: watch::Sender::new(None),
            key_stamp: None,
        }
    }

    fn run(mut self, inbox: &Receiver<Update>) {
        let (mut pause, mut marked) = (Duration::ZERO, Instant::now());
        loop {
            match inbox.recv_timeout(pause) {
                Ok(Update::Withdraw) => return self.directory.prune(&self.listing),
                Err(RecvTimeoutError::Disconnected) => return,
                Ok(Update::Add(rank, slurm)) => {
                    self.ranks.extend(rank);
                    self.slurm = self.slurm.or(slurm);
                    pause = pause.min(BATCH_TIME);
                }
                Err(RecvTimeoutError::Timeout) => {
                    // The home directory may be full. The next check tries again, and the daemon serves meanwhile.
                    if let Err(error) = self.keep_listed() {
                        warn!("cannot list the daemon in {}: {error}", self.directory.path().display());
                    }
                    self.keep_key();
                    if marked.elapsed() > MARK_PERIOD {
                        marked = Instant::now();
                        mark_shim_as_used(&self.directory);
                    }
                    pause = self.check_period();
                }
            }
        }
    }

    fn check_period(&self) -> Duration {
        // At least so many nodes hold the lower ranks, if they are like this one.
        let nodes =
            self.ranks.last().filter(|_| self.is_listed).map_or(0, |highest| highest.0 / self.ranks.len() as u32);
        (CHECK_PERIOD * nodes / PROMPT_NODES).clamp(CHECK_PERIOD, LONGEST_CHECK_PERIOD)
    }

    fn keep_listed(&mut self) -> io::Result<()> {
        let (directory, daemon) = (&self.directory, self.listing.daemon.clone());
        if !self.is_listed || !directory.is_intact(&self.listing) {
            let was_pruned = std::mem::take(&mut self.is_listed);
            let mut facts: Vec<Fact> = self.addresses.iter().copied().map(Fact::Address).collect();
            let predecessor = match directory.is_listed(&daemon) {
                true => directory.listings_of(daemon.job)?.into_iter().find(|listing| listing.daemon == daemon),
                false => None,
            };
            let was_misjudged = was_pruned || predecessor.as_ref().is_some_and(|it| it.was_misjudged);
            facts.extend(was_misjudged.then_some(Fact::Misjudged));
            predecessor.iter().chain([&self.listing]).for_each(|old| directory.retract_facts(old));
            self.listing = Listing::new(daemon.clone());
            directory.publish(&mut self.listing, &facts)?;
            directory.announce(&daemon)?;
            self.is_listed = true;
        }
        let unlisted = self.ranks.iter().copied().filter(|rank| self.listing.ranks.binary_search(rank).is_err());
        let mut facts = Fact::of_ranks(unlisted);
        facts.extend(self.slurm.filter(|_| self.listing.slurm.is_none()).map(Fact::Slurm));
        directory.publish(&mut self.listing, &facts)
    }

    fn keep_key(&mut self) {
        let stamp = || Key::path(&self.directory).metadata().ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        if !self.addresses.is_empty() && (self.keys.borrow().is_none() || stamp() != self.key_stamp) {
            self.key_stamp = stamp();
            // A new `Arc` ends all connections, so a key that has only been made or touched keeps its old one.
            let (daemon, old) = (&self.listing.daemon, self.keys.borrow().clone());
            let kept = |new: Key| old.filter(|old| old.name_of(daemon) == new.name_of(daemon)).unwrap_or(Arc::new(new));
            let key = Key::of(&self.directory).inspect_err(|error| warn!("other hosts get no answer: {error}"));
            self.keys.send_replace(key.ok().map(kept));
        }
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::ids::JobId;
    use mpitask_protocol::wire::DaemonKey;

    use super::*;

    #[test]
    fn the_checks_of_a_large_job_come_to_a_hundred_a_second() {
        let scratch = tempfile::tempdir().unwrap();
        let (directory, daemon) =
            (StateDirectory::at(scratch.path()).unwrap(), DaemonId::here(JobId(1), DaemonKey(0)).unwrap());
        let period = |node: u32| {
            let ranks = (4 * node..4 * node + 4).map(WorldRank).collect();
            ListingWriter { ranks, is_listed: true, ..ListingWriter::new(&directory, &daemon, Vec::new()) }
                .check_period()
        };
        assert_eq!(period(100), CHECK_PERIOD);
        assert!((0..4096).map(|node| 1.0 / period(node).as_secs_f64()).sum::<f64>() < 100.0);
    }

    #[test]
    fn the_daemon_that_makes_the_key_keeps_its_connections_until_the_key_is_replaced() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        let daemon = DaemonId::here(JobId(1), DaemonKey(0)).unwrap();
        let mut writer = ListingWriter::new(&directory, &daemon, vec![([127, 0, 0, 1], 1).into()]);
        let mut check = || {
            writer.keep_key();
            writer.keys.borrow().clone().unwrap()
        };
        let first = check();
        assert!(Arc::ptr_eq(&first, &check()));
        std::fs::remove_file(Key::path(&directory)).unwrap();
        assert!(!Arc::ptr_eq(&first, &check()));
    }
}
