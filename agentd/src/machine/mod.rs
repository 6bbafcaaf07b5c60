//! The facts about a host that are slow to get, and so are kept for a while.
//!
//! A thread of its own reads these facts: opening a library on a file system that hangs must not silence the
//! daemon.

mod builds;
mod cached;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use log::warn;
use mpitask_host::addresses::own_addresses;
use mpitask_host::cpus::{self, Cpus};
use mpitask_host::{ports, sockets};
use mpitask_protocol::calls::Kind;
use mpitask_protocol::machine::{Machine, Port, Socket};
use mpitask_protocol::snapshot::{Liveness, NodeSnapshot, Process};
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;

use self::builds::Builds;
use self::cached::{BRIEFLY, Cached, FOR_LONG};

const PATIENCE: Duration = Duration::from_millis(500);
/// Until a rank has waited for so many seconds, sockets are not read.
const LEAST_WAIT: f64 = 1.0;

struct LiveRank {
    index: u32,
    pid: u32,
    /// The rank may still be loading libraries.
    is_starting: bool,
    is_waiting: bool,
}

impl LiveRank {
    fn of(process: &Process) -> Self {
        let threads = &process.books.threads;
        let mut calls = threads.iter().flat_map(|thread| thread.activity.calls());
        Self {
            index: process.index,
            pid: process.pid,
            is_starting: threads.is_empty()
                || calls.any(|it| matches!(it.function.spec().kind, Kind::Init | Kind::SessionInit)),
            is_waiting: threads.iter().any(|thread| thread.is_in_mpi() && thread.seconds >= LEAST_WAIT),
        }
    }
}

#[derive(Default)]
struct Caches {
    builds: Builds,
    /// By pid.
    cpusets: BTreeMap<u32, Cached<Cpus>>,
    ports: Cached<Vec<Port>>,
    sockets: Cached<Vec<Socket>>,
    addresses: Cached<Vec<IpAddr>>,
}

impl Caches {
    fn read(&mut self, ranks: &[LiveRank]) -> (Machine, Vec<Cpus>) {
        let are_waiting = ranks.iter().any(|rank| rank.is_waiting);
        let addresses = || own_addresses().into_iter().map(|(_, address)| address).collect();
        let machine = Machine {
            addresses: self.addresses.get(FOR_LONG, addresses).clone(),
            builds: self.builds.of(ranks.iter().map(|rank| (rank.index, rank.pid, rank.is_starting))),
            ports: self.ports.get(BRIEFLY, ports::all).clone(),
            sockets: if are_waiting {
                self.sockets.get(BRIEFLY, || sockets::stuck(ranks.iter().map(|rank| (rank.index, rank.pid)))).clone()
            } else {
                Vec::new()
            },
        };
        let cpuset =
            |it: &LiveRank| self.cpusets.entry(it.pid).or_default().get(FOR_LONG, || cpus::cpuset(it.pid)).clone();
        (machine, ranks.iter().map(cpuset).collect())
    }
}

#[derive(Default)]
pub struct MachineReader(Arc<Mutex<Caches>>);

impl MachineReader {
    /// Adds the facts to `snapshot`, unless reading them takes too long.
    pub async fn complete(&self, snapshot: &mut NodeSnapshot) {
        let live: Vec<&mut Process> =
            snapshot.processes.iter_mut().filter(|it| it.liveness != Liveness::Exited).collect();
        let ranks: Vec<LiveRank> = live.iter().map(|process| LiveRank::of(process)).collect();
        let reading = async {
            let (mut caches, (sender, receiver)) = (Arc::clone(&self.0).lock_owned().await, oneshot::channel());
            std::thread::Builder::new().spawn(move || _ = sender.send(caches.read(&ranks))).ok()?;
            receiver.await.ok()
        };
        if let Ok(Some((machine, cpusets))) = timeout(PATIENCE, reading).await {
            live.into_iter().zip(cpusets).for_each(|(process, cpuset)| process.vitals.cpuset = cpuset);
            snapshot.machine = machine;
        } else {
            warn!("an answer lacks the builds, cpusets, ports and sockets, which were not read within {PATIENCE:?}");
        }
    }
}
