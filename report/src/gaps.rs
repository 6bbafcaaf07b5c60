//! What is not known of a job, and why.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_analysis::Job;
use mpitask_analysis::select::Missing;
use mpitask_analysis::text::printable;
use mpitask_protocol::snapshot::{Loss, SilentNode};

use crate::labels::{JobLabels, silent_nodes};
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
        let missing = Some(job.missing_ranks()).filter(|it| !it.is_empty() && silent.iter().all(|it| it.job != job.id));
        let way = match job.processes[0].process.identity.slurm {
            Some(slurm) => format!("--job {}", slurm.job),
            None => "--via ssh:HOST,HOST".to_owned(),
        };
        let elsewhere = missing.map(|ranks| format!(". Not found: {}; {way} covers all nodes", ranges::ranks(&ranks)));
        let (name, ranks) =
            (printable(&job.executables()), ranges::briefly(job.processes.iter().map(|at| at.rank().0)));
        let why = "was started without `mpitask run`, so all that is shown is read from its stacks";
        return vec![format!("{name} ({ranks}) {why}{}", elsewhere.unwrap_or_default())];
    }
    let mut notes = Vec::new();
    let mut missing = job.missing_ranks();
    let explained: BTreeSet<u32> =
        silent.iter().filter(|it| it.job == job.id).flat_map(|it| &it.ranks).map(|it| it.0).collect();
    missing.retain(|ranks| !ranks.clone().all(|rank| explained.contains(&rank)));
    let may_be_silent = silent.iter().any(|it| it.job == job.id && it.ranks.is_empty());
    let is_ending = job.processes.iter().all(|at| at.process.identity.finalized);
    if !missing.is_empty() && job.has_ended() && !is_ending {
        notes.push(format!("job {}: nothing was kept of {}", job.id, ranges::ranks(&missing)));
    } else if !missing.is_empty() && !may_be_silent && !is_ending {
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
        for problem in losses.keys().map(|loss| explain_loss(*loss).to_owned()).chain(foreign) {
            affected.entry(problem).or_default().insert(identity.rank.map_or(at.gps().index, |rank| rank.0));
        }
    }
    let note = |(problem, ranks)| format!("job {}, {}: {problem}", job.id, ranges::ranks(&ranges::fold(ranks)));
    notes.extend(affected.into_iter().map(note));
    notes
}

pub(crate) fn explain_loss(loss: Loss) -> &'static str {
    match loss {
        Loss::Threads => "too many threads called MPI, and some are not shown, nor any of their ranks' messages",
        Loss::Requests => "too many requests were outstanding, and some were not recorded",
        Loss::Objects => "some communicators or datatypes could not be recorded, and show as ?",
        Loss::UnknownRequests => "some requests were made unseen, so a Wait may wait for more than is shown",
        Loss::OptionalCalls => "some calls cannot be seen, as the system forbids patching a library in memory",
        Loss::Messages => "too many peers to count all messages, so `mpitask msg` leaves these ranks out",
        Loss::Epochs => "too many windows and targets, so some epochs and operations are not shown",
        Loss::Collectives => "a collective has failed, so later ones are not compared with other ranks'",
        Loss::Damage => "the program has overwritten mpitask's record of it",
        Loss::Unmonitored => "not yet in MPI_Init, or started without `mpitask run`",
        Loss::Unread => "the daemon has too little memory to read all of its record (see `ulimit -v`)",
        Loss::OtherRelease => "started by another release of mpitask, whose record this one cannot read",
    }
}
/// What to say of a selector that names what is not there.
pub fn not_found(missing: Missing) -> String {
    let what = match missing {
        Missing::Node(node) => format!("there is no node {node}"),
        Missing::Cpu(cpu) => format!("there is no CPU c{cpu}"),
        Missing::Host => "no node is on a host that was named".to_owned(),
    };
    format!("{what}; `mpitask nodes` lists them")
}
