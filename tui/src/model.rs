//! All that `top` knows and shows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpitask_protocol::ids::JobId;
use ratatui::layout::Size;

use crate::filter::Filter;
use crate::layout::Areas;
use crate::listing::{Arrangement, Listing, Row};
use crate::page::{Goal, Page, Target};
use crate::pages;
use crate::place::{Body, Place, Screen, TABS};
use crate::sample::Sample;
use crate::sampler::{Focus, News};
use crate::track::Track;

/// How many steps can be gone back.
const LONGEST_TRAIL: usize = 200;
/// How many ended jobs are kept, besides the one that is shown.
const MOST_ENDED: usize = 4;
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
    pub(crate) news: Option<News>,
    /// Why the latest round failed.
    pub(crate) trouble: Option<String>,
    pub(crate) place: Place,
    pub(crate) trail: Vec<Place>,
    pub(crate) arrangement: Arrangement,
    /// For each entry of the shown roster, whether it passes the filter.
    pub(crate) passes: Vec<bool>,
    pub(crate) body: Body,
    pub(crate) prompt: Option<Prompt>,
    /// Shown until the next key.
    pub(crate) status: Option<String>,
}

impl Model {
    pub fn new(settings: Settings, size: Size, now: Instant) -> Self {
        let mut model = Self {
            arrangement: Arrangement { filter: Filter::new(&settings.filter), ..Arrangement::default() },
            settings,
            size,
            now,
            tracks: BTreeMap::new(),
            job: None,
            news: None,
            trouble: None,
            place: Place::new(Screen::Ranks),
            trail: Vec::new(),
            passes: Vec::new(),
            body: Body::Page(Page::default()),
            prompt: None,
            status: None,
        };
        model.rebuild();
        model
    }

    pub fn focus(&self) -> Focus {
        self.job.filter(|_| self.place.screen != Screen::Jobs).map_or(Focus::All, Focus::One)
    }

    pub(crate) fn track(&self) -> Option<&Track> {
        self.tracks.get(&self.job?)
    }

