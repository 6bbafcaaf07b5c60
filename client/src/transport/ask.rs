//! One query to one daemon, on any kind of connection.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mpitask_protocol::codec;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::frames::{ANSWER_LIMIT, Frame, FrameStream};
use mpitask_protocol::wire::{ASK, DaemonKey, Query, TRACING_TIME, summary};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::dial::Stream;
use super::reply::Failure;

/// How long a daemon may be silent. A deadline for the whole answer would count the time that is spent on other
/// daemons.
const LOCAL_PATIENCE: Duration = Duration::from_millis(2500);
pub const REMOTE_PATIENCE: Duration = Duration::from_secs(2);

/// A gateway passes an answer on without decoding it.
pub struct EncodedAnswer {
    pub body: Bytes,
    /// `None` on the daemon's own host.
    pub address: Option<SocketAddr>,
    /// Lets the next answer in when this one is dropped.
    pub(super) _room: Option<OwnedSemaphorePermit>,
}

impl EncodedAnswer {
    pub fn decode(&self, decoder: &summary::Decoder) -> Result<NodeSnapshot, Failure> {
        let unreadable = |error| Failure::Other(format!("its answer cannot be read: {error}"));
        decoder.decode(&self.body).map_err(unreadable)
    }
}

pub fn remote_silence() -> Failure {
    Failure::Other(format!("the daemon was silent for {REMOTE_PATIENCE:?}: it is stopped, or its host is cut off"))
}

fn local_silence() -> Failure {
    Failure::Other(format!("its daemon was silent for {LOCAL_PATIENCE:?}; if it is stopped, continue or kill it"))
}

pub async fn on_this_host(key: DaemonKey, query: Query) -> Result<EncodedAnswer, Failure> {
    let connect = timeout(LOCAL_PATIENCE, UnixStream::connect(format!("\0{}", key.name()))).await;
    let mut stream = connect.map_err(io::Error::from)??;
    // Anyone can bind an abstract name.
    if stream.peer_cred()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(Failure::Other("another user holds its socket".to_owned()));
    }
    stream.write_u8(ASK).await?;
    let exchange = async {
        send(&mut stream, query, LOCAL_PATIENCE).await?;
        receive(&mut stream, query, LOCAL_PATIENCE).await
    };
    Ok(EncodedAnswer { body: body_of(exchange.await, local_silence)?, address: None, _room: None })
}

/// The answer is read only once there is `room` for it. Until then it takes none of our memory, and a silent node takes no room.
pub async fn on_other_host(
    stream: &mut Stream,
    address: SocketAddr,
    query: Query,
    room: &Arc<Semaphore>,
) -> Result<EncodedAnswer, Failure> {
    let mut permit = None;
    let exchange = async {
        send(&mut *stream, query, REMOTE_PATIENCE).await?;
        timeout(with_tracing(REMOTE_PATIENCE, query), stream.get_ref().0.peek(&mut [0])).await??;
        permit = Arc::clone(room).acquire_owned().await.ok();
        receive(stream, query, REMOTE_PATIENCE).await
    };
    Ok(EncodedAnswer { body: body_of(exchange.await, remote_silence)?, address: Some(address), _room: permit })
}

fn with_tracing(patience: Duration, query: Query) -> Duration {
    patience + if query.stacks.is_some() { TRACING_TIME } else { Duration::ZERO }
}

async fn send(stream: impl AsyncRead + AsyncWrite, query: Query, patience: Duration) -> io::Result<()> {
    let body = codec::encode(&query).map_err(io::Error::other)?;
    timeout(patience, FrameStream::new(stream, ANSWER_LIMIT, None).send(&body)).await?
}

async fn receive(stream: impl AsyncRead, query: Query, patience: Duration) -> io::Result<Frame> {
    FrameStream::new(stream, ANSWER_LIMIT, Some(with_tracing(patience, query))).receive().await
}

fn body_of(frame: io::Result<Frame>, silence: fn() -> Failure) -> Result<Bytes, Failure> {
    match frame {
        Ok(Frame::Body(body)) => Ok(body),
        Ok(Frame::OtherBuild) => Err(Failure::OtherBuild),
        Err(error) if error.kind() == ErrorKind::TimedOut => Err(silence()),
        Err(error) => Err(error.into()),
    }
}
