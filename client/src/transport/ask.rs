//! One query to one daemon, on any kind of connection.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use mpitask_protocol::codec;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::frames::{ANSWER_LIMIT, Frame, FrameStream};
use mpitask_protocol::wire::{ASK, DaemonKey, Query, TRACING_TIME, summary};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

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
    let body = body_of(exchange(stream, query, LOCAL_PATIENCE).await, local_silence)?;
    Ok(EncodedAnswer { body, address: None })
}

pub async fn on_other_host(
    stream: impl AsyncRead + AsyncWrite,
    address: SocketAddr,
    query: Query,
) -> Result<EncodedAnswer, Failure> {
    let body = body_of(exchange(stream, query, REMOTE_PATIENCE).await, remote_silence)?;
    Ok(EncodedAnswer { body, address: Some(address) })
}

async fn exchange(stream: impl AsyncRead + AsyncWrite, query: Query, patience: Duration) -> io::Result<Frame> {
    let tracing_time = if query.stacks.is_some() { TRACING_TIME } else { Duration::ZERO };
    let mut frames = FrameStream::new(stream, ANSWER_LIMIT, Some(patience + tracing_time));
    timeout(patience, frames.send(&codec::encode(&query).map_err(io::Error::other)?)).await??;
    frames.receive().await
}

fn body_of(frame: io::Result<Frame>, silence: fn() -> Failure) -> Result<Bytes, Failure> {
    match frame {
        Ok(Frame::Body(body)) => Ok(body),
        Ok(Frame::OtherBuild) => Err(Failure::OtherBuild),
        Err(error) if error.kind() == ErrorKind::TimedOut => Err(silence()),
        Err(error) => Err(error.into()),
    }
}
