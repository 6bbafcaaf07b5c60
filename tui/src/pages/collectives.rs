//! Each communicator's collectives, with a column for each set of members that made the same calls.

use mpitask_analysis::sources::Sources;
use mpitask_analysis::why::{Camp, Lineup, Parting, Step};
use mpitask_report::text::{capitalized, counted, ordinal};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::page::{Goal, Page, Target};
use crate::sample::Sample;
use crate::text::fit;
use crate::theme;

const NARROWEST: usize = 22;
const GUTTER: &str = " │ ";

struct Cell {
    call: String,
    source: String,
    style: Style,
    target: Target,
}

pub fn write(page: &mut Page, sample: &Sample, width: usize) {
    let study = sample.study();
    if study.lineups.is_empty() {
        page.paragraph("No collective has been called on a communicator of several ranks.", width, theme::PLAIN);
    }
    study.lineups.iter().for_each(|lineup| table(page, sample, lineup, width));
    if study.communicators > study.lineups.len() {
        page.heading(format!("And {}.", counted(study.communicators - study.lineups.len(), "more communicator")));
    }
}

fn cell(sample: &Sample, camp: &Camp, step: &Step) -> Cell {
    let (row, call, style) = match step {
        Step::Made(row) => (Some(row), row.words(), theme::PLAIN),
        Step::Forgotten => (None, "no longer remembered".to_owned(), theme::QUIET),
        Step::NotEntered(Some(row)) => (Some(row), "not entered".to_owned(), theme::WARNING),
        Step::NotEntered(None) => (None, String::new(), theme::QUIET),
    };
    let mention = row.map(|row| row.mention);
    let source = mention.map(|it| {
        let place = sample.look().sources.location(it.at.books(), it.call.site);
        let where_now = if it.remark.is_some() { "after" } else { "in" };
        if matches!(step, Step::Made(_)) {
            place
        } else {
            format!("{where_now} {}, {place}", it.call.function.short_name())
        }
    });
    let target = mention.map_or(sample.target(camp.first), |it| Target::new(it.at, Some(it.call)));
    Cell { call, source: source.unwrap_or_default(), style, target }
}

fn table(page: &mut Page, sample: &Sample, lineup: &Lineup, width: usize) {
    let (remark, style, marked) = match lineup.parting {
        None => ("members agree".to_owned(), theme::GOOD, None),
        Some(Parting::Differ(at)) => (format!("members differ in the {}", ordinal(at)), theme::FAULT, Some(at)),
        Some(Parting::DifferedBefore(at)) => {
            (format!("members differed before the {}", ordinal(at)), theme::FAULT, None)
        }
        Some(Parting::Missing(at)) => (format!("not all have entered the {}", ordinal(at)), theme::WARNING, Some(at)),
    };
    page.heading(format!("{} ({}): ", capitalized(&lineup.comm), counted(lineup.members, "rank"))).add(remark, style);

    let cells_of = |camp: &Camp| camp.steps.iter().map(|step| cell(sample, camp, step)).collect::<Vec<_>>();
    let columns: Vec<(String, Vec<Cell>)> =
        lineup.camps.iter().map(|camp| (camp.members.to_string(), cells_of(camp))).collect();
    let margin = lineup.numbers.end().to_string().len() + 2;
    let most = (width.saturating_sub(margin) / columns.len().max(1)).saturating_sub(GUTTER.width()).max(NARROWEST);
    let width_of = |(title, cells): &(String, Vec<Cell>)| {
        cells.iter().map(|cell| cell.call.width().max(cell.source.width())).fold(title.width(), usize::max).min(most)
    };
    let widths: Vec<usize> = columns.iter().map(width_of).collect();

    let titles = page.line().add(" ".repeat(margin), theme::PLAIN);
    columns
        .iter()
        .zip(&widths)
        .for_each(|((title, _), width)| _ = titles.add(GUTTER, theme::QUIET).add(fit(title, *width), theme::STRONG));
    for (step, number) in lineup.numbers.clone().enumerate() {
        let is_marked = marked == Some(number);
        let cells = || columns.iter().map(|(_, cells)| &cells[step]).zip(&widths);
        page.start = page.start.or(is_marked.then_some((page.lines.len(), 0)));
        let label = format!("{} {number:>digits$}", if is_marked { "▶" } else { " " }, digits = margin - 2);
        let calls = page.line().add(label, if is_marked { style } else { theme::QUIET });
        for (cell, width) in cells() {
            let start = calls.add(GUTTER, theme::QUIET).width;
            let differs = is_marked && matches!(lineup.parting, Some(Parting::Differ(_)));
            calls
                .add(fit(&cell.call, *width), if differs { style } else { cell.style })
                .link(start, Goal::Call(cell.target));
        }
        let sources = page.line().add(" ".repeat(margin), theme::PLAIN);
        cells().for_each(|(cell, width)| _ = sources.add(GUTTER.to_owned() + &fit(&cell.source, *width), theme::QUIET));
    }
    if lineup.camps_left_out > 0 {
        page.line().add(format!("Left out: {} of members.", counted(lineup.camps_left_out, "more set")), theme::QUIET);
    }
}
