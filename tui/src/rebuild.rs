//! The changes to the model after which the screen's body must be made again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use ratatui::layout::Size;

use crate::filter::Filter;
use crate::fold_members::FoldMembers;
use crate::layout::Areas;
use crate::listing::{Arrangement, Listing};
use crate::model::{Model, Settings};
use crate::page::{Goal, Page};
use crate::pages;
use crate::sampler::SampledRound;
use crate::track::Track;
use crate::viewport::{Body, Screen, Viewport};

/// How many steps can be gone back.
const LONGEST_TRAIL: usize = 200;
/// How many ended jobs are kept, besides the one that is shown.
const MOST_ENDED: usize = 4;

impl Model {
    pub fn new(settings: Settings, size: Size, now: Instant) -> Self {
        let mut model = Self {
            arrangement: Arrangement { filter: Filter::new(&settings.filter), ..Arrangement::default() },
            settings,
            size,
            now,
            tracks: BTreeMap::new(),
            job: None,
            round: None,
            trouble: None,
            viewport: Viewport::new(Screen::Ranks),
            trail: Vec::new(),
            passes: Vec::new(),
            folds: Vec::new(),
            body: Body::Page(Page::default()),
            prompt: None,
            unsaved: None,
            status: None,
        };
        model.rebuild();
        model
    }

    pub(crate) fn receive(&mut self, mut round: SampledRound) {
        for sample in std::mem::take(&mut round.samples) {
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
            track.has_ended = !round.running.contains(job);
            if self.job != Some(*job) {
                track.keep_only_latest();
                ended.extend(track.has_ended.then_some((std::cmp::Reverse(track.heard), *job)));
            }
        }
        ended.sort_unstable();
        ended.iter().skip(MOST_ENDED).for_each(|(_, job)| _ = self.tracks.remove(job));
        (self.round, self.trouble) = (Some(round), None);
        self.refilter();
    }

    /// After the shown sample or the filter has changed.
    pub(crate) fn refilter(&mut self) {
        self.apply_filter();
        self.rebuild();
    }

    pub(crate) fn apply_filter(&mut self) {
        self.passes = self.sample().map(|sample| self.arrangement.filter.apply(sample)).unwrap_or_default();
        self.folds =
            self.sample().map(|sample| FoldMembers::of_each(sample.analysis(), &self.passes)).unwrap_or_default();
    }

    /// Makes the body again, and finds the cursor in it.
    pub(crate) fn rebuild(&mut self) {
        self.body = match (self.viewport.screen, self.sample()) {
            (Screen::Ranks | Screen::Timeline, Some(sample)) => {
                Body::Table(Listing::new(sample.analysis(), &self.arrangement, &self.passes, &self.folds))
            }
            _ => Body::Page(pages::build(self, Areas::room_for_page(self))),
        };
        let was = self.viewport.cursor;
        self.viewport.cursor = match &self.body {
            Body::Table(listing) => (self.chosen_row(listing).unwrap_or(0), 0),
            Body::Page(page) => {
                self.chosen_link(page).or(page.start).or(page.links().next().map(|(at, _)| at)).unwrap_or((0, 0))
            }
        };
        let window = self.window();
        match (self.viewport.screen, &self.body) {
            _ if self.viewport.is_scrolled && self.viewport.cursor == was => {}
            (Screen::Source(_), _) => {
                self.viewport.top = self.viewport.cursor.0.saturating_sub(usize::from(window.height) / 2)
            }
            _ => self.viewport.reveal(&self.body, window),
        }
        self.viewport.clamp(&self.body, window);
    }

    fn chosen_row(&self, listing: &Listing) -> Option<usize> {
        let (sample, (Goal::Call(target), is_fold)) = (self.sample()?, self.viewport.chosen?) else { return None };
        let (overview, at) = (&sample.analysis().overview, sample.locate(target.gps)?);
        let thread = overview.of_process(at).iter().position(|entry| entry.call().map(|call| call.site) == target.site);
        let entry = overview.position_of(at) + thread.unwrap_or(0);
        listing.line_of(entry as u32, overview.entries[entry].fold, is_fold)
    }

    fn chosen_link(&self, page: &Page) -> Option<(usize, usize)> {
        let (chosen, (line, link)) = (self.viewport.chosen?.0, self.viewport.cursor);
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

    pub(crate) fn open(&mut self, screen: Screen, chosen: Option<Goal>) {
        self.trail.push(self.viewport);
        self.trail.drain(..self.trail.len().saturating_sub(LONGEST_TRAIL));
        self.viewport = Viewport { chosen: chosen.map(|goal| (goal, false)), ..Viewport::new(screen) };
        self.rebuild();
    }

    pub(crate) fn show_tab(&mut self, screen: Screen) {
        self.trail.clear();
        self.viewport = Viewport::new(screen);
        self.rebuild();
    }
}
