//! Asks many daemons at once, within the limit on descriptors.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use mpitask_host::addresses::{MOST_ADDRESSES, own_addresses};
use mpitask_protocol::wire::Query;
use mpitask_statedir::key::Key;
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, HostId, StateDirectory};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::ask::{self, EncodedAnswer};
use super::dial::{self, Stream};
use super::replace;
use super::reply::Failure;

/// Descriptors that are left for everything else, and of the rest, those that no kept connection may take.
const RESERVED: u64 = 32;
const CIRCULATING: usize = 32;
/// With more handshakes at once, the client would be too slow for the daemons' time limit.
const MOST_SOCKETS: u64 = 4096;
const MOST_UNDECODED: usize = 64;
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
    /// For answers that have been read and not yet decoded.
    room: Arc<Semaphore>,
    most_kept: usize,
    kept: Mutex<KeptConnections>,
}

#[derive(Default)]
struct KeptConnections {
    /// For the next look, which then needs no handshake.
    by_daemon: HashMap<DaemonId, Connection>,
    /// The latest address at which a daemon answered. Other daemons most likely do on the same network.
    last_address: Option<IpAddr>,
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
        query: Query,
        mut take: impl FnMut(usize, Result<EncodedAnswer, Failure>),
    ) {
        let (mut asking, mut key) = (JoinSet::new(), None);
        let ask_here = |position: usize| {
            let key = listings[position].daemon.key;
            async move { (position, ask::on_this_host(key, query).await) }
        };
        for (position, listing) in listings.iter().enumerate() {
            if listing.daemon.host == self.here {
                asking.spawn_local(ask_here(position));
                continue;
            }
            let network = Arc::clone(self.network.get_or_init(|| Arc::new(Network::new())));
            let (daemon, addresses) = (listing.daemon.clone(), network.usable(listing, &self.here));
            if addresses.is_empty() {
                take(position, Err(Failure::NotListening));
                continue;
            }
            match key.get_or_insert_with(|| Key::of(&self.directory).map(Rc::new)) {
                Ok(key) => {
                    let key = Rc::clone(key);
                    asking.spawn_local(async move { (position, network.ask(daemon, addresses, &key, query).await) });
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
            network.kept().by_daemon.retain(|_, connection| connection.used.elapsed() < KEPT_FOR);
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
            room: Arc::new(Semaphore::new(MOST_UNDECODED)),
            most_kept: sockets.saturating_sub(CIRCULATING),
            kept: Mutex::default(),
        }
    }

    fn kept(&self) -> MutexGuard<'_, KeptConnections> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Many hosts have the same address on a private bridge, where this host would refuse in their name.
    fn usable(&self, listing: &Listing, here: &HostId) -> Vec<SocketAddr> {
        let is_ours = |address: &SocketAddr| address.ip().is_loopback() || self.own_addresses.contains(&address.ip());
        let (ours, theirs): (Vec<_>, Vec<_>) =
            listing.addresses.iter().copied().take(MOST_ADDRESSES).partition(is_ours);
        // A container or a renamed host may really be here.
        if theirs.is_empty() && listing.daemon.host.may_share_loopback(here) { ours } else { theirs }
    }

    async fn ask(
        &self,
        daemon: DaemonId,
        mut addresses: Vec<SocketAddr>,
        key: &Key,
        query: Query,
    ) -> Result<EncodedAnswer, Failure> {
        let kept = self.kept().by_daemon.remove(&daemon);
        if let Some(connection) = kept {
            match self.converse(&daemon, connection, query).await {
                Err(Failure::Refused) => {}
                answer => return answer,
            }
        }
        let closed = |_| Failure::Other("there is no descriptor left".to_owned());
        let mut sockets = Arc::clone(&self.sockets).acquire_many_owned(addresses.len() as u32).await.map_err(closed)?;
        self.kept().last_address.into_iter().for_each(|worked| dial::prefer(&mut addresses, worked));
        let (address, stream) = dial::race(&addresses, &daemon, key).await.map_err(|failure| {
            if addresses[0].ip().is_loopback() && failure == Failure::Refused { Failure::NotListening } else { failure }
        })?;
        self.kept().last_address = Some(address.ip());
        drop(sockets.split(addresses.len() - 1));
        self.converse(&daemon, Connection { stream, address, used: Instant::now(), _socket: sockets }, query).await
    }

    async fn converse(
        &self,
        daemon: &DaemonId,
        mut connection: Connection,
        query: Query,
    ) -> Result<EncodedAnswer, Failure> {
        let answer = ask::on_other_host(&mut connection.stream, connection.address, query, &self.room).await?;
        // Only a further read makes rustls shrink its buffer, which is otherwise 30 KB for each node.
        let is_idle = connection.stream.read_u8().now_or_never().is_none();
        if is_idle && self.kept().by_daemon.len() < self.most_kept {
            self.kept().by_daemon.insert(daemon.clone(), Connection { used: Instant::now(), ..connection });
        }
        Ok(answer)
    }
}
