//! One query and its answer, on either kind of connection.

use std::cell::RefCell;
use std::io;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::rc::Rc;
use std::time::Duration;

use log::warn;
use mpitask_host::tracer;
use mpitask_protocol::codec;
use mpitask_protocol::level::Topic;
use mpitask_protocol::snapshot::{Liveness, NodeSnapshot};
use mpitask_protocol::wire::frames::{Frame, FrameStream, QUERY_LIMIT};
use mpitask_protocol::wire::{Query, summary};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::keeper::Keeper;
use crate::machine::MachineReader;
use crate::ranks::Ranks;

/// After a failure to accept a connection. The daemon is most likely out of descriptors, and trying at once would spin.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What a daemon serves.
pub trait Answers: 'static {
    /// The [`summary`] that answers `query`.
    fn summary(&self, query: &Query) -> impl Future<Output = Result<Vec<u8>, summary::Error>>;
}

pub(crate) struct Service {
    pub ranks: Rc<RefCell<Ranks>>,
    pub machine: MachineReader,
    pub keeper: Rc<Keeper>,
}

impl Answers for Service {
    async fn summary(&self, query: &Query) -> Result<Vec<u8>, summary::Error> {
        summary::encode(self.answer(query).await)
    }
}

impl Service {
    async fn answer(&self, query: &Query) -> NodeSnapshot {
        if let Some(occasion) = query.keep {
            self.keeper.hear_alert(occasion).await;
        }
        let mut answer = self.ranks.borrow_mut().snapshot(query);
        if query.stacks.is_some() {
            let wanted =
                answer.processes.iter().filter(|it| query.wants_stack(it.index) && it.liveness != Liveness::Exited);
            let targets: Vec<_> = wanted.map(|it| tracer::target(it.pid, &it.identity, &it.books)).collect();
            let stacks = tracer::trace(&targets).await;
            // The calls are read again, so that the client can tell whether a stack is of the call that it knows.
            for later in self.ranks.borrow_mut().snapshot(query).processes {
                if let Some(process) =
                    answer.processes.iter_mut().find(|process| process.index == later.index && process.pid == later.pid)
                {
                    process.books = later.books;
                }
            }
            answer.add_stacks(stacks);
        }
        if query.level.includes(Topic::Machine) {
            self.machine.complete(&mut answer).await;
        }
        answer
    }
}

pub(crate) struct ClientConnection<S>(FrameStream<S>);

impl<S: AsyncRead + AsyncWrite> ClientConnection<S> {
    pub fn new(stream: S) -> Self {
        Self(FrameStream::new(stream, QUERY_LIMIT, None))
    }

    /// Answers the next query. After an error the connection is of no more use.
    pub async fn answer(&mut self, service: &impl Answers) -> io::Result<()> {
        self.exchange(service).await.inspect_err(|error| {
            // A client may hang up whenever it likes.
            if !matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset) {
                warn!("cannot answer a client: {error}");
            }
        })
    }

    async fn exchange(&mut self, service: &impl Answers) -> io::Result<()> {
        let body = match self.0.receive().await? {
            Frame::Body(query) => {
                let query = codec::decode(&query).map_err(io::Error::other)?;
                service.summary(&query).await.map_err(io::Error::other)?
            }
            // The header tells the client that the builds differ. If the daemon hung up, it would be taken for dead.
            Frame::OtherBuild => Vec::new(),
        };
        self.0.send(&body).await
    }
}
