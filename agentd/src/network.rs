//! The daemon's TCP ports. Anyone on the cluster can connect, so a stranger must cost little and learn nothing.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, spawn_local, yield_now};
use tokio::time::{sleep, timeout};
use tokio_rustls::StartHandshake;

use crate::answer::{Service, Snapshots, answer};
use crate::clerk::{Clerk, Keys};
use crate::directory::{Entry, StateDirectory};
use crate::key::Key;

/// For each of the two halves of a handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(3);
/// For a query to come and its answer to be taken.
const IDLE_TIME: Duration = Duration::from_secs(60);
const MOST_STRANGERS: usize = 64;
const MOST_HANDSHAKES: usize = 32;
const MOST_CLIENTS: usize = 32;

/// Tasks, of which the oldest makes way for a new one. A newcomer is thus never shut out by those that only wait.
struct Room {
    seats: usize,
    tasks: RefCell<VecDeque<AbortHandle>>,
}

impl Room {
    fn new(seats: usize) -> Self {
        Self { seats, tasks: RefCell::default() }
    }

    fn admit(&self, task: impl Future<Output = Option<()>> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        tasks.retain(|task| !task.is_finished());
        tasks.push_back(spawn_local(task).abort_handle());
        if tasks.len() > self.seats {
            tasks.pop_front().inspect(|oldest| oldest.abort());
        }
    }
}

struct Door {
    entry: Entry,
    keys: Keys,
    service: Rc<Service>,
    /// They have not yet called the daemon by its name; have, but have not proved the key; have proved it.
    strangers: Room,
    handshakes: Room,
    clients: Room,
}

/// Listens on those of `addresses` that can be bound, and lists the daemon. It serves for as long as the current
/// `LocalSet` runs.
pub fn open(
    directory: &StateDirectory,
    entry: &Entry,
    addresses: &[IpAddr],
    snapshots: Snapshots,
) -> io::Result<Clerk> {
    offer(directory, entry, addresses, Rc::new(Service { snapshots, surveyor: None }))
}

pub(crate) fn offer(
    directory: &StateDirectory,
    entry: &Entry,
    addresses: &[IpAddr],
    service: Rc<Service>,
) -> io::Result<Clerk> {
    let bind = |address: &IpAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.bind(SocketAddr::new(*address, 0))?;
        socket.listen(1024)
    };
    let listeners: Vec<TcpListener> = addresses.iter().flat_map(bind).collect();
    let (clerk, keys) = Clerk::start(directory, entry, listeners.iter().flat_map(TcpListener::local_addr).collect())?;
    let [strangers, handshakes, clients] = [MOST_STRANGERS, MOST_HANDSHAKES, MOST_CLIENTS].map(Room::new);
    let door = Rc::new(Door { entry: entry.clone(), keys, service, strangers, handshakes, clients });
    listeners.into_iter().for_each(|listener| _ = spawn_local(accept(listener, Rc::clone(&door))));
    Ok(clerk)
}

async fn accept(listener: TcpListener, door: Rc<Door>) {
    // The daemon is listed a moment before its key has been read.
    let _ = door.keys.clone().changed().await;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => door.strangers.admit(hear_name(stream, Rc::clone(&door))),
            // Out of descriptors, most likely; trying again at once would spin.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
        yield_now().await;
    }
}

async fn hear_name(stream: TcpStream, door: Rc<Door>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (mut acceptor, mut bytes) = (Acceptor::default(), [0; 2048]);
    let hello = timeout(HANDSHAKE_TIME, async {
        loop {
            stream.readable().await.ok()?;
            let mut fresh = match stream.try_read(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                read => &bytes[..read.ok().filter(|length| *length > 0)?],
            };
            while !fresh.is_empty() {
                acceptor.read_tls(&mut fresh).ok()?;
            }
            // tokio-rustls would answer nonsense with an alert.
            if let Some(hello) = acceptor.accept().ok()? {
                return Some(hello);
            }
        }
    });
    let hello = hello.await.ok()??;
    let key = door.keys.borrow().clone()?;
    // Hashed, so that the time that the comparison takes says nothing of the name.
    let hashed = |name: &str| ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    if hashed(hello.client_hello().server_name()?).as_ref() == hashed(&key.name_of(&door.entry)).as_ref() {
        door.handshakes.admit(hear_proof(StartHandshake::from_parts(hello, stream), key, Rc::clone(&door)));
    }
    Some(())
}

async fn hear_proof(start: StartHandshake<TcpStream>, key: Arc<Key>, door: Rc<Door>) -> Option<()> {
    let mut stream = timeout(HANDSHAKE_TIME, start.into_stream(Arc::clone(&key.server))).await.ok()?.ok()?;
    let (keys, service) = (door.keys.clone(), Rc::clone(&door.service));
    let is_current = move || keys.borrow().as_ref().is_some_and(|now| Arc::ptr_eq(now, &key));
    door.clients.admit(async move {
        while is_current() {
            timeout(IDLE_TIME, answer(&mut stream, &service)).await.ok()?.ok()?;
        }
        Some(())
    });
    Some(())
}
