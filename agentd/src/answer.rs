//! One query and its answer, on either kind of connection.

use std::io;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::rc::Rc;
use std::time::Duration;

use log::warn;
use mpitask_host::tracer;
use mpitask_protocol::snapshot::{Books, NodeSnapshot};
use mpitask_protocol::stack::Indices;
use mpitask_protocol::wire::{Header, QUERY_LIMIT, Query};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::machine::MachineReader;

/// After a failure to accept a connection. The daemon is most likely out of descriptors, and trying at once would spin.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Snapshots = Rc<dyn Fn(&Query) -> NodeSnapshot>;

pub struct Service {
    pub snapshots: Snapshots,
    /// `None` where the processes of the snapshots are not this host's.
    pub machine: Option<MachineReader>,
}

impl Service {
    async fn snapshot(&self, query: &Query) -> NodeSnapshot {
        let mut snapshot = (self.snapshots)(query);
        let Some(machine) = &self.machine else { return snapshot };
        if query.stacks != Indices::NONE {
            let before = snapshot.processes.iter_mut().filter(|process| query.wants_stack(process.index));
            tracer::trace(before.collect()).await;
            // The calls are read again, so that the client can tell whether a stack is of the call that it knows.
            let later = (self.snapshots)(query);
            for process in &mut snapshot.processes {
                if let Some(later) = later.processes.iter().find(|later| later.pid == process.pid) {
                    process.books =
                        Books { modules: std::mem::take(&mut process.books.modules), ..later.books.clone() };
                }
            }
        }
        if query.machine {
            machine.complete(&mut snapshot).await;
        }
        snapshot
    }
}

/// After an error the connection is of no more use.
pub async fn answer(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), service: &Service) -> io::Result<()> {
    exchange(stream, service).await.inspect_err(|error| {
        // A client may hang up whenever it likes.
        if !matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset) {
            warn!("cannot answer a client: {error}");
        }
    })
}

async fn exchange(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), service: &Service) -> io::Result<()> {
    let mut header = [0; Header::SIZE];
    stream.read_exact(&mut header).await?;
    let Header { encoding, length } = Header::parse(header, QUERY_LIMIT).map_err(io::Error::other)?;
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    let reply = match encoding {
        Some(encoding) => encoding.frame(&service.snapshot(&encoding.decode(&body).map_err(io::Error::other)?).await),
        None => Ok(vec![0; Header::SIZE]),
    };
    stream.write_all(&reply.map_err(io::Error::other)?).await?;
    stream.flush().await
}
