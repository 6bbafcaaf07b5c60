//! Keeps the daemon listed and its key current. It has a thread of its own, since NFS may hang.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::slurm::SlurmId;
use tokio::sync::watch;

use crate::directory::{Entry, StateDirectory};
use crate::key::Key;
use crate::listing::{Fact, Listing};

/// How often it looks whether its files are still there, and the key the same. NFS answers most of that from
/// its cache.
const CHECK_PERIOD: Duration = Duration::from_secs(5);
/// Ranks that come within this time of one another are listed together.
const BATCH_TIME: Duration = Duration::from_millis(200);

/// `None` while there is no key that may be used.
pub type Keys = watch::Receiver<Option<Arc<Key>>>;

enum Order {
    Add(Option<WorldRank>, Option<SlurmId>),
    Withdraw,
}

pub struct Clerk {
    orders: Sender<Order>,
    thread: JoinHandle<()>,
}

struct Desk {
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

impl Clerk {
    pub fn start(directory: &StateDirectory, entry: &Entry, addresses: Vec<SocketAddr>) -> io::Result<(Self, Keys)> {
        let ((orders, inbox), desk) = (channel(), Desk::new(directory, entry, addresses));
        let current = desk.keys.subscribe();
        Ok((Self { orders, thread: thread::Builder::new().spawn(move || desk.work(&inbox))? }, current))
    }

    pub fn add(&self, rank: Option<WorldRank>, slurm: Option<SlurmId>) {
        let _ = self.orders.send(Order::Add(rank, slurm));
    }

    /// Otherwise the daemon stays listed when the clerk is dropped.
    pub fn withdraw(self) {
        let _ = self.orders.send(Order::Withdraw);
        let _ = self.thread.join();
    }
}

impl Desk {
    fn new(directory: &StateDirectory, entry: &Entry, addresses: Vec<SocketAddr>) -> Self {
        Self {
            directory: directory.clone(),
            addresses,
            ranks: BTreeSet::new(),
            slurm: None,
            listing: Listing::new(entry.clone()),
            is_listed: false,
            keys: watch::Sender::new(None),
            key_stamp: None,
        }
    }

    fn work(mut self, inbox: &Receiver<Order>) {
        let mut pause = Duration::ZERO;
        loop {
            match inbox.recv_timeout(pause) {
                Ok(Order::Withdraw) => return self.directory.prune(&self.listing),
                Err(RecvTimeoutError::Disconnected) => return,
                Ok(Order::Add(rank, slurm)) => {
                    self.ranks.extend(rank);
                    self.slurm = self.slurm.or(slurm);
                    pause = pause.min(BATCH_TIME);
                }
                Err(RecvTimeoutError::Timeout) => {
                    // The home directory may be full. That is tried again, and no reason to stop serving.
                    let _ = self.keep_listed();
                    self.keep_key();
                    pause = CHECK_PERIOD;
                }
            }
        }
    }

    fn keep_listed(&mut self) -> io::Result<()> {
        let (directory, entry) = (&self.directory, self.listing.entry.clone());
        if !self.is_listed || !directory.has(&self.listing) {
            let was_pruned = std::mem::take(&mut self.is_listed);
            let mut facts: Vec<Fact> = self.addresses.iter().copied().map(Fact::Address).collect();
            let predecessor = match directory.is_listed(&entry) {
                true => directory.listings_of(entry.job)?.into_iter().find(|listing| listing.entry == entry),
                false => None,
            };
            let was_misjudged = was_pruned || predecessor.as_ref().is_some_and(|it| it.was_misjudged);
            facts.extend(was_misjudged.then_some(Fact::Misjudged));
            predecessor.iter().chain([&self.listing]).for_each(|old| directory.retract_facts(old));
            self.listing = Listing::new(entry.clone());
            directory.publish(&mut self.listing, &facts)?;
            directory.announce(&entry)?;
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
            let (entry, old) = (&self.listing.entry, self.keys.borrow().clone());
            let kept = |new: Key| old.filter(|old| old.name_of(entry) == new.name_of(entry)).unwrap_or(Arc::new(new));
            self.keys.send_replace(Key::of(&self.directory).ok().map(kept));
        }
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::ids::JobId;
    use mpitask_protocol::wire::DaemonKey;

    use super::*;

    #[test]
    fn the_daemon_that_makes_the_key_keeps_its_connections_until_the_key_is_replaced() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        let entry = Entry::here(JobId(1), DaemonKey(0)).unwrap();
        let mut desk = Desk::new(&directory, &entry, vec![([127, 0, 0, 1], 1).into()]);
        let mut check = || {
            desk.keep_key();
            desk.keys.borrow().clone().unwrap()
        };
        let first = check();
        assert!(Arc::ptr_eq(&first, &check()));
        std::fs::remove_file(Key::path(&directory)).unwrap();
        assert!(!Arc::ptr_eq(&first, &check()));
    }
}
