//! All that `top` knows and shows.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpitask_protocol::ids::JobId;
use ratatui::layout::Size;

use crate::fold_members::FoldMembers;
use crate::listing::{Arrangement, Listing, ListingRow};
use crate::page::{Goal, Target};
use crate::sample::Sample;
use crate::sampler::{Focus, Histories, SampledRound};
use crate::track::Track;
use crate::viewport::{Body, Screen, TABS, Viewport};

/// A sample that is overdue by this much is stale.
const LATE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Settings {
    pub color: bool,
    pub unicode: bool,
    /// Between samples.
    pub interval: Duration,
    /// In seconds.
    pub stall: f64,
    /// What is shown in place of live jobs, such as `saved file`.
    pub recording: Option<&'static str>,
    /// The job that was asked for.
    pub wanted: Option<String>,
    pub filter: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Filter,
    Save,
}

pub struct Prompt {
    pub question: Question,
    pub text: String,
}

pub struct Model {
    pub(crate) settings: Settings,
    pub(crate) size: Size,
    pub(crate) now: Instant,
    pub(crate) tracks: BTreeMap<JobId, Track>,
    pub(crate) job: Option<JobId>,
    /// The latest, without its samples. `None` until the first has come.
    pub(crate) round: Option<SampledRound>,
    /// Why the latest round failed.
    pub(crate) trouble: Option<String>,
    pub(crate) viewport: Viewport,
    pub(crate) trail: Vec<Viewport>,
    pub(crate) arrangement: Arrangement,
    /// For each entry of the shown overview, whether it passes the filter.
    pub(crate) passes: Vec<bool>,
    /// For each of its folds.
    pub(crate) folds: Vec<FoldMembers>,
    pub(crate) body: Body,
    pub(crate) prompt: Option<Prompt>,
    /// A file that is written once a sample of its job has all histories.
    pub(crate) unsaved: Option<(JobId, PathBuf)>,
    /// Shown until the next key.
    pub(crate) status: Option<String>,
}

impl Model {
    pub fn focus(&self) -> Focus {
        match (&self.unsaved, self.job, self.viewport.screen) {
            (Some((job, _)), ..) => Focus::One(*job, Histories::All),
            (_, None, _) | (.., Screen::Jobs) => Focus::All,
            (_, Some(job), Screen::Rank(gps)) => Focus::One(job, Histories::Of(gps)),
            (_, Some(job), _) => Focus::One(job, Histories::None),
        }
    }

    pub(crate) fn track(&self) -> Option<&Track> {
        self.tracks.get(&self.job?)
    }

    /// The tab of the first screen on the trail.
    pub(crate) fn current_tab(&self) -> usize {
        let screen = self.trail.first().unwrap_or(&self.viewport).screen;
        TABS.iter().position(|(tab, _)| *tab == screen).unwrap_or(0)
    }

    pub(crate) fn sample(&self) -> Option<&Arc<Sample>> {
        self.track().map(Track::shown)
    }

    /// The age of a running job's latest sample, if a newer one is overdue.
    pub(crate) fn staleness(&self, track: &Track) -> Option<Duration> {
        let age = self.now.saturating_duration_since(track.heard);
        (self.settings.recording.is_none() && !track.has_ended && age > self.settings.interval + LATE).then_some(age)
    }

    pub(crate) fn selected_row(&self) -> Option<(&Listing, ListingRow)> {
        let Body::Table(listing) = &self.body else { return None };
        Some((listing, *listing.rows.get(self.viewport.cursor.0)?))
    }

    pub(crate) fn selection(&self) -> Option<Goal> {
        if let Body::Page(page) = &self.body {
            return page.link(self.viewport.cursor).map(|link| link.goal);
        }
        let (sample, (listing, row)) = (self.sample()?, self.selected_row()?);
        let (overview, entry) = (&sample.analysis().overview, listing.lead(row));
        let entry = &overview.entries[entry];
        let is_alone = overview.of_process(entry.task.at).len() == 1;
        Some(Goal::Call(if is_alone { sample.target(entry.task.at) } else { sample.target_of(entry) }))
    }

    /// The call that keys act on.
    pub(crate) fn target(&self) -> Option<Target> {
        match (self.selection(), self.viewport.screen) {
            (Some(Goal::Call(target)), _) => Some(target),
            (_, Screen::Communicator(target) | Screen::Datatype(target) | Screen::Source(target)) => Some(target),
            _ => None,
        }
    }

    /// After the user has moved.
    pub(crate) fn note_choice(&mut self) {
        let is_fold = matches!(self.selected_row(), Some((_, ListingRow::Fold(_))));
        self.viewport.chosen = self.selection().map(|goal| (goal, is_fold));
        self.viewport.is_scrolled = true;
    }
}
