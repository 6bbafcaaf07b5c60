//! Each communicator's collectives, with a column for each set of members that made the same calls.

use mpitask_analysis::why::Disagreement;
use mpitask_report::text::counted;
use mpitask_report::why::{CellState, ComparisonCell, ComparisonTable};
use unicode_width::UnicodeWidthStr;

use crate::page::{Goal, Page, Target};
use crate::sample::Sample;
use crate::text::fit;
use crate::theme;

const NARROWEST: usize = 22;
const GUTTER: &str = " │ ";

pub fn write(page: &mut Page, sample: &Sample, width: usize) {
    let analysis = sample.analysis();
    if analysis.comparisons.is_empty() {
        page.paragraph("No collective has been called on a communicator of several ranks.", width, theme::PLAIN);
    }
    analysis.comparisons.iter().for_each(|comparison| table(page, sample, comparison, width));
    if analysis.communicators > analysis.comparisons.len() {
        page.heading(format!(
            "And {}.",
            counted(analysis.communicators - analysis.comparisons.len(), "more communicator")
        ));
    }
}

fn table(page: &mut Page, sample: &Sample, comparison: &ComparisonTable, width: usize) {
    let (style, marked) = match comparison.disagreement {
        None => (theme::GOOD, None),
        Some(Disagreement::Differ(at)) => (theme::FAULT, Some(at)),
        Some(Disagreement::DifferedBefore(_)) => (theme::FAULT, None),
        Some(Disagreement::Missing(at)) => (theme::WARNING, Some(at)),
    };
    page.heading(format!("{}: ", comparison.title)).add(comparison.remark.clone(), style);

    let columns = &comparison.columns;
    let margin = comparison.numbers.end().to_string().len() + 2;
    let most = (width.saturating_sub(margin) / columns.len().max(1)).saturating_sub(GUTTER.width()).max(NARROWEST);
    let width_of = |(title, cells): &(String, Vec<ComparisonCell>)| {
        cells.iter().map(|cell| cell.call.width().max(cell.source.width())).fold(title.width(), usize::max).min(most)
    };
    let widths: Vec<usize> = columns.iter().map(width_of).collect();

    let titles = page.line().add(" ".repeat(margin), theme::PLAIN);
    columns
        .iter()
        .zip(&widths)
        .for_each(|((title, _), width)| _ = titles.add(GUTTER, theme::QUIET).add(fit(title, *width), theme::STRONG));
    for (step, number) in comparison.numbers.clone().enumerate() {
        let is_marked = marked == Some(number);
        let cells = || columns.iter().map(|(_, cells)| &cells[step]).zip(&widths);
        page.start = page.start.or(is_marked.then_some((page.lines.len(), 0)));
        let label = format!("{} {number:>digits$}", if is_marked { "▶" } else { " " }, digits = margin - 2);
        let calls = page.line().add(label, if is_marked { style } else { theme::QUIET });
        for (cell, width) in cells() {
            let start = calls.add(GUTTER, theme::QUIET).width;
            let differs = is_marked && matches!(comparison.disagreement, Some(Disagreement::Differ(_)));
            let own_style = match cell.state {
                CellState::Made => theme::PLAIN,
                CellState::NotEntered => theme::WARNING,
                CellState::Unknown => theme::QUIET,
            };
            let target =
                cell.call_ref.map_or_else(|| sample.target(cell.member), |it| Target::new(it.at, Some(it.call)));
            calls.add(fit(&cell.call, *width), if differs { style } else { own_style }).link(start, Goal::Call(target));
        }
        let sources = page.line().add(" ".repeat(margin), theme::PLAIN);
        cells().for_each(|(cell, width)| _ = sources.add(GUTTER.to_owned() + &fit(&cell.source, *width), theme::QUIET));
    }
    if let Some(left_out) = &comparison.left_out {
        page.line().add(left_out.clone(), theme::QUIET);
    }
}
