//! Ranks that share CPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use mpitask_protocol::vitals::Queueing;

use crate::grouping::grouped;
use crate::job::{Job, MOST_CPUS};
use crate::process::Located;
use crate::why::cause::Cause;
use crate::why::finding::Finding;

/// Two ranks on one CPU each wait for half of the time.
const STARVED_SHARE: f32 = 0.4;
/// In seconds. Start-up is crowded anyway.
const LEAST_SPAN: f32 = 5.0;
fn members(cpus: &[RangeInclusive<u32>]) -> BTreeSet<u32> {
    cpus.iter().cloned().flatten().take(MOST_CPUS).collect()
}

/// Each set of ranks of one node that outnumber the CPUs that they are bound to, while their cpuset has a freer one.
fn crowds<'a>(node: &[Located<'a>]) -> Vec<Vec<Located<'a>>> {
    let is_bound = |at: &Located| !at.process.vitals.cpus.is_empty();
    let mut ranges: Vec<_> =
        node.iter().flat_map(|at| &at.process.vitals.cpus).map(|it| (it.start(), it.end())).collect();
    ranges.sort_unstable();
    let has_own_cpus = ranges.windows(2).all(|pair| pair[0].1 < pair[1].0);
    if has_own_cpus || node.iter().all(|at| *at.process.vitals.cpus == at.process.vitals.cpuset) {
        return Vec::new();
    }
    let alike = grouped(node.iter().copied().filter(is_bound), |at| &*at.process.vitals.cpus);
    let bindings: Vec<_> = alike.iter().map(|ranks| (members(&ranks[0].process.vitals.cpus), ranks)).collect();
    let mut loads: BTreeMap<u32, f64> = BTreeMap::new();
    for (cpus, ranks) in &bindings {
        cpus.iter().for_each(|cpu| *loads.entry(*cpu).or_default() += ranks.len() as f64 / cpus.len() as f64);
    }
    let load = |cpu: &u32| loads.get(cpu).copied().unwrap_or(0.0);
    let crowd = |(cpus, ranks): &(BTreeSet<u32>, &Vec<Located<'a>>)| {
        cpus.iter().any(|cpu| load(cpu) > 1.01).then_some(())?;
        let within = bindings.iter().filter(|(others, _)| others.is_subset(cpus));
        let crowd: Vec<Located> = within.flat_map(|(_, ranks)| ranks.iter().copied()).collect();
        let each = crowd.len() as f64 / cpus.len() as f64;
        // With one rank more than CPUs, some CPU must take two.
        let has_room = members(&ranks[0].process.vitals.cpuset).difference(cpus).any(|cpu| load(cpu) + 1.01 < each);
        (crowd.len() > cpus.len() && has_room).then_some(crowd)
    };
    bindings.iter().filter_map(crowd).collect()
}

pub fn confinement<'a>(job: &Job<'a>) -> Option<Finding<'a>> {
    let crowds: Vec<Vec<Located>> =
        job.processes.chunk_by(|a, b| a.gps().node == b.gps().node).flat_map(crowds).collect();
    let first = crowds.first()?;
    let cpus: BTreeSet<u32> = first.iter().flat_map(|at| members(&at.process.vitals.cpus)).collect();
    let ranks = crowds.concat();
    Some(Finding::new(Cause::CpuConfinement { crowds, cpus }, ranks, []))
}

/// Leaves out the ranks that `explained` names.
pub fn starvation<'a>(job: &Job<'a>, explained: Option<&Finding>) -> Option<Finding<'a>> {
    let is_new =
        |at: &&Located| explained.is_none_or(|finding| finding.culprits.binary_search(&at.rank_ref()).is_err());
    let is_starved = |it: &Queueing| it.span >= LEAST_SPAN && it.seconds >= STARVED_SHARE * it.span;
    let queueing = |at: &Located<'a>| Some((*at, at.process.vitals.queueing.filter(is_starved)?));
    let starved: Vec<(Located, Queueing)> = job.processes.iter().filter(is_new).filter_map(queueing).collect();
    let share = |it: &Queueing| (it.seconds / it.span).min(1.0);
    let (_, worst) = starved.iter().max_by(|(_, a), (_, b)| share(a).total_cmp(&share(b)))?;
    let ranks: Vec<Located> = starved.iter().map(|(at, _)| *at).collect();
    Some(Finding::new(
        Cause::CpuStarvation { ranks: ranks.clone(), share: share(worst), seconds: worst.span },
        ranks,
        [],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranks that are warned of.
    fn confined(cpuset: RangeInclusive<u32>, bindings: &[RangeInclusive<u32>]) -> Vec<u32> {
        let mut nodes = [crate::fixtures::node(0, 1, "a", 0..bindings.len() as u32)];
        for (process, binding) in nodes[0].snapshot.processes.iter_mut().zip(bindings) {
            (*process.vitals.cpus, process.vitals.cpuset) = (vec![binding.clone()], vec![cpuset.clone()]);
        }
        confinement(&crate::System::new(&nodes, &[]).jobs[0])
            .into_iter()
            .flat_map(|finding| finding.culprits)
            .map(|culprit| culprit.rank.0)
            .collect()
    }

    #[test]
    fn a_crowd_counts_only_where_there_is_room() {
        assert_eq!(confined(0..=3, &[0..=0, 0..=0, 1..=1]), [0, 1]);
        assert_eq!(confined(0..=7, &[0..=1, 0..=0, 1..=1, 4..=7]), [0, 1, 2]);
        assert_eq!(confined(0..=7, &[0..=3, 0..=3, 0..=3, 0..=3]), [0; 0]);
        assert_eq!(confined(0..=1, &[0..=0, 1..=1, 0..=0, 1..=1]), [0; 0]);
        assert_eq!(confined(0..=1, &[0..=0, 1..=1, 0..=0]), [0; 0]);
        assert_eq!(confined(0..=0, &[0..=0, 0..=0]), [0; 0]);
    }
}
