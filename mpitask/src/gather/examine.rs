//! The two looks that a diagnosis needs.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_agentd::directory::StateDirectory;
use mpitask_analysis::why::GRACE;
use mpitask_analysis::{Job, motion};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::Query;

use super::gather_some;
use crate::picture::Picture;

/// Long enough for CPU times to show which threads work.
const GAP: Duration = Duration::from_millis(100);

/// Everything about the wanted jobs, and what each process did just afterwards.
pub fn examine(directory: &StateDirectory, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Picture> {
    let mut first = gather_some(directory, Query::EVERYTHING, is_wanted)?;
    if first.nodes.is_empty() {
        return Ok(first);
    }
    sleep(GAP);
    // A node that was silent would only use up its deadline again.
    let heard: BTreeSet<JobId> = first.nodes.iter().map(|node| node.snapshot.job).collect();
    let second = gather_some(directory, Query { threads: true, ..Query::default() }, &|job| heard.contains(&job))?;
    let later: BTreeMap<_, _> =
        second.nodes.iter().map(|node| ((node.snapshot.job, node.id), &node.snapshot)).collect();
    for node in &mut first.nodes {
        if let Some(later) = later.get(&(node.snapshot.job, node.id)) {
            motion::compare(&mut node.snapshot, later);
        }
    }
    for silent in second.silent {
        if first.nodes.extract_if(.., |node| node.id == silent.node).count() > 0 {
            first.silent.push(silent);
        }
    }
    Ok(first)
}

/// If a job has only just stopped moving, this waits to see whether the library lets it go on.
pub fn examine_until_settled(directory: &StateDirectory, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Picture> {
    let deadline = Instant::now() + Duration::from_secs_f64(GRACE) + GAP;
    loop {
        let is_last = Instant::now() >= deadline;
        let picture = examine(directory, is_wanted)?;
        let is_unsettled = |job: &Job| picture.diagnose(job, f64::INFINITY).is_unsettled;
        if is_last || !Job::all(&picture.nodes).iter().any(is_unsettled) {
            return Ok(picture);
        }
    }
}
