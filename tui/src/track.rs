//! The recent samples of one job, and which of them is shown.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use mpitask_report::labels::job_title;
use ratatui::style::Style;

use crate::sample::Sample;
use crate::theme;
use crate::timeline::Moment;

const MOST_SAMPLES: usize = 60;
/// Fewer samples are kept of a large job, down to two.
const MOST_RANKS_KEPT: usize = 20_000;
const MOST_MOMENTS: usize = 240;

pub struct Track {
    latest: Arc<Sample>,
    /// Oldest first, as are the moments.
    earlier: VecDeque<Arc<Sample>>,
    pub moments: VecDeque<Arc<Moment>>,
    /// Shown while the view is paused.
    held: Option<Arc<Sample>>,
    pub heard: Instant,
    pub has_ended: bool,
}

impl Track {
    pub fn new(first: Arc<Sample>, now: Instant) -> Self {
        let moments = [Arc::clone(&first.moment)].into();
        Self { latest: first, earlier: VecDeque::new(), moments, held: None, heard: now, has_ended: false }
    }

    pub fn add(&mut self, sample: Arc<Sample>, now: Instant) {
        let most = (MOST_RANKS_KEPT / sample.job().processes.len()).clamp(2, MOST_SAMPLES);
        self.moments.push_back(Arc::clone(&sample.moment));
        self.moments.drain(..self.moments.len().saturating_sub(MOST_MOMENTS));
        self.earlier.push_back(std::mem::replace(&mut self.latest, sample));
        self.earlier.drain(..self.earlier.len().saturating_sub(most - 1));
        self.heard = now;
    }

    /// For a job that is no longer shown.
    pub fn keep_only_latest(&mut self) {
        self.earlier.clear();
        self.held = None;
    }

    /// The verdict on `sample`. That ranks were at work or waiting is no news of a job that has ended since.
    pub fn headline(&self, sample: &Sample) -> (String, Style) {
        let (diagnosis, is_last) = (sample.diagnosis(), sample.moment.number == self.latest().moment.number);
        if self.has_ended && is_last && !diagnosis.verdict.is_hang() && diagnosis.ending.is_none() {
            return (format!("ENDED: {}", job_title(sample.job(), &sample.job().processes, false)), theme::QUIET);
        }
        (sample.analysis().headline.clone(), sample.badge_style())
    }

    pub fn latest(&self) -> &Arc<Sample> {
        &self.latest
    }

    pub fn shown(&self) -> &Arc<Sample> {
        self.held.as_ref().unwrap_or(&self.latest)
    }

    pub fn is_paused(&self) -> bool {
        self.held.is_some()
    }

    pub fn toggle_pause(&mut self) {
        self.held = self.held.is_none().then(|| Arc::clone(&self.latest));
    }

    /// False if no earlier sample is kept.
    pub fn step_back(&mut self) -> bool {
        let shown = self.shown().moment.number;
        let before = self.earlier.iter().rfind(|sample| sample.moment.number < shown);
        let Some(before) = before else { return false };
        self.held = Some(Arc::clone(before));
        true
    }

    /// A step beyond the latest sample ends the pause.
    pub fn step_forward(&mut self) {
        let shown = self.shown().moment.number;
        self.held = self.earlier.iter().chain([&self.latest]).find(|sample| sample.moment.number > shown).cloned();
    }
}
