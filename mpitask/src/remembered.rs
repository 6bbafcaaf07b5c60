//! The latest that each node has said, for a report on jobs that may end at any moment.

use std::collections::BTreeMap;
use std::time::Duration;

use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::snapshot::{Liveness, Node, NodeSnapshot, SilentNode};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A pause is this many times as long as the look before it took, so that a large job is asked seldom.
const PAUSE_PER_LOOK: u32 = 200;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub fn pause_after(look: Duration) -> Duration {
    (look * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

#[derive(Default)]
pub struct Remembered(BTreeMap<(JobId, String), NodeSnapshot>);

impl Remembered {
    pub fn add(&mut self, snapshots: impl IntoIterator<Item = NodeSnapshot>) {
        for snapshot in snapshots {
            let key = (snapshot.job, snapshot.host.clone());
            if self.0.get(&key).is_none_or(|known| known.taken < snapshot.taken) {
                self.0.insert(key, snapshot);
            }
        }
    }

    /// Adds the nodes that are remembered to those that have just answered. One that is not even `silent` has ended.
    pub fn complete(&self, nodes: &mut Vec<Node>, silent: &[SilentNode]) {
        let listed = nodes.iter().map(|it| (it.id, it.snapshot.job, &it.snapshot.host));
        let listed: Vec<_> = listed.chain(silent.iter().map(|it| (it.node, it.job, &it.host))).collect();
        let known: BTreeMap<_, _> = listed.iter().map(|(id, job, host)| ((*job, *host), *id)).collect();
        let mut gone: Vec<NodeSnapshot> = self
            .0
            .iter()
            .filter(|((job, host), _)| !known.contains_key(&(*job, host)))
            .map(|(_, it)| it.clone())
            .collect();
        // Jobs in the order in which they started, and their nodes in the order of their ranks.
        let mut starts = BTreeMap::new();
        for (job, process) in gone.iter().filter_map(|node| Some((node.job, node.processes.first()?))) {
            starts.entry(job).or_insert((process.identity.started * 1e3) as u64);
        }
        gone.sort_by_key(|it| {
            (starts.get(&it.job).copied(), it.job, it.processes.iter().map(|it| it.identity.rank).min())
        });
        gone.iter_mut().flat_map(|node| &mut node.processes).for_each(|process| process.liveness = Liveness::Exited);
        let first_free = known.values().map(|id| id.0 + 1).max().unwrap_or(0);
        nodes.extend((first_free..).zip(gone).map(|(id, snapshot)| Node { id: NodeId(id), snapshot }));
    }
}
