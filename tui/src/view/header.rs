//! The verdict, its cause, the age of the data, and the tabs.

use mpitask_report::text::spoken;
use ratatui::buffer::Buffer;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::{Buttons, draw_line};
use crate::actions::Action;
use crate::banner::{cause, warning};
use crate::layout::Areas;
use crate::model::Model;
use crate::page::StyledLine;
use crate::text::{cut, cut_inside};
use crate::theme;
use crate::track::Track;
use crate::viewport::{Screen, TABS, Viewport};

const SHORTEST_NAME: usize = 8;

pub fn draw(model: &Model, areas: &Areas, buffer: &mut Buffer) {
    let mut draw = |line: &StyledLine, area, number| draw_line(line, area, number, 0, buffer);
    draw(&headline(model), areas.headline, 0);
    for (number, text) in cause(model).into_iter().enumerate() {
        draw(StyledLine::default().add(text, theme::PLAIN), areas.cause, number);
    }
    draw(&tabs(model).line, areas.tabs, 0);
    for (number, text) in warning(model).into_iter().enumerate() {
        draw(StyledLine::default().add(text, theme::WARNING), areas.warning, number);
    }
}

fn headline(model: &Model) -> StyledLine {
    let mut line = StyledLine::default();
    let Some(track) = model.track() else {
        let text = if model.round.is_some() { " no job is running yet" } else { " looking for jobs…" };
        line.add(" mpitask top ", theme::filled(theme::ACCENT)).add(text, theme::STRONG);
        return line;
    };
    let (sample, (age, age_style)) = (track.shown(), freshness(model, track));
    let (headline, style) = track.headline(sample);
    let (word, rest) = headline.split_once(' ').unwrap_or_default();
    line.add(format!(" {} ", word.trim_end_matches(':')), theme::filled(style));
    let room = usize::from(model.size.width).saturating_sub(line.width + age.width() + 2);
    // The verdict says as much, if the rest does not fit.
    let rest = rest.split_once("; calls complete").filter(|_| rest.width() > room).map_or(rest, |(subject, _)| subject);
    // The executable's name gives way first.
    let (name, facts) = rest.split_at(rest.rfind(" (").unwrap_or(0));
    line.add(
        format!(" {}", cut(&(cut(name, room.saturating_sub(facts.width()).max(SHORTEST_NAME)) + facts), room)),
        theme::STRONG,
    );
    line.add(" ".repeat(usize::from(model.size.width).saturating_sub(line.width + age.width())), theme::PLAIN);
    line.add(age, age_style);
    line
}

fn freshness(model: &Model, track: &Track) -> (String, Style) {
    let (behind, loud) = (track.latest().moment.taken - track.shown().moment.taken, theme::filled(theme::WARNING));
    match (model.settings.recording, model.staleness(track)) {
        (Some(recording), _) => (format!("[{recording}]"), theme::QUIET),
        _ if track.is_paused() && behind > 0.0 => (format!(" PAUSED -{} ", spoken(behind + 0.5)), loud),
        _ if track.has_ended => (" ENDED ".to_owned(), loud),
        _ if track.is_paused() => (" PAUSED ".to_owned(), loud),
        (_, Some(age)) => (format!(" STALE {} ", spoken(age.as_secs_f64())), loud),
        _ => ("live".to_owned(), theme::GOOD),
    }
}

fn crumb(model: &Model, viewport: &Viewport) -> String {
    match viewport.screen {
        Screen::Rank(gps) => {
            let at = model.sample().and_then(|sample| sample.locate(gps));
            at.map_or(gps.to_string(), |at| format!("rank {}", at.rank()))
        }
        Screen::Communicator(_) => "communicator".to_owned(),
        Screen::Datatype(_) => "datatype".to_owned(),
        Screen::Source(_) => "source".to_owned(),
        Screen::Jobs => "jobs".to_owned(),
        Screen::Help => "help".to_owned(),
        screen => TABS.iter().filter(|(tab, _)| *tab == screen).map(|(_, name)| *name).collect(),
    }
}

/// With these, all tabs fit 80 columns.
fn abbreviated(name: &str) -> &str {
    match name {
        "Messages" => "Msgs",
        "Collectives" => "Colls",
        _ => name,
    }
}

/// The tabs, or below one of them, the way that led here.
pub fn tabs(model: &Model) -> Buttons {
    let (mut buttons, width) = (Buttons::default(), usize::from(model.size.width));
    if !model.trail.is_empty() {
        let (way, here) =
            (model.trail.iter().map(|viewport| crumb(model, viewport) + " › "), crumb(model, &model.viewport));
        let way = cut_inside(&format!(" {}", way.collect::<String>()), width.saturating_sub(here.width() + 4));
        buttons.add([(way, theme::QUIET)], Some(Action::Back));
        buttons.add([(here, theme::STRONG), (" ".to_owned(), theme::PLAIN)], None);
    } else if model.sample().is_some() {
        let needed = |names: &[&str], around: usize| names.iter().map(|name| name.len() + around).sum::<usize>();
        let mut names = TABS.map(|(_, name)| name);
        let fits = |names: &[&str]| needed(names, 3) + 2 <= width;
        if !fits(&names) && fits(&names.map(abbreviated)) {
            names = names.map(abbreviated);
        }
        let (is_narrow, gap) = (!fits(&names), if needed(&names, 4) > width { "" } else { " " });
        for (tab, name) in names.iter().enumerate() {
            let parts = match tab + 1 {
                number if tab == model.current_tab() => {
                    let space = if gap.is_empty() && !is_narrow && tab > 0 { " " } else { "" };
                    vec![(format!("{space}[{number} {name}]"), theme::ACCENT)]
                }
                number if is_narrow => vec![(format!(" {number} "), theme::STRONG)],
                number => vec![(format!(" {number}"), theme::STRONG), (format!(" {name}{gap}"), theme::QUIET)],
            };
            buttons.add(parts, Some(Action::Tab(tab)));
        }
    }
    if buttons.line.spans.last().is_some_and(|last| last.content.ends_with(char::is_alphabetic)) {
        buttons.add([(" ".to_owned(), theme::PLAIN)], None);
    }
    let rule = "─".repeat(width.saturating_sub(buttons.line.width));
    buttons.add([(rule, theme::QUIET)], None);
    buttons
}
