//! `mpitask jobs --ended`.

use std::io::{self, Write};

use mpitask_analysis::Job;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::{Cause, Crash, Diagnosis, Verdict};
use serde::Serialize;

use super::jobs::{JobSummary, summary};
use crate::columns::{self, Row};
use crate::labels::RankLabel;
use crate::particulars::moment;
use crate::why::manner_of_death;

#[derive(Serialize)]
pub struct EndedJob {
    #[serde(flatten)]
    summary: JobSummary,
    crashed: bool,
    killed: bool,
    verdict: &'static str,
    /// For people to read.
    how: String,
}

impl EndedJob {
    pub fn new(job: &Job, diagnosis: &Diagnosis) -> Self {
        let how = match (diagnosis.findings.first().map(|finding| &finding.cause), diagnosis.verdict) {
            (Some(Cause::RankExited { ranks, crash }), _) => {
                let what = match crash {
                    Crash::Abort => "called MPI_Abort".to_owned(),
                    Crash::FatalError(_) => "had a fatal MPI error".to_owned(),
                    Crash::Inside(_) | Crash::OutsideMpi => manner_of_death(ranks[0]),
                };
                format!("rank {} {what}", ranks[0].rank_label())
            }
            _ if !diagnosis.is_killed() => "finished on the nodes that are kept".to_owned(),
            (_, Verdict::Deadlock) => "killed in a deadlock".to_owned(),
            (_, Verdict::Stalled) => "killed in a stall".to_owned(),
            (_, Verdict::Waiting) => "killed while ranks waited".to_owned(),
            (_, Verdict::Progressing | Verdict::Unknown) => "killed".to_owned(),
        };
        let (crashed, killed) = (diagnosis.has_crashed(), diagnosis.is_killed());
        Self { summary: summary(job), crashed, killed, verdict: diagnosis.verdict.into(), how }
    }
}

pub fn print(jobs: &[EndedJob], out: &mut impl Write) -> io::Result<()> {
    let row = |EndedJob { summary, how, .. }: &EndedJob| {
        let JobSummary { id, slurm, name, size, ended, taken, .. } = summary;
        let ranks = size.map(|size| size.to_string()).unwrap_or_default();
        let cells = [id, slurm.as_deref().unwrap_or("-"), name, &ranks, &moment(ended.unwrap_or(*taken)), how];
        Row::from(cells.map(printable).to_vec())
    };
    let titles = [("JOB", 9), ("SLURM", 6), ("NAME", 12), ("RANKS", 6), ("ENDED", 21), ("HOW", 0)];
    columns::print(&titles, jobs.iter().map(row), out)
}
