//! A node that does not answer is a finding, and may be the cause.

use std::collections::BTreeSet;

use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::SilentNode;

use super::finding::{Finding, Kind};
use super::{Circumstances, Inquiry, Verdict, judge};
use crate::job::Job;
use crate::ranges;
use crate::system::System;
use crate::text::printable;

/// Such as `n2-3 (node[07-08])`.
pub fn silent_nodes(nodes: &[&SilentNode]) -> String {
    let ids = ranges::fold(nodes.iter().map(|silent| silent.node.0).collect::<BTreeSet<_>>());
    format!("n{} ({})", ranges::list(&ids), printable(&ranges::hosts(nodes.iter().map(|silent| silent.host.as_str()))))
}

/// A diagnosis with the graph behind it. `stall` is in seconds.
pub fn inquire<'a>(system: &System<'a>, job: &'a Job<'a>, stall: f64) -> Inquiry<'a> {
    let silent: Vec<&SilentNode> = system.silent_of(job.id).collect();
    let mut inquiry = judge(job, Circumstances { stall, is_partial: !silent.is_empty() });
    let (diagnosis, Some(first)) = (&mut inquiry.diagnosis, silent.first()) else { return inquiry };

    let mut ranks: Vec<WorldRank> = silent.iter().flat_map(|silent| &silent.ranks).copied().collect();
    ranks.sort_unstable();
    let whose = match silent.iter().all(|silent| !silent.ranks.is_empty()) {
        true => ranges::briefly(ranks.iter().map(|rank| rank.0)),
        false => if silent.len() == 1 { "its ranks" } else { "their ranks" }.to_owned(),
    };
    let reason =
        if silent.iter().all(|it| it.reason == first.reason) { format!(": {}", first.reason) } else { String::new() };
    let summary = format!("No answer from {}, with {whose}{}.", silent_nodes(&silent), printable(&reason));
    let advice =
        "if the host is down or cut off, ranks that wait for it cannot go on. If it is well, run mpitask there.";
    let position = if diagnosis.verdict.is_hang() || diagnosis.has_crashed { diagnosis.findings.len() } else { 0 };
    diagnosis.findings.insert(position, Finding { ranks, ..Finding::new(Kind::NodeSilent, summary, advice, [], []) });
    // Those ranks may be stuck among themselves.
    if diagnosis.verdict == Verdict::Progressing || job.processes.is_empty() {
        (diagnosis.verdict, diagnosis.reservation) = (Verdict::Unknown, Some("a node did not answer".to_owned()));
    }
    inquiry
}
