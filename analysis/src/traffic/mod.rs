//! Who has sent how much to whom, point to point.

mod heat;

use std::collections::BTreeMap;

use mpitask_protocol::ids::{NodeId, WorldRank};
use mpitask_protocol::snapshot::Loss;
use mpitask_protocol::traffic::{Destination, Volume};

pub use self::heat::Heat;
use crate::{Job, Located, ranges};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow<End> {
    pub source: End,
    pub destination: End,
    pub volume: Volume,
}

pub struct Traffic {
    /// In order of source, then destination.
    pub flows: Vec<Flow<WorldRank>>,
    /// What went to processes whose world rank is not known, by source.
    pub unattributed: Vec<(WorldRank, Volume)>,
}

impl Traffic {
    pub fn of(job: &Job) -> Self {
        let (mut flows, mut unattributed) = (Vec::new(), Vec::new());
        for at in &job.processes {
            let mut volumes: BTreeMap<Option<WorldRank>, Volume> = BTreeMap::new();
            for (destination, volume) in at.books().traffic.iter().flatten() {
                *volumes.entry(world_rank(job, *at, *destination)).or_default() += *volume;
            }
            for (destination, volume) in volumes {
                match destination {
                    Some(destination) => flows.push(Flow { source: at.rank(), destination, volume }),
                    None => unattributed.push((at.rank(), volume)),
                }
            }
        }
        flows.sort_by_key(|flow| (flow.source, flow.destination));
        Self { flows, unattributed }
    }

    /// Keeps what the ranks that `is_selected` takes have sent or been sent.
    pub fn narrow(&mut self, is_selected: impl Fn(WorldRank) -> bool) {
        self.flows.retain(|flow| is_selected(flow.source) || is_selected(flow.destination));
        self.unattributed.retain(|(source, _)| is_selected(*source));
    }

    /// Flows to ranks whose node is not known are left out.
    pub fn between_nodes(&self, node_of: impl Fn(WorldRank) -> Option<NodeId>) -> Vec<Flow<NodeId>> {
        let mut volumes: BTreeMap<(NodeId, NodeId), Volume> = BTreeMap::new();
        for flow in &self.flows {
            if let Some(ends) = node_of(flow.source).zip(node_of(flow.destination)) {
                *volumes.entry(ends).or_default() += flow.volume;
            }
        }
        volumes.into_iter().map(|((source, destination), volume)| Flow { source, destination, volume }).collect()
    }

    pub fn total(&self) -> Volume {
        sum(self.flows.iter().map(|flow| flow.volume).chain(self.unattributed.iter().map(|(_, volume)| *volume)))
    }

    /// Why the flows of `job` may be more than these.
    pub fn caveats(&self, job: &Job) -> Vec<String> {
        let those = |has: &dyn Fn(&Located) -> bool| {
            let mut ranks = job.processes.iter().filter(|at| has(at)).map(|at| at.rank().0).peekable();
            ranks.peek().is_some().then(|| ranges::briefly(ranks))
        };
        let has_lost = |at: &Located| {
            [Loss::Threads, Loss::Messages, Loss::Objects, Loss::OptionalCalls, Loss::Unread]
                .iter()
                .any(|loss| at.books().losses.contains_key(loss))
        };
        let uncounted = those(&|at| at.books().traffic.is_none())
            .map(|ranks| format!("what {ranks} sent is not known: it was not counted, or by an earlier release"));
        let short = those(&|at| at.books().traffic.is_some() && has_lost(at))
            .map(|ranks| format!("{ranks} may have sent more than was counted"));
        let stray = sum(self.unattributed.iter().map(|(_, volume)| *volume));
        let stray = (stray.messages > 0).then(|| {
            format!(
                "{} of the messages went to another world, or on a large communicator that is freed, and are in no flow",
                stray.messages
            )
        });
        [uncounted, short, stray].into_iter().flatten().collect()
    }
}

fn sum(volumes: impl Iterator<Item = Volume>) -> Volume {
    let mut total = Volume::default();
    volumes.for_each(|volume| total += volume);
    total
}

fn world_rank(job: &Job, sender: Located, destination: Destination) -> Option<WorldRank> {
    let rank = match destination {
        Destination::World(rank) => rank,
        Destination::Member(comm, rank) => {
            let comm = sender.books().communicators.get(&comm)?;
            job.world_rank(comm, comm.peers(), rank)?
        }
        Destination::Unknown => return None,
    };
    sender.process.identity.world_size.is_none_or(|size| rank.0 < size).then_some(rank)
}
