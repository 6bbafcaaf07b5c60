//! What is kept of a sample for the timeline, long after the sample itself has gone.

use std::sync::Arc;

use mpitask_analysis::phase::Phase;
use mpitask_analysis::why::Diagnosis;
use mpitask_analysis::{Job, Located};
use mpitask_protocol::ids::Gps;
use mpitask_report::overview::Overview;
use ratatui::style::Style;

use crate::theme;

const MOST_CULPRITS: usize = 8;

pub struct Moment {
    /// Counts the job's samples.
    pub number: u64,
    /// Seconds since 1970.
    pub taken: f64,
    /// The verdict's letter and style, and its name.
    pub verdict: ((&'static str, Style), &'static str),
    /// The first few.
    pub culprits: Vec<(Gps, Phase)>,
    processes: Arc<[Gps]>,
    phases: Vec<Phase>,
}

impl Moment {
    pub fn new(job: &Job, diagnosis: &Diagnosis, overview: &Overview, taken: f64, previous: Option<&Self>) -> Self {
        let processes: Arc<[Gps]> = job.processes.iter().map(|at| at.gps()).collect();
        let culprits = overview.entries.iter().filter(|entry| entry.is_culprit);
        Self {
            number: previous.map_or(0, |previous| previous.number + 1),
            taken,
            verdict: theme::verdict(diagnosis),
            culprits: culprits.take(MOST_CULPRITS).map(|entry| (entry.task.at.gps(), entry.phase)).collect(),
            processes: previous
                .map(|it| &it.processes)
                .filter(|known| **known == processes)
                .unwrap_or(&processes)
                .clone(),
            phases: job.processes.iter().map(|at| overview.of_process(*at)[0].phase).collect(),
        }
    }

    /// `at` may be of another sample.
    pub fn phase_of(&self, at: Located) -> Option<Phase> {
        let usual = Some(at.position).filter(|position| self.processes.get(*position) == Some(&at.gps()));
        Some(self.phases[usual.or_else(|| self.processes.binary_search(&at.gps()).ok())?])
    }
}
