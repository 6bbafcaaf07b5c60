//! The JSON of `mpitask traffic`.

use mpitask_analysis::traffic::PairVolume;
use mpitask_protocol::ids::{NodeId, WorldRank};
use mpitask_protocol::traffic::Volume;
use serde::Serialize;

use crate::views::jobs::{JobSummary, summary};
use crate::views::traffic::Tables;

#[derive(Serialize)]
pub struct JobWithTraffic<'a> {
    #[serde(flatten)]
    summary: JobSummary,
    #[serde(flatten)]
    total: Volume,
    flows: Vec<FlowRecord>,
    node_flows: Vec<NodeFlowRecord<'a>>,
}

#[derive(Serialize)]
struct FlowRecord {
    source: WorldRank,
    destination: Option<WorldRank>,
    #[serde(flatten)]
    volume: Volume,
}

#[derive(Serialize)]
struct NodeFlowRecord<'a> {
    source: NodeId,
    destination: NodeId,
    source_host: &'a str,
    destination_host: &'a str,
    #[serde(flatten)]
    volume: Volume,
}

pub fn job_with_traffic<'a>(Tables { job, traffic, between_nodes, hosts }: &Tables<'a>) -> JobWithTraffic<'a> {
    let known = traffic.flows.iter().map(|flow| (flow.source, Some(flow.destination), flow.volume));
    let flows = known.chain(traffic.unattributed.iter().map(|(source, volume)| (*source, None, *volume)));
    let node_flow = |&PairVolume { source, destination, volume }: &PairVolume<NodeId>| NodeFlowRecord {
        source,
        destination,
        source_host: hosts[&source],
        destination_host: hosts[&destination],
        volume,
    };
    JobWithTraffic {
        summary: summary(job),
        total: traffic.total(),
        flows: flows.map(|(source, destination, volume)| FlowRecord { source, destination, volume }).collect(),
        node_flows: between_nodes.iter().map(node_flow).collect(),
    }
}
