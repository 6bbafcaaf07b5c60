//! One query and its answer, on either kind of connection.

use std::io;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::rc::Rc;
use std::time::Duration;

use log::warn;
use mpitask_host::tracer;
use mpitask_protocol::codec;
use mpitask_protocol::level::Topic;
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::wire::frames::{Frame, FrameStream, QUERY_LIMIT};
use mpitask_protocol::wire::{NodeAnswer, Query};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::keeper::Keeper;
use crate::machine::MachineReader;

/// After a failure to accept a connection. The daemon is most likely out of descriptors, and trying at once would spin.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Snapshots = Rc<dyn Fn(&Query) -> NodeAnswer>;

pub struct Service {
    pub snapshots: Snapshots,
    /// `None` where the processes of the snapshots are not this host's.
    pub machine: Option<MachineReader>,
    pub keeper: Option<Rc<Keeper>>,
}

impl Service {
    async fn answer(&self, query: &Query) -> NodeAnswer {
        if let Some((keeper, occasion)) = self.keeper.as_ref().zip(query.keep) {
            keeper.hear_alert(occasion).await;
        }
        let mut answer = (self.snapshots)(query);
        let Some(machine) = &self.machine else { return answer };
        if query.stacks.is_some() {
            let wanted =
                answer.processes.iter().filter(|it| query.wants_stack(it.index) && it.liveness != Liveness::Exited);
            let targets: Vec<_> = wanted.map(|it| tracer::target(it.pid, &it.identity, &it.books)).collect();
            answer.stacks = tracer::trace(&targets).await;
            // The calls are read again, so that the client can tell whether a stack is of the call that it knows.
            for later in (self.snapshots)(query).processes {
                if let Some(process) =
                    answer.processes.iter_mut().find(|process| process.index == later.index && process.pid == later.pid)
                {
                    process.books = later.books;
                }
            }
        }
        if query.level.includes(Topic::Machine) {
            machine.complete(&mut answer).await;
        }
        answer
    }
}

pub struct ClientConnection<S>(FrameStream<S>);

impl<S: AsyncRead + AsyncWrite> ClientConnection<S> {
    pub fn new(stream: S) -> Self {
        Self(FrameStream::new(stream, QUERY_LIMIT, None))
    }

    /// Answers the next query. After an error the connection is of no more use.
    pub async fn answer(&mut self, service: &Service) -> io::Result<()> {
        self.exchange(service).await.inspect_err(|error| {
            // A client may hang up whenever it likes.
            if !matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset) {
                warn!("cannot answer a client: {error}");
            }
        })
    }

    async fn exchange(&mut self, service: &Service) -> io::Result<()> {
        let body = match self.0.receive().await? {
            Frame::Body(query) => {
                let query = codec::decode(&query).map_err(io::Error::other)?;
                codec::encode(&service.answer(&query).await).map_err(io::Error::other)?
            }
            // The header tells the client that the builds differ. If the daemon hung up, it would be taken for dead.
            Frame::OtherBuild => Vec::new(),
        };
        self.0.send(&body).await
    }
}
