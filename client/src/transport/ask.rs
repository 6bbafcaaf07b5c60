//! One question to one daemon, on any kind of connection.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mpitask_protocol::codec;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::stack::Indices;
use mpitask_protocol::wire::{ASK, DaemonKey, Encoding, Header, Query, TRACING_TIME};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

/// How long a daemon may be silent. A deadline for the whole answer would count the time that we spend on others'.
const LOCAL_PATIENCE: Duration = Duration::from_millis(2500);
pub const REMOTE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// It is gone, and so are its ranks.
    Ended,
    /// The connection was refused or closed.
    Refused,
    /// No connection came about.
    Unreachable(String),
    NotListening,
    Other(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Ended => write!(f, "it has ended"),
            Self::Refused => write!(f, "the daemon is gone, or a firewall rejects the connection"),
            Self::Unreachable(why) => write!(f, "the host cannot be reached ({why})"),
            Self::NotListening => write!(f, "the daemon does not listen for other hosts"),
            Self::Other(why) => write!(f, "{why}"),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        match error.kind() {
            ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => Self::Refused,
            _ => Self::Other(error.to_string()),
        }
    }
}

/// A snapshot, still encoded.
pub struct Reply {
    pub encoding: Encoding,
    pub body: Vec<u8>,
    /// `None` on the daemon's own host.
    pub address: Option<SocketAddr>,
}

impl Reply {
    pub fn decode(&self) -> Result<NodeSnapshot, Failure> {
        self.encoding.decode(&self.body).map_err(|error| Failure::Other(format!("its answer cannot be read: {error}")))
    }
}

#[derive(Clone, Copy)]
pub struct Question {
    pub query: Query,
    /// The one to try first.
    pub encoding: Encoding,
}

pub async fn on_this_host(key: DaemonKey, question: Question) -> Result<Reply, Failure> {
    let connect = timeout(LOCAL_PATIENCE, UnixStream::connect(format!("\0{}", key.name()))).await;
    let mut stream = connect.map_err(io::Error::from)??;
    // Anyone can bind an abstract name.
    if stream.peer_cred()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(Failure::Other("another user holds its socket".to_owned()));
    }
    converse(&mut stream, vec![ASK], question, LOCAL_PATIENCE).await.map_err(|error| match error.kind() {
        ErrorKind::TimedOut => Failure::Other(format!(
            "its daemon was silent for {LOCAL_PATIENCE:?}; if it is stopped, continue or kill it"
        )),
        _ => error.into(),
    })
}

pub async fn converse(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    mut opening: Vec<u8>,
    Question { query, encoding }: Question,
    patience: Duration,
) -> io::Result<Reply> {
    let tracing_time = if query.stacks == Indices::NONE { Duration::ZERO } else { TRACING_TIME };
    for encoding in [encoding, Encoding::Json] {
        opening.extend(encoding.frame(&query).map_err(io::Error::other)?);
        timeout(patience, stream.write_all(&std::mem::take(&mut opening))).await??;
        timeout(patience, stream.flush()).await??;
        let body = read_frame(stream, patience + tracing_time).await?;
        if !body.is_empty() {
            return Ok(Reply { encoding, body, address: None });
        }
    }
    Err(io::Error::other("its daemon does not understand this release"))
}

/// The body of the next frame. Fails if nothing comes for `patience`.
pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin), patience: Duration) -> io::Result<Vec<u8>> {
    let mut header = [0; Header::SIZE];
    timeout(patience, stream.read_exact(&mut header)).await??;
    let length = Header::parse(header, codec::LIMIT).map_err(io::Error::other)?.length;
    let (mut body, mut rest) = (Vec::with_capacity(length), stream.take(length as u64));
    while body.len() < length {
        if timeout(patience, rest.read_buf(&mut body)).await?? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(body)
}
