//! The daemon's own network code, serving synthetic nodes on loopback as if each were another host.

use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use mpitask_agentd::network;
use mpitask_protocol::level::{Level, Topic};
use mpitask_protocol::snapshot::{Books, Node, NodeSnapshot, Process, Thread};
use mpitask_protocol::wire::{DaemonKey, NodeAnswer, ProcessAnswer, Query};
use mpitask_statedir::{DaemonId, StateDirectory};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

/// All run on one thread, and withdraw when this is dropped.
pub struct Daemons(Option<(oneshot::Sender<()>, JoinHandle<io::Result<()>>)>);

/// What a rank's region gives to a query for the current calls only.
fn current_calls(books: &Books) -> Books {
    let threads = books.threads.iter().map(|it| Thread {
        history: Vec::new(),
        requests: Vec::new(),
        activity: it.activity.clone(),
        ..*it
    });
    Books { threads: threads.collect(), communicators: books.communicators.clone(), ..Books::default() }
}

fn answer(whole: &NodeSnapshot, &Query { level, .. }: &Query) -> NodeAnswer {
    let process = |Process { index, pid, liveness, identity, vitals, books, .. }: &Process| ProcessAnswer {
        index: *index,
        pid: *pid,
        liveness: *liveness,
        identity: identity.clone(),
        vitals: if level.includes(Topic::Threads) { vitals.clone() } else { Default::default() },
        books: match level {
            _ if level.includes(Topic::Messages) => books.clone(),
            Level::Profile => {
                Books { modules: books.modules.clone(), profile: books.profile.clone(), ..current_calls(books) }
            }
            _ => current_calls(books),
        },
    };
    NodeAnswer {
        job: whole.job,
        host: whole.host.clone(),
        taken: whole.taken,
        level,
        processes: whole.processes.iter().map(process).collect(),
        machine: whole.machine.clone(),
        stacks: Vec::new(),
    }
}

impl Daemons {
    /// Returns when all listen. They are listed a moment later.
    pub fn start(directory: &StateDirectory, nodes: Vec<Node>) -> io::Result<Self> {
        let ((stop, stopped), (listening, all_listen), directory) =
            (oneshot::channel(), mpsc::channel(), directory.clone());
        let serve = async move {
            let mut registrations = Vec::new();
            for Node { snapshot, .. } in nodes {
                let mut entry = DaemonId::here(snapshot.job, DaemonKey(0))?;
                entry.host.name.clone_from(&snapshot.host);
                let ranks: Vec<_> = snapshot.processes.iter().map(|process| process.identity.rank).collect();
                let snapshots = Rc::new(move |query: &Query| answer(&snapshot, query));
                let registration = network::open(&directory, &entry, &[Ipv4Addr::LOCALHOST.into()], snapshots)?;
                ranks.into_iter().for_each(|rank| registration.add(rank, None));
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
