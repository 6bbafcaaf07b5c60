//! Jobs that have ended: `mpitask jobs --ended`, and what every view says of such a job first.

use std::io::Write;

use anyhow::Result;
use mpitask_analysis::why::diagnose;
use mpitask_client::{ClusterSnapshot, JobSource, KeptJobs, Purpose, Symbols};
use mpitask_report::views::ended_jobs::{self, EndedJob};
use mpitask_report::{json, particulars};

use crate::cli::WHY_STALL;
use crate::{DONE, FAILED, note};

/// `--last`, which must not pass an older job off as the one that the user has just run.
pub struct Last(pub KeptJobs);

impl JobSource for Last {
    fn read(&mut self, purpose: Purpose) -> Result<(ClusterSnapshot, Symbols)> {
        let read = self.0.read(purpose);
        let nothing = ClusterSnapshot::default();
        if let Some(later) = self.0.later_job(read.as_ref().map_or(&nothing, |(snapshot, _)| snapshot)) {
            note(particulars::left_nothing(later.job, &later.name, later.slurm, later.started));
        }
        read
    }
}

/// For a view that has no headline of its own. This goes to stderr, so that scripts see the same table.
pub fn introduce(snapshot: &ClusterSnapshot) {
    if !snapshot.is_live() {
        snapshot.system().jobs.iter().filter(|job| job.has_ended()).map(particulars::which_and_when).for_each(note);
    }
}

pub fn list(kept: &KeptJobs, as_json: bool, out: &mut impl Write) -> Result<u8> {
    let (mut jobs, mut status) = (Vec::new(), DONE);
    for read in kept.all()? {
        let Ok((snapshot, symbols)) = read.inspect_err(|error| note(format_args!("{error:#}"))) else {
            status = FAILED;
            continue;
        };
        let system = snapshot.system();
        jobs.extend(system.jobs.iter().map(|job| EndedJob::new(job, &diagnose(&system, job, WHY_STALL, &symbols))));
    }
    if as_json {
        json::print(&[], jobs.iter(), out)?
    } else {
        ended_jobs::print(&jobs, out)?
    }
    Ok(status)
}
