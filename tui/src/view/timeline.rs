//! A letter for each row of the table at each recent sample, the latest on the right.

use std::collections::BTreeMap;

use mpitask_analysis::phase::Phase;
use mpitask_report::overview::phase_name;
use mpitask_report::text::spoken;
use ratatui::buffer::Buffer;
use unicode_width::UnicodeWidthStr;

use super::table::{MARKS, label, shortened};
use super::{draw_line, highlight};
use crate::layout::Areas;
use crate::listing::{Listing, ListingRow};
use crate::model::Model;
use crate::page::{Page, StyledLine};
use crate::pages::legend;
use crate::text::fit;
use crate::theme;
use crate::timeline::Moment;

/// Columns between the labels of the axis.
const AXIS_STEP: usize = 15;

pub fn draw(model: &Model, listing: &Listing, areas: &Areas, buffer: &mut Buffer) -> Option<()> {
    let (track, sample, width) = (model.track()?, model.sample()?, usize::from(areas.body.width));
    let rows = listing.rows.iter().skip(model.viewport.top).take(areas.body.height.into());
    let rows: Vec<_> = rows.map(|row| (*row, label(model, sample, listing, *row))).collect();
    let labels = rows.iter().map(|(_, (_, ranks))| ranks.width()).fold(10, usize::max).min(width / 4);
    let room = width.saturating_sub(MARKS + labels + 2);

    // The window follows a sample that is shown out of its left edge.
    let shown = track.moments.iter().position(|moment| moment.number == sample.moment.number);
    let first = track.moments.len().saturating_sub(room).min(shown.unwrap_or(usize::MAX));
    let moments: Vec<&Moment> = track.moments.iter().skip(first).take(room).map(AsRef::as_ref).collect();

    let mut seen = vec![false; Phase::ALL.len()];
    for (number, (row, (mut line, ranks))) in rows.into_iter().enumerate() {
        line.add(shortened(&ranks, labels) + " ", theme::PLAIN);
        let alone = [listing.lead(row) as u32];
        let members = if let ListingRow::Fold(fold) = row { &model.folds[fold as usize].examples[..] } else { &alone };
        let polled: Vec<_> =
            members.iter().map(|entry| sample.analysis().overview.entries[*entry as usize].task.at).collect();
        let is_member = |gps| {
            let (overview, entry) =
                (&sample.analysis().overview, sample.locate(gps).map(|at| sample.analysis().overview.position_of(at)));
            entry.is_some_and(|entry| model.passes[entry] && row == ListingRow::Fold(overview.entries[entry].fold))
        };
        for moment in &moments {
            let mut votes = [0; Phase::ALL.len()];
            polled.iter().filter_map(|at| moment.phase_of(*at)).for_each(|phase| votes[phase as usize] += 1);
            let commonest =
                Phase::ALL.iter().filter(|it| votes[**it as usize] > 0).max_by_key(|it| votes[**it as usize]);
            // A fold shows the phase of a member that was then at fault.
            let phase = moment.culprits.iter().find(|(gps, _)| is_member(*gps)).map(|(_, phase)| phase).or(commonest);
            phase.into_iter().for_each(|phase| seen[*phase as usize] = true);
            let (letter, style) = phase.map_or((" ", theme::PLAIN), |phase| theme::phase(*phase));
            line.add(letter, style);
        }
        draw_line(&line, areas.body, number, 0, buffer);
    }
    highlight(model, areas.body, MARKS - 1..MARKS + labels, buffer);

    let mut titles = Page::default();
    let phases = Phase::ALL
        .iter()
        .rev()
        .filter(|phase| seen[**phase as usize])
        .map(|it| (theme::phase(*it), phase_name(*it).to_owned()));
    let verdicts: BTreeMap<_, _> =
        moments.iter().map(|it| (it.verdict.1, it.verdict.0)).filter(|(_, look)| look.0 != ".").collect();
    let verdicts = verdicts.into_iter().map(|(name, look)| (look, name.to_owned()));
    legend(&mut titles, phases.chain(verdicts), width);
    titles.lines.resize_with(2, StyledLine::default);
    titles.lines.extend(axis(&moments, track.latest().moment.taken, sample.moment.number, MARKS + labels + 1, width));
    let line = titles.line().add(fit(&format!("{:MARKS$}verdict", ""), MARKS + labels + 1), theme::STRONG);
    moments.iter().map(|moment| moment.verdict.0).for_each(|(letter, style)| _ = line.add(letter, style));
    titles.lines.iter().enumerate().for_each(|(number, line)| draw_line(line, areas.titles, number, 0, buffer));
    Some(())
}

/// Ages above ticks, and a mark at the sample that is shown.
fn axis(moments: &[&Moment], latest: f64, shown: u64, margin: usize, width: usize) -> [StyledLine; 2] {
    let [mut ages, mut ticks] = [(); 2].map(|()| StyledLine::default());
    ticks.add(" ".repeat(margin), theme::PLAIN);
    for (column, moment) in (margin..).zip(moments) {
        let is_tick = (margin + moments.len() - 1 - column).is_multiple_of(AXIS_STEP);
        if is_tick {
            let age = if moment.taken == latest {
                "latest".to_owned()
            } else {
                format!("-{}", spoken(latest - moment.taken + 0.5))
            };
            let start = column.saturating_sub(age.len() / 2).min(width.saturating_sub(age.len()));
            ages.add(" ".repeat(start.saturating_sub(ages.width)) + &age, theme::QUIET);
        }
        match moment.number == shown {
            true => ticks.add("▼", theme::ACCENT),
            false => ticks.add(if is_tick { "┴" } else { "─" }, theme::QUIET),
        };
    }
    [ages, ticks]
}
