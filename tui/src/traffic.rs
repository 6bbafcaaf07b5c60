//! What the heat map needs of a job's traffic. It does not grow with the job.

use mpitask_analysis::Job;
use mpitask_analysis::traffic::{Heat, PairVolume, Traffic};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::traffic::Volume;
use mpitask_report::views::traffic::caveats;

/// No screen has more lines.
const FINEST: usize = 128;
const MOST_FLOWS: usize = 10;

pub struct TrafficSummary {
    pub heat: Heat,
    pub total: Volume,
    pub largest: Vec<PairVolume<WorldRank>>,
    pub caveats: Vec<String>,
}

impl TrafficSummary {
    pub fn of(job: &Job) -> Self {
        let traffic = Traffic::of(job);
        let heat = Heat::new(&traffic, job.size().unwrap_or(job.processes.len() as u32), FINEST);
        let (total, caveats, mut largest) = (traffic.total(), caveats(&traffic, job), traffic.flows);
        largest.sort_by_key(|flow| std::cmp::Reverse(flow.volume));
        largest.truncate(MOST_FLOWS);
        largest.shrink_to_fit();
        Self { heat, total, largest, caveats }
    }
}