    /// That of the first screen on the trail.
    pub(crate) fn current_tab(&self) -> usize {
        let screen = self.trail.first().unwrap_or(&self.place).screen;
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

    pub(crate) fn receive(&mut self, mut news: News) {
        for sample in std::mem::take(&mut news.samples) {
            let (job, now) = (sample.job().id, self.now);
            let add = |track: &mut Track| track.add(Arc::clone(&sample), now);
            self.tracks.entry(job).and_modify(add).or_insert_with(|| Track::new(sample, now));
        }
        // The job most in need of a look, and of those the youngest.
        let urgency = |track: &Track| {
            let (sample, diagnosis) = (track.latest(), track.latest().diagnosis());
            let started = sample.job().processes[0].process.identity.started as u64;
            (diagnosis.verdict.is_hang(), !diagnosis.findings.is_empty(), started)
        };
        self.job = self.job.or_else(|| self.tracks.iter().max_by_key(|(_, track)| urgency(track)).map(|(job, _)| *job));
        let mut ended = Vec::new();
        for (job, track) in &mut self.tracks {
            track.has_ended = !news.running.contains(job);
            if self.job != Some(*job) {
                track.keep_only_latest();
                ended.extend(track.has_ended.then_some((std::cmp::Reverse(track.heard), *job)));
            }
        }
        ended.sort_unstable();
        ended.iter().skip(MOST_ENDED).for_each(|(_, job)| _ = self.tracks.remove(job));
        (self.news, self.trouble) = (Some(news), None);
        self.refilter();
    }

    /// After the shown sample or the filter has changed.
    pub(crate) fn refilter(&mut self) {
        self.passes = self.sample().map(|sample| self.arrangement.filter.apply(sample)).unwrap_or_default();
        self.rebuild();
    }

    /// Makes the body again, and finds the cursor in it.
    pub(crate) fn rebuild(&mut self) {
        self.body = match (self.place.screen, self.sample()) {
            (Screen::Ranks | Screen::Timeline, Some(sample)) => {
                Body::Table(Listing::new(sample, &self.arrangement, &self.passes))
            }
            _ => Body::Page(pages::build(self, Areas::room_for_page(self))),
        };
        let was = self.place.cursor;
        self.place.cursor = match &self.body {
            Body::Table(listing) => (self.chosen_row(listing).unwrap_or(0), 0),
            Body::Page(page) => {
                self.chosen_link(page).or(page.start).or(page.links().next().map(|(at, _)| at)).unwrap_or((0, 0))
            }
        };
        let window = self.window();
        match (self.place.screen, &self.body) {
            _ if self.place.is_scrolled && self.place.cursor == was => {}
            (Screen::Source(_), _) => {
                self.place.top = self.place.cursor.0.saturating_sub(usize::from(window.height) / 2)
            }
            _ => self.place.reveal(&self.body, window),
        }
        self.place.clamp(&self.body, window);
    }

    fn chosen_row(&self, listing: &Listing) -> Option<usize> {
        let (sample, (Goal::Call(target), is_fold)) = (self.sample()?, self.place.chosen?) else { return None };
        let (roster, at) = (&sample.study().roster, sample.locate(target.gps)?);
        let thread = roster.of_process(at).iter().position(|entry| entry.call().map(|call| call.site) == target.site);
        let entry = roster.position_of(at) + thread.unwrap_or(0);
        listing.line_of(entry as u32, roster.entries[entry].fold, is_fold)
    }

    fn chosen_link(&self, page: &Page) -> Option<(usize, usize)> {
        let (chosen, (line, link)) = (self.place.chosen?.0, self.place.cursor);
        let unlikeness = |goal: &Goal| match (goal, chosen) {
            (Goal::Call(it), Goal::Call(chosen)) => {
                (it.gps != chosen.gps, it.site != chosen.site, it.serial != chosen.serial)
            }
            _ => (*goal != chosen, true, true),
        };
        let distance = |at: (usize, usize)| (at.0.abs_diff(line), at.1.abs_diff(link));
        page.links().min_by_key(|(at, link)| (unlikeness(&link.goal), distance(*at))).map(|(at, _)| at)
    }

    /// The size of the part of the body that scrolls, without the scroll bar.
    pub(crate) fn window(&self) -> Size {
        let body = Areas::of(self).body;
        Size::new(body.width.saturating_sub(1), body.height)
    }

    pub(crate) fn selected_row(&self) -> Option<(&Listing, Row)> {
        let Body::Table(listing) = &self.body else { return None };
        Some((listing, *listing.rows.get(self.place.cursor.0)?))
    }

    pub(crate) fn selection(&self) -> Option<Goal> {
        if let Body::Page(page) = &self.body {
            return page.link(self.place.cursor).map(|link| link.goal);
        }
        let (sample, (listing, row)) = (self.sample()?, self.selected_row()?);
        let (roster, entry) = (&sample.study().roster, listing.lead(row));
        let entry = &roster.entries[entry];
        let is_alone = roster.of_process(entry.task.at).len() == 1;
        Some(Goal::Call(if is_alone { sample.target(entry.task.at) } else { sample.target_of(entry) }))
    }

    /// The call that keys act on.
    pub(crate) fn target(&self) -> Option<Target> {
        match (self.selection(), self.place.screen) {
            (Some(Goal::Call(target)), _) => Some(target),
            (_, Screen::Communicator(target) | Screen::Datatype(target) | Screen::Source(target)) => Some(target),
            _ => None,
        }
    }

    /// After the user has moved.
    pub(crate) fn note_choice(&mut self) {
        let is_fold = matches!(self.selected_row(), Some((_, Row::Fold(_))));
        self.place.chosen = self.selection().map(|goal| (goal, is_fold));
        self.place.is_scrolled = true;
    }

    pub(crate) fn open(&mut self, screen: Screen, chosen: Option<Goal>) {
        self.trail.push(self.place);
        self.trail.drain(..self.trail.len().saturating_sub(LONGEST_TRAIL));
        self.place = Place { chosen: chosen.map(|goal| (goal, false)), ..Place::new(screen) };
        self.rebuild();
    }

    pub(crate) fn show_tab(&mut self, screen: Screen) {
        self.trail.clear();
        self.place = Place::new(screen);
        self.rebuild();
    }
}
