//! The daemon's own network code, serving synthetic nodes on loopback as if each were another host.

use std::cell::RefCell;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use mpitask_agentd::answer::Answers;
use mpitask_agentd::network;
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::level::{Level, Topic};
use mpitask_protocol::snapshot::{Books, CommonBooks, Node, NodeSnapshot, Process, Thread};
use mpitask_protocol::wire::{DaemonKey, Query, summary};
use mpitask_statedir::{DaemonId, StateDirectory};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

/// All run on one thread, and withdraw when this is dropped.
pub struct Daemons(Option<(oneshot::Sender<()>, JoinHandle<io::Result<()>>)>);

/// A node that summarizes its ranks only once for each level. Real nodes do that side by side, each on a CPU of its own.
pub struct SyntheticNode {
    job: JobId,
    host: String,
    ranks: Vec<Option<WorldRank>>,
    whole: Box<dyn Fn() -> NodeSnapshot + Send>,
    summaries: RefCell<Vec<(Level, Vec<u8>)>>,
}

/// What a daemon reads of a rank at `level`.
fn read_process(whole: &Process, level: Level) -> Process {
    let mut process = whole.clone();
    let Process { books, vitals, .. } = &mut process;
    if !level.includes(Topic::Messages) {
        let thread = |it: &Thread| {
            let history = if level.includes(Topic::History) { it.history.clone() } else { Default::default() };
            Thread { history, requests: Default::default(), ..it.clone() }
        };
        let is_sent = |id| {
            books.current_calls().any(|call| call.comm == Some(id))
                || level.includes(Topic::Profile)
                    && books.profile.iter().flat_map(|it| &it.calls).any(|it| it.partners.communicator() == Some(id))
        };
        let comms = books.communicators.iter().filter(|(id, comm)| comm.needs_rebuilding() || is_sent(**id));
        let modules = if level.includes(Topic::Modules) { books.modules.clone() } else { Default::default() };
        *books = Books {
            threads: books.threads.iter().map(thread).collect(),
            communicators: comms.map(|(id, comm)| (*id, comm.clone())).collect(),
            common: CommonBooks { modules, ..CommonBooks::default() }.into(),
            profile: books.profile.clone(),
            base: books.base,
        };
    }
    books.profile.take_if(|_| !level.includes(Topic::Profile));
    if !level.includes(Topic::Threads) {
        *vitals = Default::default();
    }
    process
}

/// What a daemon reads of a node at `level`.
pub fn read(whole: &NodeSnapshot, level: Level) -> NodeSnapshot {
    let processes = whole.processes.iter().map(|process| read_process(process, level)).collect();
    NodeSnapshot { level, processes, host: whole.host.clone(), machine: whole.machine.clone(), ..*whole }
}

/// `nodes` as a client holds them, once it has asked for `level`.
pub fn as_gathered(nodes: impl IntoIterator<Item = Node>, level: Level) -> Result<Vec<Node>, summary::Error> {
    let decoder = summary::Decoder::default();
    let gathered = |Node { id, snapshot: whole }| {
        let mut snapshot = decoder.decode(&summary::encode(read(&whole, level))?)?;
        snapshot.processes.iter_mut().zip(whole.processes).for_each(|(process, whole)| process.motion = whole.motion);
        Ok(Node { id, snapshot })
    };
    nodes.into_iter().map(gathered).collect()
}

impl SyntheticNode {
    /// `whole` builds the node, now for `levels`, and again if another is asked for.
    pub fn new(whole: impl Fn() -> NodeSnapshot + Send + 'static, levels: &[Level]) -> Result<Self, summary::Error> {
        let snapshot = whole();
        let summaries = levels.iter().map(|level| Ok((*level, summary::encode(read(&snapshot, *level))?)));
        Ok(Self {
            summaries: RefCell::new(summaries.collect::<Result<_, summary::Error>>()?),
            ranks: snapshot.processes.iter().map(|process| process.identity.rank).collect(),
            job: snapshot.job,
            host: snapshot.host,
            whole: Box::new(whole),
        })
    }
}

impl Answers for SyntheticNode {
    async fn summary(&self, query: &Query) -> Result<Vec<u8>, summary::Error> {
        let mut summaries = self.summaries.borrow_mut();
        if let Some((_, known)) = summaries.iter().find(|(level, _)| *level == query.level) {
            return Ok(known.clone());
        }
        summary::encode(read(&(self.whole)(), query.level)).inspect(|it| summaries.push((query.level, it.clone())))
    }
}

impl Daemons {
    /// Returns when all listen. They are listed a moment later.
    pub fn start(directory: &StateDirectory, nodes: Vec<Node>) -> io::Result<Self> {
        let nodes = nodes.into_iter().map(|node| SyntheticNode::new(move || node.snapshot.clone(), &[]));
        Self::serve(directory, nodes.collect::<Result<_, _>>().map_err(io::Error::other)?)
    }

    /// As [`Self::start`].
    pub fn serve(directory: &StateDirectory, nodes: Vec<SyntheticNode>) -> io::Result<Self> {
        let ((stop, stopped), (listening, all_listen), directory) =
            (oneshot::channel(), mpsc::channel(), directory.clone());
        let serve = async move {
            let mut registrations = Vec::new();
            for node in nodes.into_iter().map(Rc::new) {
                let mut entry = DaemonId::here(node.job, DaemonKey(0))?;
                entry.host.name.clone_from(&node.host);
                let registration =
                    network::listen(&directory, &entry, &[Ipv4Addr::LOCALHOST.into()], Rc::clone(&node))?;
                node.ranks.iter().for_each(|rank| registration.add(*rank, None));
                registrations.push(registration);
            }
            let _ = (listening.send(()), stopped.await);
            registrations.into_iter().for_each(|registration| registration.withdraw());
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = thread::spawn(move || LocalSet::new().block_on(&runtime, serve));
        match all_listen.recv() {
            Ok(()) => Ok(Self(Some((stop, thread)))),
            Err(_) => {
                Err(thread.join().ok().and_then(Result::err).unwrap_or_else(|| io::Error::other("a daemon panicked")))
            }
        }
    }
}

impl Drop for Daemons {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            let _ = (stop.send(()), thread.join());
        }
    }
}
