//! The daemon's socket: registrations from ranks and queries from clients, of its own user only.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use log::warn;
use mpitask_host::addresses::{Listen, own_addresses};
use mpitask_protocol::environment;
use mpitask_protocol::wire::{ASK, FAREWELL, REGISTER};
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::sys::socket::{getsockopt, sockopt};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::answer::{ACCEPT_PAUSE, ClientConnection, Service, Snapshots};
use crate::crash_writer::CrashWriter;
use crate::machine::MachineReader;
use crate::ranks::Ranks;
use crate::registration::Registration;
use crate::{network, system};

const SAMPLES_PER_EXIT_CHECK: u32 = 10;
const OPENING_TIME: Duration = Duration::from_secs(5);
/// A scheduler signals the daemon along with the ranks, whose end the daemon should still see and save.
const NOTICE: Duration = Duration::from_secs(3);

struct Daemon {
    ranks: Rc<RefCell<Ranks>>,
    service: Rc<Service>,
    /// `None` once the daemon is withdrawn.
    registration: RefCell<Option<Registration>>,
    /// Connections that have not said yet whether they are a rank's.
    opening: Cell<usize>,
    changed: Notify,
}

/// A daemon that is told to leave before its ranks have stays listed, and the next client starts a successor.
pub async fn serve(
    listener: std::os::unix::net::UnixListener,
    ranks: Ranks,
    directory: &StateDirectory,
    id: &DaemonId,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, ranks) = (UnixListener::from_std(listener)?, Rc::new(RefCell::new(ranks)));
    let served = Rc::clone(&ranks);
    let snapshots: Snapshots = Rc::new(move |query| served.borrow_mut().snapshot(query));
    let service = Rc::new(Service { snapshots, machine: Some(MachineReader::default()) });
    let registration = network::listen(directory, id, &addresses_to_listen_on(), Rc::clone(&service))?;
    ranks.borrow().identities().for_each(|identity| registration.add(identity.rank, identity.slurm));
    let daemon = Rc::new(Daemon {
        ranks,
        service,
        registration: RefCell::new(Some(registration)),
        opening: Cell::new(0),
        changed: Notify::new(),
    });
    let mut crash_writer = CrashWriter::new(directory, id);
    let (mut next_sample, mut samples) = (pin!(sleep(Duration::ZERO)), 0u32);
    let mut terminations = signal(SignalKind::terminate())?;
    let mut termination = pin!(async {
        terminations.recv().await;
        sleep(NOTICE).await;
    });
    // Whoever started us has already connected, and must be heard before the job counts as over.
    let _ = timeout(OPENING_TIME, accept(&listener, &daemon)).await;
    while daemon.opening.get() > 0 || !daemon.ranks.borrow_mut().is_over() {
        tokio::select! {
            () = accept(&listener, &daemon) => {}
            () = &mut next_sample => {
                let mut ranks = daemon.ranks.borrow_mut();
                ranks.sample();
                if samples.is_multiple_of(SAMPLES_PER_EXIT_CHECK) {
                    ranks.look_for_exits();
                }
                samples = samples.wrapping_add(1);
                next_sample.as_mut().reset(Instant::now() + ranks.sample_period());
            }
            () = daemon.changed.notified() => {}
            () = &mut termination => return Ok(()),
        }
        crash_writer.save_if_due(&mut daemon.ranks.borrow_mut());
    }
    // Whoever sees the daemon withdrawn may read the crash.
    drop(crash_writer);
    // The daemon withdraws while the socket is still ours, so that no successor's files are removed.
    daemon.registration.take().into_iter().for_each(Registration::withdraw);
    Ok(())
}

fn addresses_to_listen_on() -> Vec<IpAddr> {
    let setting = Listen::from_environment().inspect_err(|error| warn!("{error}")).unwrap_or(Listen::Off);
    let addresses = setting.among(own_addresses());
    if addresses.is_empty() && matches!(setting, Listen::Network(_) | Listen::Interface(_)) {
        warn!("other hosts get no answer: {} matches no address of this host", environment::LISTEN);
    }
    addresses
}

async fn accept(listener: &UnixListener, daemon: &Rc<Daemon>) {
    let stream = match listener.accept().await {
        Ok((stream, _)) => stream,
        Err(error) => {
            warn!("cannot accept a connection from this host: {error}");
            return sleep(ACCEPT_PAUSE).await;
        }
    };
    // Anyone can connect to an abstract socket.
    if let Some(peer) = stream.peer_cred().ok().filter(|peer| peer.uid() == nix::unistd::geteuid().as_raw()) {
        daemon.opening.set(daemon.opening.get() + 1);
        tokio::task::spawn_local(handle_connection(stream, peer.pid().unwrap_or(0) as u32, Rc::clone(daemon)));
    } else {
        warn!("refused a connection from another user");
    }
}

async fn handle_connection(stream: UnixStream, pid: u32, daemon: Rc<Daemon>) {
    let receive = stream.async_io(Interest::READABLE, || system::receive_opening(stream.as_raw_fd()));
    let opening = timeout(OPENING_TIME, receive).await;
    daemon.opening.set(daemon.opening.get() - 1);
    daemon.changed.notify_one();
    match opening {
        Ok(Ok((REGISTER, Some(region)))) => {
            if let Some(identity) =
                daemon.ranks.borrow_mut().add(pid, &region, getsockopt(&stream, sockopt::PeerPidfd).ok())
            {
                daemon
                    .registration
                    .borrow()
                    .iter()
                    .for_each(|registration| registration.add(identity.rank, identity.slurm));
            }
            drop(region);
            follow_rank(stream, pid, &daemon).await;
        }
        Ok(Ok((ASK, _))) => {
            let mut client = ClientConnection::new(stream);
            while client.answer(&daemon.service).await.is_ok() {}
        }
        Ok(Ok((REGISTER, None))) => warn!("refused the rank with pid {pid}: its region has not come with it"),
        Ok(Err(error)) => warn!("cannot read what pid {pid} has sent: {error}"),
        // A client has hung up, or has stayed silent.
        Ok(Ok(_)) | Err(_) => {}
    }
}

async fn follow_rank(mut stream: UnixStream, pid: u32, daemon: &Daemon) {
    daemon.ranks.borrow_mut().set_connected(pid, true);
    while let Ok(byte) = stream.read_u8().await {
        if byte == FAREWELL && daemon.ranks.borrow_mut().end_if_finalized(pid) {
            daemon.changed.notify_one();
            // The last rank is held until the daemon has withdrawn and left.
            if daemon.ranks.borrow().all_exited() {
                std::mem::forget(stream);
            }
            return;
        }
    }
    daemon.ranks.borrow_mut().set_connected(pid, false);
    // A process closes its descriptors a moment before it is gone. But a live process may close them too.
    for pause in (0..8).map(|attempt| Duration::from_millis(1 << attempt)) {
        if daemon.ranks.borrow_mut().has_exited(pid) {
            break;
        }
        sleep(pause).await;
    }
    daemon.ranks.borrow_mut().note_survival(pid);
    daemon.changed.notify_one();
}
