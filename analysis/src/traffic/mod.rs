//! Who has sent how much to whom, point to point.

mod heat;

use std::collections::BTreeMap;

use mpitask_protocol::ids::{NodeId, WorldRank};
use mpitask_protocol::snapshot::Loss;
use mpitask_protocol::traffic::{Destination, Volume};

pub use self::heat::Heat;
use crate::job::Job;
use crate::process::Located;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairVolume<End> {
    pub source: End,
    pub destination: End,
    pub volume: Volume,
}

pub struct Traffic {
    /// In order of source, then destination.
    pub flows: Vec<PairVolume<WorldRank>>,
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
                    Some(destination) => flows.push(PairVolume { source: at.rank(), destination, volume }),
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
    pub fn between_nodes(&self, node_of: impl Fn(WorldRank) -> Option<NodeId>) -> Vec<PairVolume<NodeId>> {
        let mut volumes: BTreeMap<(NodeId, NodeId), Volume> = BTreeMap::new();
        for flow in &self.flows {
            if let Some(ends) = node_of(flow.source).zip(node_of(flow.destination)) {
                *volumes.entry(ends).or_default() += flow.volume;
            }
        }
        volumes.into_iter().map(|((source, destination), volume)| PairVolume { source, destination, volume }).collect()
    }

    pub fn total(&self) -> Volume {
        sum(self.flows.iter().map(|flow| flow.volume).chain(self.unattributed.iter().map(|(_, volume)| *volume)))
    }

    /// What is in no flow.
    pub fn unattributed_total(&self) -> Volume {
        sum(self.unattributed.iter().map(|(_, volume)| *volume))
    }
}

/// Whether `at` has counted its traffic, and may have sent more.
pub fn is_undercounted(at: &Located) -> bool {
    let losses = [Loss::Threads, Loss::Messages, Loss::Objects, Loss::OptionalCalls, Loss::Unread];
    at.books().traffic.is_some() && losses.iter().any(|loss| at.books().losses.contains_key(loss))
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
            let comm = sender.books().communicator_by_id(comm)?;
            job.world_rank(comm, comm.peers(), rank)?
        }
        Destination::Unknown => return None,
    };
    sender.process.identity.world_size.is_none_or(|size| rank.0 < size).then_some(rank)
}
