//! `mpitask profile --svg`: ranks against time, coloured by how much each works.

use std::ops::Range;

use mpitask_analysis::profile::{JobProfile, RankTime};
use svg::Document;
use svg::node::element::{Group, Rectangle, Text};

use super::{ProfileReport, explain_cost};
use crate::line::wrapped;
use crate::ranges;
use crate::text::duration;

// In pixels.
const WIDTH: f64 = 960.0;
const MARGIN: f64 = 16.0;
const LABELS: f64 = 150.0;
const PLOT: f64 = WIDTH - LABELS - 2.0 * MARGIN;
const LINE: f64 = 18.0;
const TALLEST_PLOT: f64 = 512.0;
const TALLEST_ROW: f64 = 28.0;

const LETTERS_PER_LINE: usize = 116;
/// Past so many ranks, neighbours share a row.
const MOST_ROWS: usize = 128;
/// Up to so many late ranks have a row each.
const MOST_SINGLED_OUT: usize = 8;
/// All waiting, half, and all working. Blue and orange stay apart for the colour-blind.
const COLOURS: [[f64; 3]; 3] = [[217.0, 95.0, 2.0], [240.0, 240.0, 240.0], [33.0, 102.0, 172.0]];

fn colour(work: f64) -> String {
    let ([from, to], part) = if work < 0.5 { ([0, 1], work * 2.0) } else { ([1, 2], work * 2.0 - 1.0) };
    let [red, green, blue] = [0, 1, 2].map(|it| (COLOURS[from][it] * (1.0 - part) + COLOURS[to][it] * part) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn rounded(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}

fn label(text: impl Into<String>, x: f64, y: f64) -> Text {
    Text::new(text).set("x", rounded(x)).set("y", rounded(y))
}

fn block(x: Range<f64>, y: Range<f64>, fill: String) -> Rectangle {
    let [left, right, top, bottom] = [x.start, x.end, y.start, y.end].map(f64::round);
    Rectangle::new()
        .set("x", left)
        .set("y", top)
        .set("width", right - left)
        .set("height", bottom - top)
        .set("fill", fill)
}

/// One picture, with the jobs one below the other.
pub fn draw(reports: &[ProfileReport]) -> String {
    let (mut group, mut y) = (Group::new(), MARGIN);
    for report in reports {
        y += LINE;
        group = group.add(label(report.headline(), MARGIN, y).set("font-weight", "bold"));
        let Some(profile) = report.profile else { continue };
        let summaries = profile.findings.iter().map(|finding| explain_cost(finding, report.sources).summary);
        for line in summaries.flat_map(|summary| wrapped(&summary, LETTERS_PER_LINE, 0)) {
            y += LINE;
            group = group.add(label(line, MARGIN, y));
        }
        let ranks: Vec<&RankTime> = profile.ranks.iter().filter(|rank| (report.is_selected)(rank.at)).collect();
        let (rows, bottom) = plot(profile, &ranks, y + LINE);
        group = group.add(rows).add(axis(profile, bottom)).add(legend(bottom + 2.0 * LINE));
        y = bottom + 3.0 * LINE;
    }
    let height = y.ceil() + MARGIN;
    let page = Document::new().set("width", WIDTH).set("height", height).set("viewBox", (0.0, 0.0, WIDTH, height));
    let page =
        page.set("font-family", "sans-serif").set("font-size", 13).add(block(0.0..WIDTH, 0.0..height, "white".into()));
    format!("{}\n", page.add(group))
}

/// Also gives its bottom edge.
fn plot(profile: &JobProfile, ranks: &[&RankTime], top: f64) -> (Group, f64) {
    let are_few_late = ranks.iter().filter(|rank| rank.is_late).count() <= MOST_SINGLED_OUT;
    let is_alone = |rank: &RankTime| rank.is_late && are_few_late;
    let neighbours = ranks.chunk_by(|a, b| !is_alone(a) && !is_alone(b));
    let rows: Vec<&[&RankTime]> = neighbours.flat_map(|run| run.chunks(ranks.len().div_ceil(MOST_ROWS))).collect();
    let (usual_height, columns) = ((TALLEST_PLOT / rows.len() as f64).min(TALLEST_ROW), profile.grid.columns());
    let left = |column: usize| MARGIN + LABELS + PLOT * column as f64 / columns as f64;

    let (mut group, mut y, mut free_from) = (Group::new(), top, top);
    for (number, members) in rows.iter().enumerate() {
        let height = if is_alone(members[0]) { usual_height.max(LINE) } else { usual_height };
        let sums = profile.grid.column_sums(members.iter().copied());
        for (column, (sum, count)) in sums.into_iter().enumerate().filter(|(_, (_, count))| *count > 0.0) {
            group = group.add(block(left(column)..left(column + 1), y..y + height, colour(sum / count)));
        }
        let next_late = rows[number + 1..].iter().position(|later| is_alone(later[0]));
        let has_room = y >= free_from && next_late.is_none_or(|rows| height * (rows + 1) as f64 >= LINE);
        if has_room || is_alone(members[0]) {
            let span = members[0].at.rank().0..=members[members.len() - 1].at.rank().0;
            let is_late = members.iter().all(|rank| rank.is_late);
            let text = format!("{}{}", if is_late { "late: " } else { "" }, ranges::ranks(&[span]));
            let text = label(text, left(0) - 8.0, y + height / 2.0 + 4.0).set("text-anchor", "end");
            group = group.add(if is_late { text.set("font-weight", "bold") } else { text });
            free_from = y + if height >= LINE { height - 1.0 } else { 2.0 * LINE };
        }
        y += height;
    }
    (group, y)
}

fn axis(profile: &JobProfile, top: f64) -> Group {
    let seconds = profile.grid.seconds_per_column() * profile.grid.columns() as f64;
    let mark = |(part, anchor): (f64, &str)| {
        label(duration(seconds * part), MARGIN + LABELS + PLOT * part, top + LINE).set("text-anchor", anchor)
    };
    let marks = [(0.0, "start"), (0.25, "middle"), (0.5, "middle"), (0.75, "middle"), (1.0, "end")];
    marks.into_iter().map(mark).fold(Group::new(), Group::add)
}

fn legend(top: f64) -> Group {
    let left = |step: u8| MARGIN + LABELS + 100.0 + 16.0 * f64::from(step);
    let steps = (0..=10).map(|step| block(left(step)..left(step + 1), top..top + 14.0, colour(f64::from(step) / 10.0)));
    let group = steps
        .fold(Group::new(), Group::add)
        .add(label("waits in MPI", left(0) - 8.0, top + 12.0).set("text-anchor", "end"));
    group.add(label("works", left(11) + 8.0, top + 12.0))
}
