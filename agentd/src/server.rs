//! The daemon's socket: registrations from ranks and queries from clients, of its own user only.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use mpitask_protocol::wire::{ASK, Header, QUERY_LIMIT, Query, REGISTER};
use nix::sys::socket::{getsockopt, sockopt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::postmortem::Coroner;
use crate::ranks::Ranks;
use crate::system;

/// The resolution of every duration that mpitask shows.
const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
const EXIT_CHECK_PERIOD: Duration = Duration::from_secs(1);
const OPENING_TIME: Duration = Duration::from_secs(5);
/// A scheduler signals the daemon along with the ranks, whose end it should still see and save.
const NOTICE: Duration = Duration::from_secs(3);

struct Daemon {
    ranks: RefCell<Ranks>,
    /// Connections that have not said yet whether they are a rank's.
    opening: Cell<usize>,
    changed: Notify,
}

/// Gives the socket back, still open, unless it was told to leave before the ranks have.
pub async fn serve(
    listener: std::os::unix::net::UnixListener,
    ranks: Ranks,
    mut coroner: Coroner<'_>,
) -> io::Result<Option<std::os::unix::net::UnixListener>> {
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let daemon = Rc::new(Daemon { ranks: RefCell::new(ranks), opening: Cell::new(0), changed: Notify::new() });
    let [mut samples, mut exit_checks] = [SAMPLE_PERIOD, EXIT_CHECK_PERIOD].map(|period| {
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        ticks
    });
    let mut terminations = signal(SignalKind::terminate())?;
    let mut dismissal = pin!(async {
        terminations.recv().await;
        sleep(NOTICE).await;
    });
    // Whoever started us has already connected, and must be heard before the job counts as over.
    let _ = timeout(OPENING_TIME, accept(&listener, &daemon)).await;
    while daemon.opening.get() > 0 || !daemon.ranks.borrow().all_exited() {
        tokio::select! {
            () = accept(&listener, &daemon) => {}
            _ = samples.tick() => daemon.ranks.borrow_mut().sample(),
            _ = exit_checks.tick() => daemon.ranks.borrow_mut().look_for_exits(),
            () = daemon.changed.notified() => {}
            () = &mut dismissal => return Ok(None),
        }
        coroner.attend(&mut daemon.ranks.borrow_mut());
    }
    listener.into_std().map(Some)
}

async fn accept(listener: &UnixListener, daemon: &Rc<Daemon>) {
    let Ok((stream, _)) = listener.accept().await else {
        // Out of descriptors, most likely; trying again at once would spin.
        return sleep(SAMPLE_PERIOD).await;
    };
    // Anyone can connect to an abstract socket.
    if let Some(peer) = stream.peer_cred().ok().filter(|peer| peer.uid() == nix::unistd::geteuid().as_raw()) {
        daemon.opening.set(daemon.opening.get() + 1);
        tokio::task::spawn_local(converse(stream, peer.pid().unwrap_or(0) as u32, Rc::clone(daemon)));
    }
}

async fn converse(mut stream: UnixStream, pid: u32, daemon: Rc<Daemon>) {
    let receive = stream.async_io(Interest::READABLE, || system::receive_opening(stream.as_raw_fd()));
    let opening = timeout(OPENING_TIME, receive).await;
    daemon.opening.set(daemon.opening.get() - 1);
    daemon.changed.notify_one();
    match opening {
        Ok(Ok((REGISTER, Some(region)))) => {
            daemon.ranks.borrow_mut().add(pid, &region, getsockopt(&stream, sockopt::PeerPidfd).ok());
            drop(region);
            follow_rank(stream, pid, &daemon).await;
        }
        Ok(Ok((ASK, _))) => while answer(&mut stream, &daemon).await.is_ok() {},
        _ => {}
    }
}

async fn follow_rank(mut stream: UnixStream, pid: u32, daemon: &Daemon) {
    daemon.ranks.borrow_mut().set_connected(pid, true);
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    daemon.ranks.borrow_mut().set_connected(pid, false);
    // A process closes its descriptors a moment before it is gone. It may also just have closed them.
    for pause in (0..8).map(|attempt| Duration::from_millis(1 << attempt)) {
        if daemon.ranks.borrow_mut().has_exited(pid) {
            break;
        }
        sleep(pause).await;
    }
    daemon.ranks.borrow_mut().note_survival(pid);
    daemon.changed.notify_one();
}

async fn answer(stream: &mut UnixStream, daemon: &Daemon) -> io::Result<()> {
    let mut header = [0; Header::SIZE];
    stream.read_exact(&mut header).await?;
    let Header { encoding, length } = Header::parse(header, QUERY_LIMIT).map_err(io::Error::other)?;
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    let Some(encoding) = encoding else {
        return stream.write_all(&[0; Header::SIZE]).await;
    };
    let query: Query = encoding.decode(&body).map_err(io::Error::other)?;
    let snapshot = daemon.ranks.borrow_mut().snapshot(&query);
    stream.write_all(&encoding.frame(&snapshot).map_err(io::Error::other)?).await
}
