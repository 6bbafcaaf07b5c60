//! Starts processes, and places them on nodes.

use mpitask_protocol::abi::Abi;
use mpitask_protocol::ids::{JobId, NodeId, WorldRank};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{
    Activity, Books, CommonBooks, CommonIdentity, Identity, Liveness, Module, Node, NodeSnapshot, Process, Thread,
};
use mpitask_protocol::vitals::{OsThread, ThreadState, Vitals};

use crate::calls::TEXT;

pub const RANKS_PER_NODE: u32 = 128;
const STARTED: f64 = 1_800_000_000.0;

fn module(path: &str, start: u64) -> Module {
    let build_id = mpitask_protocol::fingerprint(path).to_le_bytes().into();
    Module { function: None, path: path.into(), build_id, start, end: start + (1 << 24), bias: start }
}

/// A process with one thread, before its first call.
pub fn process(name: &str, rank: u32, size: u32) -> Process {
    let index = rank % RANKS_PER_NODE;
    let pid = 4000 + index;
    let common = CommonIdentity {
        name: name.to_owned(),
        world_size: Some(size),
        abi: Some(Abi::Mpich),
        library: "MPICH Version: 4.0".to_owned(),
        ..CommonIdentity::default()
    };
    let identity = Identity {
        rank: Some(WorldRank(rank)),
        local_rank: Some(index),
        started: STARTED,
        library_threads: Default::default(),
        common: common.into(),
    };
    let thread = Thread {
        raising: false,
        is_history_cut: false,
        tid: pid,
        slot: 0,
        serial: 0,
        activity: Activity::Outside.into(),
        seconds: 0.0,
        requests: Vec::new().into(),
        history: Vec::new().into(),
    };
    let modules = vec![module(&format!("/opt/app/{name}"), TEXT), module("/usr/lib/libmpich.so.12", 0x7f00_0000_0000)];
    let threads = vec![OsThread { tid: pid, state: ThreadState::Running, cpu_seconds: 0.0, ..OsThread::default() }];
    Process {
        world: None,
        index,
        pid,
        liveness: Liveness::Alive,
        identity,
        vitals: Vitals { threads: threads.into(), ..Vitals::default() },
        books: Books {
            threads: vec![thread].into(),
            common: CommonBooks { modules: modules.into(), ..CommonBooks::default() }.into(),
            ..Books::default()
        },
        motion: None,
        trace: None,
    }
}

/// `processes` are in order of rank, and were read `seconds` after they started.
pub fn nodes(processes: impl Iterator<Item = Process>, seconds: f64) -> Vec<Node> {
    nodes_of(RANKS_PER_NODE as usize, processes, seconds)
}

pub fn nodes_of(ranks: usize, mut processes: impl Iterator<Item = Process>, seconds: f64) -> Vec<Node> {
    let node = |id| {
        let placed = (0..).zip(processes.by_ref().take(ranks));
        let processes: Vec<Process> = placed.map(|(index, process)| Process { index, ..process }).collect();
        let job = JobId(mpitask_protocol::fingerprint(&processes.first()?.identity.name) as u32);
        let snapshot = NodeSnapshot {
            job,
            host: format!("node{id:04}"),
            taken: STARTED + seconds,
            level: Level::Everything,
            processes,
            machine: Default::default(),
        };
        Some(Node { id: NodeId(id), snapshot })
    };
    (0..).map_while(node).collect()
}
