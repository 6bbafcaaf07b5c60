//! Asks many daemons at once, within the limit on descriptors.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mpitask_host::addresses::{MOST_ADDRESSES, own_addresses};
use mpitask_statedir::key::Key;
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, HostId, StateDirectory};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::ask::{self, Failure, Question, REMOTE_PATIENCE, Reply};
use super::dial::{self, Stream};
use super::replace;

/// Descriptors that are left for everything else, and of the rest, those that no kept connection may take.
const RESERVED: u64 = 32;
const CIRCULATING: usize = 32;
/// With more handshakes at once, we would be too slow for the daemons' time limit.
const MOST_SOCKETS: u64 = 4096;
/// A daemon closes a connection that has been idle for twice as long.
const KEPT_FOR: Duration = Duration::from_secs(30);

struct Connection {
    stream: Stream,
    address: SocketAddr,
    used: Instant,
    _socket: OwnedSemaphorePermit,
}

/// What only other hosts need, and takes time to set up.
struct Network {
    own_addresses: Vec<IpAddr>,
    sockets: Arc<Semaphore>,
    most_kept: usize,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// For the next look, which then needs no handshake.
    kept: HashMap<DaemonId, Connection>,
    worked: Option<IpAddr>,
}

pub struct Direct {
    directory: StateDirectory,
    here: HostId,
    network: OnceCell<Arc<Network>>,
}

impl Direct {
    pub fn new(directory: StateDirectory, here: HostId) -> Self {
        Self { directory, here, network: OnceCell::new() }
    }

    /// Gives each answer to `take` as it comes, with the position of its listing. Needs a `LocalSet`.
    pub async fn ask_all(
        &self,
        listings: &[&Listing],
        question: Question,
        mut take: impl FnMut(usize, Result<Reply, Failure>),
    ) {
        let (mut asking, mut key) = (JoinSet::new(), None);
        let ask_here = |position: usize| {
            let key = listings[position].daemon.key;
            async move { (position, ask::on_this_host(key, question).await) }
        };
        for (position, listing) in listings.iter().enumerate() {
            if listing.daemon.host == self.here {
                asking.spawn_local(ask_here(position));
                continue;
            }
            let network = Arc::clone(self.network.get_or_init(|| Arc::new(Network::new())));
            let (entry, addresses) = (listing.daemon.clone(), network.usable(listing, &self.here));
            if addresses.is_empty() {
                take(position, Err(Failure::NotListening));
                continue;
            }
            match key.get_or_insert_with(|| Key::of(&self.directory).map(Rc::new)) {
                Ok(key) => {
                    let key = Rc::clone(key);
                    asking.spawn_local(async move { (position, network.ask(entry, addresses, &key, question).await) });
                }
                Err(error) => take(position, Err(Failure::Other(error.to_string()))),
            }
        }

        let mut lost = Vec::new();
        while let Some(Ok((position, answer))) = asking.join_next().await {
            match answer {
                Err(Failure::Refused) if listings[position].daemon.host == self.here => lost.push(position),
                answer => take(position, answer),
            }
        }
        let replaced = replace::lost_daemons(&self.directory, &lost.iter().map(|it| listings[*it]).collect::<Vec<_>>());
        for (position, replacement) in lost.into_iter().zip(replaced) {
            match replacement {
                Ok(()) => _ = asking.spawn_local(ask_here(position)),
                Err(failure) => take(position, Err(failure)),
            }
        }
        while let Some(Ok((position, answer))) = asking.join_next().await {
            take(
                position,
                answer.map_err(|failure| if failure == Failure::Refused { Failure::Ended } else { failure }),
            );
        }
        if let Some(network) = self.network.get() {
            network.memory().kept.retain(|_, connection| connection.used.elapsed() < KEPT_FOR);
        }
    }
}

impl Network {
    fn new() -> Self {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((256, 256));
        let wanted = hard.min(MOST_SOCKETS).max(soft);
        let limit = setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).map_or(soft, |()| wanted);
        let sockets = limit.min(MOST_SOCKETS).saturating_sub(RESERVED).max(MOST_ADDRESSES as u64) as usize;
        Self {
            own_addresses: own_addresses().into_iter().map(|(_, address)| address).collect(),
            sockets: Arc::new(Semaphore::new(sockets)),
            most_kept: sockets.saturating_sub(CIRCULATING),
            memory: Mutex::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Many hosts have the same address on a private bridge, where ours would refuse in their name.
    fn usable(&self, listing: &Listing, here: &HostId) -> Vec<SocketAddr> {
        let is_ours = |address: &SocketAddr| address.ip().is_loopback() || self.own_addresses.contains(&address.ip());
        let (ours, theirs): (Vec<_>, Vec<_>) =
            listing.addresses.iter().copied().take(MOST_ADDRESSES).partition(is_ours);
        // A container or a renamed host may really be here.
        if theirs.is_empty() && listing.daemon.host.may_share_loopback(here) { ours } else { theirs }
    }

    async fn ask(
        &self,
        entry: DaemonId,
        mut addresses: Vec<SocketAddr>,
        key: &Key,
        question: Question,
    ) -> Result<Reply, Failure> {
        let kept = self.memory().kept.remove(&entry);
        if let Some(connection) = kept {
            match self.converse(&entry, connection, question).await {
                Err(Failure::Refused) => {}
                answer => return answer,
            }
        }
        let closed = |_| Failure::Other("there is no descriptor left".to_owned());
        let mut sockets = Arc::clone(&self.sockets).acquire_many_owned(addresses.len() as u32).await.map_err(closed)?;
        self.memory().worked.into_iter().for_each(|worked| dial::prefer(&mut addresses, worked));
        let (address, stream) = dial::race(&addresses, &entry, key).await.map_err(|failure| {
            if addresses[0].ip().is_loopback() && failure == Failure::Refused { Failure::NotListening } else { failure }
        })?;
        self.memory().worked = Some(address.ip());
        drop(sockets.split(addresses.len() - 1));
        self.converse(&entry, Connection { stream, address, used: Instant::now(), _socket: sockets }, question).await
    }

    async fn converse(
        &self,
        entry: &DaemonId,
        mut connection: Connection,
        question: Question,
    ) -> Result<Reply, Failure> {
        let reply = ask::converse(&mut connection.stream, Vec::new(), question, REMOTE_PATIENCE).await;
        let reply =
            reply.map_err(|error| if error.kind() == ErrorKind::TimedOut { dial::silence() } else { error.into() })?;
        let address = Some(connection.address);
        if self.memory().kept.len() < self.most_kept {
            self.memory().kept.insert(entry.clone(), Connection { used: Instant::now(), ..connection });
        }
        Ok(Reply { address, ..reply })
    }
}
