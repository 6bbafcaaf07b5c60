//! The wait-for graph: a box for each group of ranks, with arrows to the groups that it waits for.

use mpitask_analysis::CallRef;
use mpitask_analysis::phase::Phase;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_report::labels::{SourceLabels, note_suffix};
use mpitask_report::overview::phase_name;
use unicode_width::UnicodeWidthStr;

use super::lanes::{Arrow, route};
use crate::page::{Goal, Page, Target};
use crate::sample::{GraphBox, Sample};
use crate::text::{cut, fit};
use crate::theme;

/// An arrow arrives at a box's middle line and leaves from its last.
const BOX_LINES: usize = 3;
const NARROWEST: usize = 40;
/// The boxes that follow those of the groups, each with its one line.
const BEYOND: [(&str, &str); 2] = [("other ranks", "not waiting, or finished"), ("unknown ranks", "not heard from")];

#[derive(Default)]
struct Card {
    title: String,
    remark: &'static str,
    is_cause: bool,
    call: String,
    source: String,
    waits: String,
    target: Option<Target>,
}

/// Each cycle in the order of its arrows, from the first culprit on.
fn order(sample: &Sample) -> Vec<usize> {
    let (vertices, mut order) = (&sample.analysis().vertices, Vec::new());
    let mut open: Vec<usize> = (0..vertices.len()).rev().collect();
    while let Some(position) = open.pop() {
        if !order.contains(&position) {
            order.push(position);
            open.extend(vertices[position].cycle.iter().rev());
        }
    }
    order
}

/// The positions of the boxes that a group waits for.
fn awaited(sample: &Sample, position: usize) -> impl Iterator<Item = usize> {
    let groups = &sample.diagnosis().groups;
    let beyond = [sample.analysis().vertices[position].waits_for_others, groups[position].waits_for_unknown];
    groups[position]
        .waits_for
        .iter()
        .copied()
        .chain((groups.len()..).zip(beyond).filter_map(|(at, does)| does.then_some(at)))
}

fn card(sample: &Sample, position: usize) -> Card {
    let (group, vertices) = (&sample.diagnosis().groups[position], &sample.analysis().vertices);
    let GraphBox { name: title, call: row, cycle, .. } = &vertices[position];
    let name = |other: usize| match vertices.get(other) {
        _ if other == position && group.members.len() > 1 => "one another",
        Some(vertex) => &vertex.name,
        None => BEYOND[other - vertices.len()].0,
    };
    let awaited: Vec<&str> = awaited(sample, position).map(name).collect();
    let phase = group.members.first().map(|at| sample.analysis().overview.of_process(*at)[0].phase);
    let state = phase.filter(|it| matches!(it, Phase::Stopped | Phase::Outside | Phase::Exited | Phase::Polling));
    let state = state.map(|phase| format!("{}: ", phase_name(phase))).unwrap_or_default();
    let remark = note_suffix(group.call.and_then(|call| call.note));
    Card {
        title: title.clone(),
        remark: match (group.is_cause, !cycle.is_empty()) {
            (true, true) => "! cause, on a cycle",
            (true, false) => "! cause",
            (false, true) => "on a cycle",
            (false, false) => "",
        },
        is_cause: group.is_cause,
        call: row.as_ref().map_or("various calls".to_owned(), |row| state + &row.sentence() + &remark),
        source: row
            .iter()
            .map(|row| {
                let (CallRef { at, call, .. }, sources) = (row.call_ref, &sample.look().sources);
                sources.location(
                    at.books(),
                    OwnFrame::behind(&row.call_ref, sources).map_or(call.site, |own| own.step.site),
                )
            })
            .collect(),
        waits: if awaited.is_empty() { String::new() } else { format!(" waits for {}", awaited.join("; ")) },
        target: group.members.first().map(|at| sample.target(*at)),
    }
}

pub fn draw(page: &mut Page, sample: &Sample, width: usize) {
    let groups = &sample.diagnosis().groups;
    if groups.is_empty() {
        return page.paragraph("No rank has been waiting, so there is no graph.", width, theme::GOOD);
    }
    let mut order = order(sample);
    let mut cards: Vec<Card> = order.iter().map(|position| card(sample, *position)).collect();
    let edges: Vec<(usize, usize)> =
        (0..groups.len()).flat_map(|from| awaited(sample, from).map(move |to| (from, to))).collect();
    for (position, (title, call)) in (groups.len()..).zip(BEYOND).filter(|(at, _)| edges.iter().any(|(_, to)| to == at))
    {
        order.push(position);
        cards.push(Card { title: title.to_owned(), call: call.to_owned(), ..Card::default() });
    }

    let top = |group: usize| order.iter().position(|it| *it == group).unwrap_or(0) * BOX_LINES;
    let arrow = |(from, to)| Arrow {
        from: top(from) + 2,
        to: top(to) + 1,
        is_marked: sample.analysis().vertices[from].cycle.contains(&to),
    };
    let arrows: Vec<Arrow> = edges.into_iter().map(arrow).collect();
    let key = page.line().add("──▶", theme::QUIET).add(" waits for   ", theme::PLAIN);
    if arrows.iter().any(|arrow| arrow.is_marked) {
        key.add("══▶", theme::FAULT).add(" waits for, on a cycle", theme::PLAIN);
    }

    let lanes = route(&arrows, cards.len() * BOX_LINES);
    let wanted = |it: &Card| {
        (it.call.width() + it.source.width() + 2)
            .max(it.title.width() + it.remark.width() + 6)
            .max(it.waits.width() + 2)
    };
    let inner =
        cards.iter().map(wanted).max().unwrap_or(0).min(width.saturating_sub(lanes[0].len() + 6)).max(NARROWEST);
    for (card, lanes) in cards.iter().zip(lanes.chunks(BOX_LINES)) {
        let frame = if card.is_cause { theme::FAULT } else { theme::QUIET };
        for (part, cells) in lanes.iter().enumerate() {
            let (line, end) = (page.line(), cells[cells.len() - 1]);
            for (column, cell) in (1..).zip(cells) {
                let is_head = part == 1 && column == cells.len() && !cell.is_empty();
                line.add(
                    if is_head { "▶" } else { cell.symbol() },
                    if cell.is_marked { theme::FAULT } else { theme::QUIET },
                );
            }
            let right = line.width + inner + 3;
            match part {
                0 => {
                    let remark = if card.remark.is_empty() { String::new() } else { format!(" {} ", card.remark) };
                    line.add("┌ ", frame).add(cut(&card.title, inner - remark.width() - 1) + " ", theme::STRONG);
                    line.add("─".repeat(right - line.width - remark.width()) + &remark + "┐", frame);
                }
                1 => {
                    let (start, source) = (line.add("│", frame).width, cut(&card.source, inner / 2));
                    line.add(format!(" {} ", fit(&card.call, inner - source.width() - 1)), theme::PLAIN)
                        .add(source + " ", theme::QUIET);
                    card.target.into_iter().for_each(|target| _ = line.link(start, Goal::Call(target)));
                    line.add("│", frame);
                }
                _ => {
                    line.add(if end.is_empty() { "└" } else { "┴" }, frame);
                    if !card.waits.is_empty() {
                        line.add(cut(&card.waits, inner) + " ", theme::QUIET);
                    }
                    line.add("─".repeat(right - line.width) + "┘", frame);
                }
            }
        }
    }
}
