//! Ranks that share CPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use mpitask_protocol::vitals::Queueing;

use crate::grouping::grouped;
use crate::job::{Job, Located, MOST_CPUS};
use crate::mention::Subject;
use crate::ranges;
use crate::text::{counted, printable, spoken};
use crate::why::finding::{Finding, Kind};

/// Two ranks on one CPU each wait for half of the time.
const STARVED_SHARE: f32 = 0.4;
/// In seconds. Start-up is crowded anyway.
const LEAST_SPAN: f32 = 5.0;
const MOST_DETAILS: usize = 64;

fn members(cpus: &[RangeInclusive<u32>]) -> BTreeSet<u32> {
    cpus.iter().cloned().flatten().take(MOST_CPUS).collect()
}

/// Each set of ranks of one node that outnumber the CPUs that they are bound to, while their cpuset has a freer one.
fn crowds<'a>(node: &[Located<'a>]) -> Vec<Vec<Located<'a>>> {
    let is_bound = |at: &Located| !at.process.vitals.cpus.is_empty();
    if node.iter().all(|at| at.process.vitals.cpus == at.process.vitals.cpuset) {
        return Vec::new();
    }
    let alike = grouped(node.iter().copied().filter(is_bound), |at| &at.process.vitals.cpus);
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
    let crowds: Vec<Vec<Located>> = job.processes.chunk_by(|a, b| a.gps.node == b.gps.node).flat_map(crowds).collect();
    let first = crowds.first()?;
    let cpus: BTreeSet<u32> = first.iter().flat_map(|at| members(&at.process.vitals.cpus)).collect();
    let more = (crowds.len() > 1).then(|| format!(" So it is in {}.", counted(crowds.len() - 1, "more place")));
    let summary = format!(
        "CPU overlap: {} on {} are confined to CPU{} {}, though their cpuset has {}.{}",
        Subject::of(first.iter().copied()),
        printable(first[0].host),
        if cpus.len() > 1 { "s" } else { "" },
        ranges::list(&ranges::fold(cpus)),
        ranges::list(&first[0].process.vitals.cpuset),
        more.unwrap_or_default(),
    );
    let advice = "give each rank its own core, as with `mpirun --bind-to core` or `srun --cpu-bind=cores`, and look for a taskset or numactl in the command.";
    Some(finding(summary, advice, crowds.concat()))
}

/// Leaves out the ranks that `explained` names.
pub fn starvation<'a>(job: &Job<'a>, explained: Option<&Finding>) -> Option<Finding<'a>> {
    let is_new = |at: &&Located| explained.is_none_or(|finding| finding.ranks.binary_search(&at.rank()).is_err());
    let is_starved = |it: &Queueing| it.span >= LEAST_SPAN && it.seconds >= STARVED_SHARE * it.span;
    let queueing = |at: &Located<'a>| Some((*at, at.process.vitals.queueing.filter(is_starved)?));
    let starved: Vec<(Located, Queueing)> = job.processes.iter().filter(is_new).filter_map(queueing).collect();
    let share = |it: &Queueing| (it.seconds / it.span).min(1.0);
    let (_, worst) = starved.iter().max_by(|(_, a), (_, b)| share(a).total_cmp(&share(b)))?;
    let subject = Subject::of(starved.iter().map(|(at, _)| *at));
    let summary = format!(
        "CPU overlap: {} waited for a CPU for {}{:.0}% of the last {}.",
        subject.does("has", "have"),
        subject.pick("", "up to "),
        share(worst) * 100.0,
        spoken(worst.span.into()),
    );
    let advice = "run no more ranks and threads than there are CPUs, and look for other processes on those CPUs.";
    Some(finding(summary, advice, starved.into_iter().map(|(at, _)| at).collect()))
}

fn finding<'a>(summary: String, advice: &str, ranks: Vec<Located<'a>>) -> Finding<'a> {
    let alike = grouped(ranks.iter().copied(), |at| (at.host, &at.process.vitals.cpus, &at.process.vitals.cpuset));
    let detail = |ranks: &Vec<Located>| {
        let (subject, vitals) = (Subject::of(ranks.iter().copied()), &ranks[0].process.vitals);
        let (binding, cpuset) = (ranges::list(&vitals.cpus), ranges::list(&vitals.cpuset));
        format!("{subject} on {}: binding {binding}, cpuset {cpuset}", printable(ranks[0].host))
    };
    let details = alike.iter().take(MOST_DETAILS).map(detail).collect();
    Finding { details, ..Finding::new(Kind::CpuOverlap, summary, advice, ranks, []) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranks that are warned of.
    fn confined(cpuset: RangeInclusive<u32>, bindings: &[RangeInclusive<u32>]) -> Vec<u32> {
        let mut nodes = [crate::fixtures::node(0, 1, "a", 0..bindings.len() as u32)];
        for (process, binding) in nodes[0].snapshot.processes.iter_mut().zip(bindings) {
            (process.vitals.cpus, process.vitals.cpuset) = (vec![binding.clone()], vec![cpuset.clone()]);
        }
        confinement(&crate::System::new(&nodes, &[]).jobs[0])
            .into_iter()
            .flat_map(|finding| finding.ranks)
            .map(|rank| rank.0)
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
