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
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Identity;
use mpitask_protocol::wire::{ASK, FAREWELL, LastWords, REGISTER};
use mpitask_statedir::latest::LatestJob;
use mpitask_statedir::{DaemonId, StateDirectory, watched};
use nix::sys::socket::{getsockopt, sockopt};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use crate::answer::{ACCEPT_PAUSE, ClientConnection, Service};
use crate::keeper::Keeper;
use crate::machine::MachineReader;
use crate::ranks::Ranks;
use crate::registration::Registration;
use crate::{network, profile, system};

const SAMPLES_PER_EXIT_CHECK: u32 = 10;
const OPENING_TIME: Duration = Duration::from_secs(5);
/// The ranks may have got SIGTERM too, and the daemon should still see and keep their end.
const NOTICE: Duration = Duration::from_secs(3);
/// A rank that lives so long after it has announced an abort has not aborted.
const ABORT_TIME: Duration = Duration::from_secs(10);

struct Daemon {
    job: JobId,
    directory: StateDirectory,
    ranks: Rc<RefCell<Ranks>>,
    keeper: Rc<Keeper>,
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
    let is_scheduled = std::env::var_os(environment::SCHEDULED).is_some();
    let keeper = Rc::new(Keeper::new(Rc::clone(&ranks), directory, id, is_scheduled));
    let service =
        Rc::new(Service { ranks: Rc::clone(&ranks), machine: MachineReader::default(), keeper: Rc::clone(&keeper) });
    let registration = network::listen(directory, id, &addresses_to_listen_on(), Rc::clone(&service))?;
    ranks.borrow().identities().for_each(|identity| registration.add(identity.rank, identity.slurm));
    let daemon = Rc::new(Daemon {
        job: id.job,
        directory: directory.clone(),
        ranks,
        keeper,
        service,
        registration: RefCell::new(Some(registration)),
        opening: Cell::new(0),
        changed: Notify::new(),
    });
    let sampled = Rc::clone(&daemon.ranks);
    spawn_local(async move {
        if let Err(error) = profile::timer::run(|tick| sampled.borrow_mut().sample_profiles(tick)).await {
            warn!("cannot sample the ranks for a profile: {error}");
        }
    });
    let (mut next_sample, mut samples) = (pin!(sleep(Duration::ZERO)), 0u32);
    let mut terminations = signal(SignalKind::terminate())?;
    let terminated = Rc::clone(&daemon);
    let mut termination = spawn_local(async move {
        terminations.recv().await;
        if is_scheduled {
            terminated.keeper.hear_termination().await;
            // The ranks may take long to write a checkpoint, and the scheduler will kill whatever is left.
            return std::future::pending().await;
        }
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
            _ = &mut termination => return Ok(()),
        }
        daemon.keeper.look();
    }
    // Whoever sees the daemon withdrawn may read its last answer and the crash.
    let level = if std::env::var_os(mpitask_protocol::environment::CHECK).is_some() {
        Level::Everything
    } else {
        Level::Profile
    };
    if let Err(error) = watched::leave_last_answer(directory, id, || daemon.ranks.borrow_mut().snapshot(&level.into()))
    {
        warn!("cannot leave the last answer for `mpitask profile` or `check`: {error}");
    }
    daemon.keeper.finish().await;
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
        spawn_local(handle_connection(stream, peer.pid().unwrap_or(0) as u32, Rc::clone(daemon)));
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
                if identity.rank.is_none_or(|rank| rank == WorldRank(0)) && !identity.spawned {
                    lead(&daemon, identity);
                }
            }
            drop(region);
            follow_rank(stream, pid, &daemon).await;
        }
        Ok(Ok((ASK, _))) => {
            let mut client = ClientConnection::new(stream);
            while client.answer(&*daemon.service).await.is_ok() {}
        }
        Ok(Ok((REGISTER, None))) => warn!("refused the rank with pid {pid}: its region has not come with it"),
        Ok(Err(error)) => warn!("cannot read what pid {pid} has sent: {error}"),
        // A client has hung up, or has stayed silent.
        Ok(Ok(_)) | Err(_) => {}
    }
}

/// What one daemon does for the whole job.
fn lead(daemon: &Daemon, identity: &Identity) {
    let slurm = identity.slurm;
    let latest = LatestJob { job: daemon.job, name: identity.name.clone(), slurm, started: identity.started };
    let (directory, keeper) = (daemon.directory.clone(), Rc::clone(&daemon.keeper));
    // Nothing waits for this thread, since the directory may be slow.
    let _ = std::thread::Builder::new().spawn(move || {
        if let Err(error) = latest.write(&directory) {
            warn!("cannot note the job in {}: {error}", directory.path().display());
        }
        crate::registration::mark_shim_as_used(&directory);
        directory.tidy();
    });
    slurm.map(|slurm| spawn_local(async move { keeper.await_time_limit(slurm.job).await }));
}

/// `None` if the rank has sent something else.
async fn last_words(stream: &mut UnixStream, kind: u8) -> Option<LastWords> {
    let mut rest = [0; LastWords::REST];
    LastWords::from_bytes(kind, rest)?;
    stream.read_exact(&mut rest).await.ok()?;
    LastWords::from_bytes(kind, rest)
}

async fn follow_rank(mut stream: UnixStream, pid: u32, daemon: &Rc<Daemon>) {
    daemon.ranks.borrow_mut().set_connected(pid, true);
    while let Ok(byte) = stream.read_u8().await {
        let words = last_words(&mut stream, byte).await;
        if let Some(words) = words {
            daemon.keeper.hear_last_words(pid, words).await;
        }
        let has_ended = match words {
            Some(LastWords::Signal { .. } | LastWords::Exit { .. }) => {
                daemon.ranks.borrow_mut().let_go(pid);
                true
            }
            Some(LastWords::Abort | LastWords::Error) => {
                let _ = stream.try_write(&[byte]);
                let daemon = Rc::clone(daemon);
                spawn_local(async move {
                    sleep(ABORT_TIME).await;
                    daemon.ranks.borrow_mut().reprieve(pid);
                });
                false
            }
            None => byte == FAREWELL && daemon.ranks.borrow_mut().end_if_finalized(pid),
        };
        if has_ended {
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
