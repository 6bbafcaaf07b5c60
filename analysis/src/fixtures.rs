//! Snapshots for unit tests.

use std::ops::Range;

use mpitask_protocol::ids::{JobId, NodeId, WorldRank};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Books, Identity, Liveness, Node, NodeSnapshot, Process};

/// Idle ranks, with pids from 1000 plus 100 per node.
pub fn node(id: u32, job: u32, host: &str, ranks: Range<u32>) -> Node {
    let process = |(index, rank)| Process {
        world: None,
        index,
        pid: 1000 + id * 100 + index,
        liveness: Liveness::Alive,
        identity: Identity { rank: Some(WorldRank(rank)), ..Identity::default() },
        vitals: Default::default(),
        books: Books::default(),
        motion: None,
        trace: None,
    };
    let processes = (0..).zip(ranks).map(process).collect();
    Node {
        id: NodeId(id),
        snapshot: NodeSnapshot {
            job: JobId(job),
            host: host.to_owned(),
            taken: 0.0,
            level: Level::Everything,
            processes,
            machine: Default::default(),
        },
    }
}
