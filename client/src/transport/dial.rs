//! Connects to a daemon on another host, which may have an address on each of several networks.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use mpitask_statedir::DaemonId;
use mpitask_statedir::key::Key;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::ask::{REMOTE_PATIENCE, remote_silence};
use super::reply::Failure;

/// How long one address is given before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(50);
/// How long the others are waited for, once an address has refused.
const AFTER_REFUSAL: Duration = Duration::from_millis(500);

pub type Stream = TlsStream<TcpStream>;

/// Puts first the addresses that are most like one that has worked.
pub fn prefer(addresses: &mut [SocketAddr], worked: IpAddr) {
    addresses.sort_by_key(|address| match (address.ip(), worked) {
        (IpAddr::V4(ours), IpAddr::V4(theirs)) => u128::from(ours.to_bits() ^ theirs.to_bits()).checked_ilog2(),
        (IpAddr::V6(ours), IpAddr::V6(theirs)) => (ours.to_bits() ^ theirs.to_bits()).checked_ilog2(),
        _ => Some(u32::MAX),
    });
}

/// The first connection on which the daemon has proved its identity. Another host may answer at one of its addresses.
pub async fn race(addresses: &[SocketAddr], daemon: &DaemonId, key: &Key) -> Result<(SocketAddr, Stream), Failure> {
    let name = ServerName::try_from(key.name_of(daemon)).map_err(|error| Failure::Other(error.to_string()))?;
    let (mut attempts, mut untried) = (JoinSet::new(), addresses.iter().copied());
    let (mut failures, mut give_up) = (Vec::new(), None);
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(attempt(address, name.clone(), TlsConnector::from(Arc::clone(&key.client))));
        }
        let until = if untried.len() > 0 { Some(Instant::now() + HEAD_START) } else { give_up };
        let finished = match until {
            Some(until) => timeout_at(until, attempts.join_next()).await.ok().flatten(),
            None => attempts.join_next().await,
        };
        match finished {
            Some(Ok(Ok(connection))) => return Ok(connection),
            Some(Ok(Err(failure))) => {
                give_up = give_up.or((failure == Failure::Refused).then(|| Instant::now() + AFTER_REFUSAL));
                failures.push(failure);
            }
            _ if untried.len() > 0 => {}
            _ => break,
        }
    }
    // The failure that came nearest to the daemon says most.
    let distance = |failure: &Failure| (matches!(failure, Failure::Unreachable(_)), *failure == Failure::Refused);
    Err(failures.into_iter().min_by_key(distance).unwrap_or(Failure::NotListening))
}

async fn attempt(
    address: SocketAddr,
    name: ServerName<'static>,
    connector: TlsConnector,
) -> Result<(SocketAddr, Stream), Failure> {
    let stream = match timeout(REMOTE_PATIENCE, TcpStream::connect(address)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return Err(Failure::Refused),
        Ok(Err(error)) => return Err(Failure::Unreachable(error.kind().to_string())),
        Err(_) => return Err(Failure::Unreachable(format!("no reply in {REMOTE_PATIENCE:?}"))),
    };
    stream.set_nodelay(true)?;
    let stranger = |_| Failure::Other("what listens at its address has another key, or is another program".to_owned());
    let stream = timeout(REMOTE_PATIENCE, connector.connect(name, stream)).await.map_err(|_| remote_silence())?;
    Ok((address, stream.map_err(stranger)?))
}
