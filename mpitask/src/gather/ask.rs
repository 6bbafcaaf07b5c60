//! One question to one daemon on this host.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mpitask_protocol::codec;
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::{ASK, DaemonKey, Encoding, Header, Query};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const DEADLINE: Duration = Duration::from_millis(2500);

/// Whether `error` means that the daemon has ended.
pub fn is_gone(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof)
}

pub async fn snapshot(key: DaemonKey, query: Query) -> io::Result<NodeSnapshot> {
    let late =
        |_| io::Error::other(format!("its daemon was silent for {DEADLINE:?}; if it is stopped, continue or kill it"));
    tokio::time::timeout(DEADLINE, converse(key, query)).await.map_err(late)?
}

async fn converse(key: DaemonKey, query: Query) -> io::Result<NodeSnapshot> {
    let mut stream = UnixStream::connect(format!("\0{}", key.name())).await?;
    // Anyone can bind an abstract name.
    if stream.peer_cred()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other("another user holds its socket"));
    }
    let mut opening = vec![ASK];
    for encoding in [Encoding::Binary, Encoding::Json] {
        opening.extend(encoding.frame(&query).map_err(io::Error::other)?);
        stream.write_all(&std::mem::take(&mut opening)).await?;
        let mut header = [0; Header::SIZE];
        stream.read_exact(&mut header).await?;
        let header = Header::parse(header, codec::LIMIT).map_err(io::Error::other)?;
        if header.length > 0 {
            let mut body = vec![0; header.length];
            stream.read_exact(&mut body).await?;
            return encoding.decode(&body).map_err(io::Error::other);
        }
    }
    Err(io::Error::other("its daemon does not understand this release"))
}
