//! The daemon's TCP ports. Anyone on the cluster can connect, so a stranger must cost little and learn nothing.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use log::warn;
use mpitask_statedir::key::Key;
use mpitask_statedir::{DaemonId, StateDirectory};
use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, spawn_local, yield_now};
use tokio::time::{sleep, timeout};
use tokio_rustls::StartHandshake;

use crate::answer::{ACCEPT_PAUSE, Answers, ClientConnection};
use crate::registration::{CurrentKey, Registration};

/// The time for each of the two halves of a handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(3);
/// The time for a query to come and its answer to be taken.
const IDLE_TIME: Duration = Duration::from_secs(60);
const MOST_STRANGERS: usize = 64;
const MOST_HANDSHAKES: usize = 32;
const MOST_CLIENTS: usize = 32;

/// Tasks, of which the oldest makes way for a new one. A newcomer is thus never shut out by those that only wait.
struct TaskPool {
    capacity: usize,
    tasks: RefCell<VecDeque<AbortHandle>>,
}

impl TaskPool {
    fn new(capacity: usize) -> Self {
        Self { capacity, tasks: RefCell::default() }
    }

    fn spawn(&self, task: impl Future<Output = Option<()>> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        tasks.retain(|task| !task.is_finished());
        tasks.push_back(spawn_local(task).abort_handle());
        if tasks.len() > self.capacity {
            tasks.pop_front().inspect(|oldest| oldest.abort());
        }
    }
}

struct TlsServer<A> {
    daemon: DaemonId,
    keys: CurrentKey,
    service: Rc<A>,
    /// Connections that have not yet called the daemon by its name.
    strangers: TaskPool,
    /// Connections that know the name, and have not yet proved that they have the key.
    handshakes: TaskPool,
    /// Connections that have proved both.
    clients: TaskPool,
}

/// Listens on those of `addresses` that can be bound, and lists the daemon. It answers for as long as the current
/// `LocalSet` runs.
pub fn listen(
    directory: &StateDirectory,
    daemon: &DaemonId,
    addresses: &[IpAddr],
    service: Rc<impl Answers>,
) -> io::Result<Registration> {
    let bind = |address: &IpAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.bind(SocketAddr::new(*address, 0))?;
        socket.listen(1024)
    };
    let try_bind = |address| bind(address).inspect_err(|error| warn!("cannot listen on {address}: {error}"));
    let listeners: Vec<TcpListener> = addresses.iter().flat_map(try_bind).collect();
    let (registration, keys) =
        Registration::start(directory, daemon, listeners.iter().flat_map(TcpListener::local_addr).collect())?;
    let [strangers, handshakes, clients] = [MOST_STRANGERS, MOST_HANDSHAKES, MOST_CLIENTS].map(TaskPool::new);
    let server = Rc::new(TlsServer { daemon: daemon.clone(), keys, service, strangers, handshakes, clients });
    listeners.into_iter().for_each(|listener| _ = spawn_local(accept(listener, Rc::clone(&server))));
    Ok(registration)
}

async fn accept(listener: TcpListener, server: Rc<TlsServer<impl Answers>>) {
    // The daemon is listed a moment before its key has been read.
    let _ = server.keys.clone().changed().await;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => server.strangers.spawn(check_name(stream, Rc::clone(&server))),
            Err(error) => {
                warn!("cannot accept a connection from another host: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
        yield_now().await;
    }
}

async fn check_name(stream: TcpStream, server: Rc<TlsServer<impl Answers>>) -> Option<()> {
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
    let key = server.keys.borrow().clone()?;
    // Hashed, so that the time that the comparison takes says nothing of the name.
    let hashed = |name: &str| ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    if hashed(hello.client_hello().server_name()?).as_ref() == hashed(&key.name_of(&server.daemon)).as_ref() {
        server.handshakes.spawn(check_key(StartHandshake::from_parts(hello, stream), key, Rc::clone(&server)));
    }
    Some(())
}

async fn check_key(start: StartHandshake<TcpStream>, key: Arc<Key>, server: Rc<TlsServer<impl Answers>>) -> Option<()> {
    // A client tries all addresses at once and drops the slower connections, so a broken handshake is not logged.
    let stream = timeout(HANDSHAKE_TIME, start.into_stream(Arc::clone(&key.server))).await.ok()?.ok()?;
    let (keys, service) = (server.keys.clone(), Rc::clone(&server.service));
    let is_current = move || keys.borrow().as_ref().is_some_and(|now| Arc::ptr_eq(now, &key));
    server.clients.spawn(async move {
        let mut client = ClientConnection::new(stream);
        while is_current() {
            timeout(IDLE_TIME, client.answer(&*service)).await.ok()?.ok()?;
        }
        Some(())
    });
    Some(())
}
