//! One query and its answer, on either kind of connection.

use std::io;
use std::rc::Rc;

use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::{Header, QUERY_LIMIT, Query};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub type Snapshots = Rc<dyn Fn(&Query) -> NodeSnapshot>;

pub async fn answer(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), snapshots: &Snapshots) -> io::Result<()> {
    let mut header = [0; Header::SIZE];
    stream.read_exact(&mut header).await?;
    let Header { encoding, length } = Header::parse(header, QUERY_LIMIT).map_err(io::Error::other)?;
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    let reply = match encoding {
        Some(encoding) => encoding.decode(&body).and_then(|query| encoding.frame(&snapshots(&query))),
        None => Ok(vec![0; Header::SIZE]),
    };
    stream.write_all(&reply.map_err(io::Error::other)?).await?;
    stream.flush().await
}
