//! The inputs of Mellanox's InfiniBand congestion analysis, `ibcongest`.

use std::collections::BTreeMap;
use std::fmt::Write;

use mpitask_analysis::Job;
use mpitask_analysis::text::printable;
use mpitask_analysis::traffic::{PairVolume, Traffic};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::traffic::Volume;

/// A share is written in so many parts of 1.
const PARTS: u128 = 1_000_000;

/// Each rank's host, a line each. Every rank of `job` must have been heard from.
pub fn order(job: &Job) -> String {
    let hosts = (0..).map_while(|rank| job.process(WorldRank(rank))).map(|at| printable(at.host()));
    hosts.map(|host| host + "\n").collect()
}

/// One stage, with the flows between hosts. Each has its share of the bytes that its source's host has sent to others.
pub fn schedule(job: &Job, traffic: &Traffic) -> String {
    let leaving = |flow: &PairVolume<WorldRank>| {
        let (from, to) = (job.process(flow.source)?.host(), job.process(flow.destination)?.host());
        (from != to).then_some((from, *flow))
    };
    let mut totals: BTreeMap<&str, Volume> = BTreeMap::new();
    traffic.flows.iter().filter_map(leaving).for_each(|(host, flow)| *totals.entry(host).or_default() += flow.volume);
    let mut text = "STAGE 1\n".to_owned();
    for (host, flow) in traffic.flows.iter().filter_map(leaving) {
        let _ = writeln!(text, "{} {}{}", flow.source, flow.destination, share(flow.volume, totals[host.as_str()]));
    }
    text
}

/// The format takes only `0.` and digits, and no share at all for 1.
fn share(part: Volume, whole: Volume) -> String {
    let measure = |volume: Volume| u128::from(if whole.bytes > 0 { volume.bytes } else { volume.messages });
    match (measure(part) * PARTS).checked_div(measure(whole)) {
        Some(parts @ ..PARTS) => format!(" 0.{:06}", parts.max(1)).trim_end_matches('0').to_owned(),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_zero_one_or_an_exponent() {
        let of = |bytes, all| share(Volume { bytes, messages: 1 }, Volume { bytes: all, messages: 2 });
        let shares = [of(1, 4), of(1, 3), of(4, 4), of(0, 4), of(1, u64::MAX), of(u64::MAX - 1, u64::MAX), of(0, 0)];
        assert_eq!(shares, [" 0.25", " 0.333333", "", " 0.000001", " 0.000001", " 0.999999", " 0.5"]);
    }
}
