//! The facts about a host that are slow to get, and so are kept for a while.
//!
//! They are gathered on a thread of their own: opening a library on a file system that hangs must not silence the
//! daemon.

mod builds;
mod cpuset;
mod ports;
mod sockets;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpitask_protocol::calls::Kind;
use mpitask_protocol::machine::{Machine, Port, Socket};
use mpitask_protocol::snapshot::{Liveness, NodeSnapshot, Process};
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;

use self::builds::Builds;
use crate::listen::own_addresses;

const PATIENCE: Duration = Duration::from_millis(500);
/// For what changes while a job hangs, and for what hardly ever does.
const BRIEFLY: Duration = Duration::from_secs(2);
const FOR_LONG: Duration = Duration::from_secs(30);
/// Until a rank has waited for so many seconds, sockets are not read.
const LEAST_WAIT: f64 = 1.0;

struct Subject {
    index: u32,
    pid: u32,
    /// It may still be loading libraries.
    is_starting: bool,
    is_waiting: bool,
}

impl Subject {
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

/// A value, and until when it is good.
#[derive(Default)]
struct Kept<T>(T, Option<Instant>);

impl<T> Kept<T> {
    fn get(&mut self, lifetime: Duration, fetch: impl FnOnce() -> T) -> &T {
        if self.1.is_none_or(|expiry| expiry <= Instant::now()) {
            *self = Self(fetch(), Some(Instant::now() + lifetime));
        }
        &self.0
    }
}

type Cpus = Vec<RangeInclusive<u32>>;

#[derive(Default)]
struct Memory {
    builds: Builds,
    /// By pid.
    cpusets: BTreeMap<u32, Kept<Cpus>>,
    ports: Kept<Vec<Port>>,
    sockets: Kept<Vec<Socket>>,
    addresses: Kept<Vec<IpAddr>>,
}

impl Memory {
    fn survey(&mut self, subjects: &[Subject]) -> (Machine, Vec<Cpus>) {
        let are_waiting = subjects.iter().any(|subject| subject.is_waiting);
        let addresses = || own_addresses().into_iter().map(|(_, address)| address).collect();
        let machine = Machine {
            addresses: self.addresses.get(FOR_LONG, addresses).clone(),
            builds: self.builds.of(subjects),
            ports: self.ports.get(BRIEFLY, || ports::under(Path::new("/sys/class/infiniband"))).clone(),
            sockets: if are_waiting {
                self.sockets.get(BRIEFLY, || sockets::stuck(subjects)).clone()
            } else {
                Vec::new()
            },
        };
        let cpuset =
            |it: &Subject| self.cpusets.entry(it.pid).or_default().get(FOR_LONG, || cpuset::of(it.pid)).clone();
        (machine, subjects.iter().map(cpuset).collect())
    }
}

#[derive(Default)]
pub struct Surveyor(Arc<Mutex<Memory>>);

impl Surveyor {
    /// Leaves `snapshot` as it is if that takes too long.
    pub async fn complete(&self, snapshot: &mut NodeSnapshot) {
        let live: Vec<&mut Process> =
            snapshot.processes.iter_mut().filter(|it| it.liveness != Liveness::Exited).collect();
        let subjects: Vec<Subject> = live.iter().map(|process| Subject::of(process)).collect();
        let survey = async {
            let (mut memory, (sender, receiver)) = (Arc::clone(&self.0).lock_owned().await, oneshot::channel());
            std::thread::Builder::new().spawn(move || _ = sender.send(memory.survey(&subjects))).ok()?;
            receiver.await.ok()
        };
        if let Ok(Some((machine, cpusets))) = timeout(PATIENCE, survey).await {
            live.into_iter().zip(cpusets).for_each(|(process, cpuset)| process.vitals.cpuset = cpuset);
            snapshot.machine = machine;
        }
    }
}
