//! The bottom line: a question, an answer, or the keys that matter here.

use mpitask_analysis::text::printable;
use mpitask_report::text::counted;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use super::{Buttons, draw_line};
use crate::actions::Action;
use crate::listing::ListingRow;
use crate::model::{Model, Prompt, Question};
use crate::page::StyledLine;
use crate::text::{cut, cut_inside};
use crate::theme;
use crate::viewport::{Body, Screen};

type Hint = (&'static str, &'static str, Action);

const OPEN: Hint = ("Enter", "open", Action::Open);
const BACK: Hint = ("Esc", "back", Action::Back);
const FOLLOW: Hint = ("w", "waits for", Action::Follow);
const COMM: Hint = ("c", "comm", Action::Communicator);
const TYPE: Hint = ("d", "datatype", Action::Datatype);
const FILTER: Hint = ("/", "filter", Action::Filter);
const SORT: Hint = ("s", "sort", Action::NextSort);
const PAUSE: Hint = ("p", "pause", Action::Pause);
const EARLIER: Hint = ("[", "earlier", Action::Earlier);
const LATER: Hint = ("]", "later", Action::Later);
const SAVE: Hint = ("S", "save", Action::Save);
const JOBS: Hint = ("J", "jobs", Action::Jobs);
const ALWAYS: [Hint; 2] = [("?", "help", Action::Help), ("q", "quit", Action::Quit)];

/// Gives the position of the cursor, if there is a question.
pub fn draw(model: &Model, area: Rect, buffer: &mut Buffer) -> Option<Position> {
    let (mut line, mut cursor, width) = (StyledLine::default(), None, usize::from(area.width));
    match (&model.prompt, &model.status) {
        (Some(Prompt { question, text }), _) => {
            let (title, hint) = match question {
                Question::Filter if text.is_empty() => {
                    ("Filter: ", "ranks like 0-3, nodes like n1, or any text".to_owned())
                }
                Question::Filter => ("Filter: ", format!("{} match; Enter keeps, Esc clears", matches(model))),
                Question::Save => ("Save as: ", "Enter saves, Esc cancels".to_owned()),
            };
            let text = printable(text).unicode_truncate_start(width.saturating_sub(title.len() + 1)).0.to_owned();
            cursor = Some(Position::new(line.add(title, theme::ACCENT).add(text, theme::PLAIN).width as u16, area.y));
            if let Some(gap) = width.checked_sub(line.width + hint.width() + 2) {
                line.add(" ".repeat(gap + 2) + &hint, theme::QUIET);
            }
        }
        (None, Some(status)) => _ = line.add(cut_inside(status, width), theme::STRONG),
        (None, None) => line = keys(model).line,
    }
    draw_line(&line, area, 0, 0, buffer);
    cursor
}

fn matches(model: &Model) -> String {
    format!("{} of {}", model.folds.iter().map(|fold| fold.count).sum::<usize>(), counted(model.passes.len(), "task"))
}

/// The most useful first.
fn hints(model: &Model) -> Vec<Hint> {
    let Some(track) = model.track() else { return Vec::new() };
    let mut hints = Vec::new();
    if track.is_paused() {
        hints.extend([("p", "go on", Action::Pause), EARLIER, LATER]);
    }
    let has_folds = matches!(&model.body, Body::Table(_))
        && !model.arrangement.is_flat
        && model.folds.iter().any(|fold| fold.count > 1);
    let fold = match model.selected_row() {
        _ if model.arrangement.is_flat => Some(("u", "fold", Action::ToggleFlat)),
        Some((listing, ListingRow::Fold(_)))
            if !matches!(listing.rows.get(model.viewport.cursor.0 + 1), Some(ListingRow::Member(_))) =>
        {
            Some(("Space", "unfold", Action::ToggleFold))
        }
        Some((_, ListingRow::Fold(_) | ListingRow::Member(_))) => Some(("Space", "fold", Action::ToggleFold)),
        _ => has_folds.then_some(("u", "unfold", Action::ToggleFlat)),
    };
    let jobs = (model.tracks.len() > 1).then_some(JOBS);
    let wanted = match model.viewport.screen {
        Screen::Ranks => [Some(OPEN), Some(FOLLOW), fold, jobs, Some(FILTER), Some(SORT), Some(COMM), Some(TYPE)]
            .into_iter()
            .flatten()
            .collect(),
        Screen::Timeline => [EARLIER, LATER, OPEN].into_iter().chain(fold).chain([FILTER]).collect(),
        Screen::Map => vec![OPEN, FOLLOW, ("s", "colour by", Action::NextSort), FILTER, COMM, TYPE],
        Screen::Profile => vec![("Enter", "source", Action::Open)],
        Screen::Messages => vec![OPEN, FOLLOW, FILTER, COMM, TYPE],
        Screen::Traffic => vec![OPEN],
        Screen::Why | Screen::Graph | Screen::Collectives => vec![OPEN, FOLLOW, COMM, TYPE],
        Screen::Rank(gps) if model.target().is_some_and(|it| it.gps != gps) => vec![OPEN, FOLLOW, COMM, TYPE, BACK],
        Screen::Rank(_) => vec![("Enter", "source", Action::Open), FOLLOW, COMM, TYPE, BACK],
        Screen::Communicator(_) | Screen::Datatype(_) => vec![BACK, ("Enter", "source", Action::Open), COMM, TYPE],
        Screen::Source(_) => vec![BACK, FOLLOW, COMM, TYPE],
        Screen::Jobs => return vec![("Enter", "show", Action::Open), BACK],
        Screen::Help => return vec![BACK],
    };
    let timed = [PAUSE, EARLIER].into_iter().filter(|_| model.settings.recording.is_none());
    for hint in wanted.into_iter().chain(timed).chain([SAVE]) {
        if hints.iter().all(|(_, _, action)| *action != hint.2) {
            hints.push(hint);
        }
    }
    hints
}

pub fn keys(model: &Model) -> Buttons {
    let (mut buttons, width) = (Buttons::default(), usize::from(model.size.width));
    let filter = &model.arrangement.filter;
    if !filter.is_empty() {
        let text = format!(" /{}: {} ", cut(&printable(&filter.text), width / 4), matches(model));
        buttons.add([(text, theme::filled(theme::WARNING)), (" ".to_owned(), theme::PLAIN)], Some(Action::Filter));
    }
    let length = |(key, meaning, _): &Hint| key.len() + meaning.len() + 3;
    let mut room = (width + 2).saturating_sub(buttons.line.width + ALWAYS.iter().map(length).sum::<usize>());
    let fitting =
        hints(model).into_iter().take_while(|hint| room.checked_sub(length(hint)).map(|rest| room = rest).is_some());
    for (key, meaning, action) in fitting.chain(ALWAYS) {
        buttons.add([(key.to_owned(), theme::ACCENT), (format!(" {meaning}  "), theme::PLAIN)], Some(action));
    }
    buttons
}
