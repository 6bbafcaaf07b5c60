//! The page of each screen that is not a table.

mod collectives;
mod graph;
mod help;
mod jobs;
mod lanes;
mod map;
mod messages;
mod objects;
mod rank;
pub mod source;
mod traffic;

use mpitask_report::text::capitalized;
use ratatui::layout::Size;

pub use self::map::{CellMarks, legend};
use crate::model::Model;
use crate::page::{Goal, Page};
use crate::sample::Sample;
use crate::viewport::Screen;
use crate::{banner, layout, theme};

pub fn build(model: &Model, room: Size) -> Page {
    let (mut page, width) = (Page::default(), usize::from(room.width));
    match (model.viewport.screen, model.sample()) {
        (Screen::Help, _) => help::write(&mut page, width),
        (Screen::Jobs, Some(_)) => jobs::list(&mut page, model),
        (_, None) => jobs::waiting(&mut page, model, width),
        (Screen::Ranks | Screen::Timeline, _) => {}
        (Screen::Why, Some(sample)) => why(&mut page, model, sample, width),
        (Screen::Map, Some(sample)) => {
            map::draw(&mut page, sample, &model.passes, model.arrangement.sort.gauge(), room)
        }
        (Screen::Profile, Some(sample)) => page.extend(&sample.analysis().profile, 0, width),
        (Screen::Traffic, Some(sample)) => traffic::draw(&mut page, sample, room),
        (Screen::Graph, Some(sample)) => graph::draw(&mut page, sample, width),
        (Screen::Messages, Some(sample)) => messages::write(&mut page, sample, &model.passes, width),
        (Screen::Collectives, Some(sample)) => collectives::write(&mut page, sample, width),
        (Screen::Rank(gps), Some(sample)) => {
            sample.locate(gps).into_iter().for_each(|at| rank::write(&mut page, sample, at, width))
        }
        (Screen::Communicator(target), Some(sample)) => _ = objects::communicator(&mut page, sample, target, width),
        (Screen::Datatype(target), Some(sample)) => _ = objects::datatype(&mut page, sample, target, width),
        (Screen::Source(target), Some(sample)) => source::write(&mut page, sample, target, width),
    }
    if page.lines.is_empty() {
        page.paragraph("This process is not in the sample.", width, theme::WARNING);
    }
    page
}

/// Leaves out what the header says.
fn why(page: &mut Page, model: &Model, sample: &Sample, width: usize) {
    let (analysis, advice) = (sample.analysis(), model.round.as_ref().map_or(&[][..], |round| &round.notes));
    let said = banner::cause(model)
        .into_iter()
        .take(layout::Areas::of(model).cause.height.into())
        .collect::<Vec<_>>()
        .join(" ");
    let mut report = analysis.report.clone();
    if let Some(first) = report.first_mut().filter(|_| !said.is_empty()) {
        first.text = first.text.strip_prefix(&said).map_or(&*first.text, str::trim_start).to_owned();
    }
    page.extend(report.iter().skip_while(|line| line.text.is_empty()), 0, width);
    let is_culprit = |goal| matches!(goal, Goal::Call(it) if sample.locate(it.gps).is_some_and(|at| analysis.overview.is_culprit(at)));
    let start = page.links().find(|(_, link)| is_culprit(link.goal)).map(|(at, _)| at);
    page.start = start;
    if analysis.report.is_empty() {
        page.paragraph("Nothing was found: calls complete, or no rank waits.", width, theme::GOOD);
    }
    for note in analysis.gaps.iter().chain(advice).chain(&sample.look().source_notes) {
        page.gap();
        page.paragraph(&(capitalized(note) + "."), width, theme::WARNING);
    }
}
