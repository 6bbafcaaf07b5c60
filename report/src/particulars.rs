//! Which job a report is about, and when and where it ran: what a support ticket needs.

use std::time::{Duration, UNIX_EPOCH};

use itertools::Itertools;
use mpitask_analysis::Job;
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;

use crate::ranges;
use crate::text::capitalized;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Such as `2026-12-25T20:33:28Z`.
pub fn moment(seconds_since_1970: f64) -> String {
    /// The last that has a four-digit year.
    const LATEST: u64 = 253_402_300_799;
    let time = UNIX_EPOCH + Duration::from_secs((seconds_since_1970 as u64).min(LATEST));
    humantime::format_rfc3339_seconds(time).to_string()
}

fn name(job: JobId, slurm: Option<SlurmId>) -> String {
    let of_array = |(array, index)| format!(", {array}_{index}");
    let slurm = slurm.map(|id| format!(" (Slurm {id}{})", id.array.map(of_array).unwrap_or_default()));
    format!("job {job}{}", slurm.unwrap_or_default())
}

/// Such as `job c169aeac (Slurm 42.0) ended at 2026-12-25T20:33:28Z`.
pub fn which_and_when(job: &Job) -> String {
    let name = name(job.id, job.processes.first().and_then(|at| at.process.identity.slurm));
    match (job.has_ended(), job.ended_at()) {
        (true, Some(ended)) => format!("{name} ended at {}", moment(ended)),
        (true, None) => format!("{name} has ended, and was last seen at {}", moment(job.taken)),
        (false, _) => format!("{name} at {}", moment(job.taken)),
    }
}

/// All but the program, which the headline has.
pub fn sentence(job: &Job) -> String {
    let hosts = ranges::hosts(job.processes.iter().map(|at| at.host().as_str()));
    let libraries = job.processes.iter().map(|at| &at.process.identity.library).filter(|it| !it.is_empty()).unique();
    let versions = libraries.cloned().chain([format!("mpitask {VERSION}")]).join(", ");
    printable(&format!("{}, on {hosts}; {versions}.", capitalized(&which_and_when(job))))
}

pub fn left_nothing(job: JobId, program: &str, slurm: Option<SlurmId>, started: f64) -> String {
    format!(
        "nothing is kept of your latest job: {}, {}, started at {}. It ended well, or was killed without notice",
        printable(program),
        name(job, slurm),
        moment(started)
    )
}
