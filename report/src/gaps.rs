//! What is not known of a job, and why.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_analysis::Job;
use mpitask_analysis::losses::explain;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::silent_nodes;
use mpitask_protocol::snapshot::SilentNode;

use crate::ranges;

pub fn gaps(jobs: &[&Job], silent: &[SilentNode]) -> Vec<String> {
    let mut by_reason: BTreeMap<_, Vec<&SilentNode>> = BTreeMap::new();
    silent.iter().for_each(|node| by_reason.entry((node.job, &node.reason)).or_default().push(node));
    let unanswered = by_reason.iter().map(|((job, reason), nodes)| {
        let mut ranks = nodes.iter().flat_map(|node| &node.ranks).map(|rank| rank.0).peekable();
        let whose = if ranks.peek().is_some() { format!(", with {}", ranges::briefly(ranks)) } else { String::new() };
        format!("job {job}: no answer from {}{whose}: {}", silent_nodes(nodes), printable(reason))
    });
    unanswered.chain(jobs.iter().flat_map(|job| about_job(job, silent))).collect()
}

fn about_job(job: &Job, silent: &[SilentNode]) -> Vec<String> {
    if job.is_unmonitored() {
        let elsewhere = Some(job.missing_ranks()).filter(|missing| !missing.is_empty());
        let elsewhere = elsewhere.map(|ranks| format!("; for {}, run mpitask on their hosts", ranges::ranks(&ranks)));
        let (name, ranks) = (printable(&job.name()), ranges::briefly(job.processes.iter().map(|at| at.rank().0)));
        let why = "was started without `mpitask run`, so only stacks are known";
        return vec![format!("{name} ({ranks}) {why}{}", elsewhere.unwrap_or_default())];
    }
    let mut notes = Vec::new();
    let mut missing = job.missing_ranks();
    let explained: BTreeSet<u32> =
        silent.iter().filter(|it| it.job == job.id).flat_map(|it| &it.ranks).map(|it| it.0).collect();
    missing.retain(|ranks| !ranks.clone().all(|rank| explained.contains(&rank)));
    let may_be_silent = silent.iter().any(|it| it.job == job.id && it.ranks.is_empty());
    let is_ending = job.processes.iter().all(|at| at.process.identity.finalized);
    if !missing.is_empty() && !may_be_silent && !is_ending {
        let why = "not yet in MPI_Init, started without `mpitask run`, or on a host that has no daemon listed here";
        notes.push(format!("job {}: nothing is known of {}: {why}", job.id, ranges::ranks(&missing)));
    }
    let mut affected: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
    for at in &job.processes {
        let (identity, losses) = (&at.process.identity, &at.process.books.losses);
        let is_foreign = identity.abi.is_none() && losses.is_empty();
        let foreign = is_foreign.then(|| {
            format!("{} is not an MPI that mpitask knows, so calls are not recorded", printable(&identity.library))
        });
        for problem in losses.keys().map(|loss| explain(*loss).to_owned()).chain(foreign) {
            affected.entry(problem).or_default().insert(identity.rank.map_or(at.gps.index, |rank| rank.0));
        }
    }
    let note = |(problem, ranks)| format!("job {}, {}: {problem}", job.id, ranges::ranks(&ranges::fold(ranks)));
    notes.extend(affected.into_iter().map(note));
    notes
}
