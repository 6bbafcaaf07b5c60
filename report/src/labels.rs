//! What jobs and the things in them are called.

use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, Located};

use crate::text::counted;

/// Such as `halo (4 of 6 ranks, 2 nodes)`, where `processes` are those that the report covers.
pub fn job_title(job: &Job, processes: &[Located], names_job: bool) -> String {
    let ranks = match job.size().map(|size| size as usize) {
        Some(size) if size > processes.len() => format!("{} of {size} ranks", processes.len()),
        _ => counted(processes.len(), "rank"),
    };
    let nodes = counted(processes.chunk_by(|a, b| a.gps.node == b.gps.node).count(), "node");
    let id = if names_job { format!("job {}, ", job.id) } else { String::new() };
    format!("{} ({id}{ranks}, {nodes})", printable(&job.name()))
}
