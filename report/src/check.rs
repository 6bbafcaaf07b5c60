//! The sentences that `mpitask check` prints beside its reports.

use std::fmt;

use mpitask_analysis::Job;
use mpitask_protocol::ids::WorldRank;

use crate::labels::job_title;
use crate::rank_phrase::RankPhrase;
use crate::text::counted;

/// Numbers of jobs, but for `warnings`.
#[derive(Default)]
pub struct Totals {
    pub jobs: usize,
    pub failed: usize,
    /// Some rank has not taken part, or has left no result.
    pub unchecked: usize,
    pub with_sessions: usize,
    pub warnings: usize,
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { jobs, failed, unchecked, with_sessions, warnings } = *self;
        let all = counted(jobs, "job");
        match (failed, unchecked) {
            _ if jobs == 0 => return f.write_str("nothing was checked, since no MPI job was seen"),
            (0, 0) => write!(f, "no errors found in {all}"),
            (0, _) => write!(f, "{unchecked} of {all} could not be checked in full"),
            (_, 0) => write!(f, "errors in {failed} of {all}"),
            _ => write!(f, "errors in {failed} of {all}; {unchecked} could not be checked in full"),
        }?;
        if warnings > 0 {
            write!(f, "; {}", counted(warnings, "warning"))?;
        }
        if with_sessions > 0 {
            write!(f, "; in {} without MPI_Init, only sends were made strict", counted(with_sessions, "job"))?;
        }
        Ok(())
    }
}

pub fn bystanders(job: &Job, absent: Vec<WorldRank>) -> String {
    format!(
        "{} no part in the check, so {} is ended. Every rank must link MPI dynamically, and inherit LD_PRELOAD and MPITASK_*",
        RankPhrase::in_job(job, absent).does("takes", "take"),
        job_title(job, &job.processes, false)
    )
}
