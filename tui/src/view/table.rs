//! The classic columns, with time, call rate and gauges. Only the rows that are in view are worked out.

use mpitask_analysis::text::printable;
use mpitask_report::cells::blank_if_none;
use mpitask_report::gauges::Gauge;
use mpitask_report::overview::TaskRow;
use mpitask_report::task::CLASSIC_TITLES;
use mpitask_report::text::duration;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Buttons, draw_line, highlight};
use crate::actions::Action;
use crate::layout::Areas;
use crate::listing::{Listing, ListingRow};
use crate::model::Model;
use crate::page::StyledLine;
use crate::sample::Sample;
use crate::sort::Sort;
use crate::text::{cut_inside, fit, rate};
use crate::theme;
use crate::viewport::Body;

const TASK: usize = 0;
const FUNCTION: usize = 1;
const TIME: usize = 7;
const RATE: usize = 8;
const IN_MPI: usize = 9;
const CPU: usize = 10;
const MEMORY: usize = 11;
const SOURCE: usize = 12;
const HOST: usize = 13;
const PID: usize = 14;
const COLUMNS: usize = 15;
const SORTS: [(usize, Sort); 7] = [
    (TASK, Sort::Rank),
    (FUNCTION, Sort::Function),
    (TIME, Sort::Time),
    (RATE, Sort::Rate),
    (IN_MPI, Sort::InMpi),
    (CPU, Sort::Cpu),
    (MEMORY, Sort::Memory),
];
/// The letter of the phase, the mark of a culprit, and that of a fold.
pub const MARKS: usize = 4;
const USUAL_TASK: usize = 20;
const WIDEST_TASK: usize = 40;

pub struct Table<'m> {
    model: &'m Model,
    rows: Vec<(StyledLine, &'m TaskRow<'m>, [String; COLUMNS])>,
    widths: Vec<usize>,
}

fn titles() -> [&'static str; COLUMNS] {
    let [function, peer, tag, comm, count, datatype] = CLASSIC_TITLES.map(|(title, _)| title);
    [
        "TASK (G/L)",
        function,
        peer,
        tag,
        comm,
        count,
        datatype,
        "TIME",
        "CALLS/S",
        "MPI",
        "CPU",
        "MEMORY",
        "SOURCE",
        "HOST",
        "PID",
    ]
}

/// The [`MARKS`] of a row, and its ranks.
pub fn label(model: &Model, sample: &Sample, listing: &Listing, row: ListingRow) -> (StyledLine, String) {
    let (overview, mut marks) = (&sample.analysis().overview, StyledLine::default());
    let entry = &overview.entries[listing.lead(row)];
    let (letter, style) = theme::phase(entry.phase);
    marks.add(if entry.is_culprit { theme::CULPRIT } else { " " }, theme::FAULT).add(letter, style);
    let task = || match entry.task.thread.filter(|_| overview.of_process(entry.task.at).len() > 1) {
        Some(thread) => format!("{} thread {}", entry.task.at.rank(), thread.tid),
        None => sample.cells().task(&entry.task),
    };
    let (fold, ranks) = match row {
        ListingRow::Fold(fold) => {
            let (members, is_open) =
                (&model.folds[fold as usize], model.arrangement.opened.contains(&overview.folds[fold as usize].id));
            (
                if is_open { " ▾" } else { " ▸" },
                format!("{} ({}{})", members.ranks(), members.count, if members.has_threads { " threads" } else { "" }),
            )
        }
        ListingRow::Single(_) => ("  ", task()),
        ListingRow::Member(_) => ("  ", format!(" {}", task())),
    };
    marks.add(fold, theme::ACCENT);
    (marks, ranks)
}

/// Shortens a label of [`label`]. A fold keeps its count, and a task its rank.
pub fn shortened(label: &str, width: usize) -> String {
    match label.rfind(" (").filter(|_| label.ends_with(')')).map(|count| label.split_at(count)) {
        Some((mut ranks, count)) if label.width() > width => {
            // Half a number would name another rank.
            while ranks.width() + count.width() + 2 > width && !ranks.is_empty() {
                ranks = ranks.rsplit_once(',').map_or("", |(start, _)| start);
            }
            fit(&format!("{ranks}{}…{count}", if ranks.is_empty() { "" } else { "," }), width)
        }
        _ => fit(label, width),
    }
}

/// A column that is left out has the width 0. The source, and whatever differs between rows, are the last to give way.
fn widths(rows: &[&[String; COLUMNS]], room: usize, sort: Sort) -> Vec<usize> {
    let least = titles().map(str::len);
    let widest_cell = |at: usize| rows.iter().map(|cells| cells[at].width()).fold(least[at], usize::max);
    let mut widths: Vec<usize> = (0..COLUMNS).map(widest_cell).collect();
    (widths[TASK], widths[TIME]) = (widths[TASK].min(WIDEST_TASK), widths[TIME].max(5));
    let total = |widths: &[usize]| widths.iter().filter(|width| **width > 0).map(|width| width + 1).sum::<usize>() - 1;

    let arguments = || (FUNCTION + 1..TIME).rev();
    let is_empty = |at: &usize| rows.iter().all(|cells| cells[*at].is_empty());
    let is_uniform = |at: &usize| rows.iter().all(|cells| cells[*at] == rows[0][*at]);
    let is_idle = rows.iter().all(|cells| ["", "0"].contains(&cells[RATE].as_str()));
    // An earlier release has saved none.
    (IN_MPI..=MEMORY).filter(is_empty).for_each(|at| widths[at] = 0);
    let of_running = [MEMORY, CPU, RATE, IN_MPI];
    let empty = arguments().chain([RATE, TIME]).filter(is_empty);
    let unused = [PID, HOST].into_iter().chain(empty).chain(of_running.into_iter().filter(|_| is_idle));
    let dispensable = arguments().filter(is_uniform).chain(of_running).chain([TIME]);
    let cuts = unused.map(|at| (at, 0)).chain([(TASK, USUAL_TASK)]).chain(dispensable.map(|at| (at, 0)));
    for (at, width) in cuts.filter(|(at, width)| *width > 0 || !SORTS.contains(&(*at, sort))) {
        let excess = total(&widths).saturating_sub(room);
        if excess > 0 {
            widths[at] = if width == 0 { 0 } else { widths[at].min(width.max(widths[at].saturating_sub(excess))) };
        }
    }
    // A task's name is mostly the same in all rows.
    while total(&widths) > room
        && let Some(widest) =
            (0..=SOURCE).filter(|at| widths[*at] > least[*at]).max_by_key(|at| (*at == TASK, widths[*at]))
    {
        widths[widest] -= 1;
    }
    // What is left over parts the columns, the last needing none.
    let spare = room.saturating_sub(total(&widths));
    let mut shown: Vec<usize> = (0..COLUMNS).filter(|at| widths[*at] > 0).collect();
    shown.pop();
    shown.iter().chain(&shown).take(spare).for_each(|at| widths[*at] += 1);
    widths
}

impl<'m> Table<'m> {
    pub fn of(model: &'m Model, area: Rect) -> Option<Self> {
        let (sample, Body::Table(listing)) = (model.sample()?, &model.body) else { return None };
        let overview = &sample.analysis().overview;
        let row = |row: &ListingRow| {
            let (entry, (marks, task)) = (&overview.entries[listing.lead(*row)], label(model, sample, listing, *row));
            let at = entry.task.at;
            let (columns, seconds, calls, readings, host, pid) = match *row {
                ListingRow::Fold(fold) => {
                    let members = &model.folds[fold as usize];
                    (
                        overview.folds[fold as usize].columns.clone(),
                        members.seconds,
                        members.calls_per_second,
                        members.readings,
                        None,
                        None,
                    )
                }
                _ => (
                    entry.columns(&sample.cells()),
                    entry.seconds,
                    entry.calls_per_second,
                    entry.readings,
                    Some(printable(at.host())),
                    Some(at.process.pid),
                ),
            };
            let [function, peer, tag, comm, count, datatype, source] = columns;
            let (time, calls) = (blank_if_none(seconds.map(|it| duration(it.into()))), blank_if_none(calls.map(rate)));
            let [in_mpi, cpu, memory] =
                Gauge::ALL.map(|it| blank_if_none(readings[it as usize].map(|reading| it.label(reading))));
            (
                marks,
                entry,
                [
                    task,
                    function,
                    peer,
                    tag,
                    comm,
                    count,
                    datatype,
                    time,
                    calls,
                    in_mpi,
                    cpu,
                    memory,
                    source,
                    blank_if_none(host),
                    blank_if_none(pid),
                ],
            )
        };
        let rows: Vec<_> = listing.rows.iter().skip(model.viewport.top).take(area.height.into()).map(row).collect();

        let room = usize::from(area.width).saturating_sub(MARKS + usize::from(listing.rows.len() > area.height.into()));
        let cells: Vec<&[String; COLUMNS]> = rows.iter().map(|(.., cells)| cells).collect();
        let widths = widths(&cells, room, model.arrangement.sort);
        Some(Self { model, rows, widths })
    }

    pub fn titles(&self) -> Buttons {
        let (mut buttons, arrangement) = (Buttons::default(), &self.model.arrangement);
        buttons.add([(" ".repeat(MARKS), theme::PLAIN)], Some(Action::SortBy(Sort::Outliers)));
        for (column, (title, width)) in
            titles().into_iter().zip(&self.widths).enumerate().filter(|(_, (_, width))| **width > 0)
        {
            let sort = SORTS.into_iter().find(|(its, _)| *its == column).map(|(_, sort)| sort);
            let is_descending = arrangement.is_reversed != matches!(column, TIME..=MEMORY);
            let (arrow, style) = match sort == Some(arrangement.sort) {
                true => (if is_descending { "▼" } else { "▲" }, theme::ACCENT),
                false => ("", theme::STRONG),
            };
            buttons.add([(fit(&format!("{title}{arrow}"), width + 1), style)], sort.map(Action::SortBy));
        }
        buttons
    }
}

pub fn draw(model: &Model, areas: &Areas, buffer: &mut Buffer) {
    let Some(table) = Table::of(model, areas.body) else { return };
    draw_line(&table.titles().line, areas.titles, 0, 0, buffer);
    for (number, (mut line, entry, cells)) in table.rows.into_iter().enumerate() {
        for (column, (cell, width)) in
            cells.iter().zip(table.widths.iter().copied()).enumerate().filter(|(_, (_, width))| *width > 0)
        {
            let (text, style) = match column {
                TASK => (shortened(cell, width), if entry.is_culprit { theme::FAULT } else { theme::PLAIN }),
                FUNCTION => (fit(&cut_inside(cell, width), width), theme::phase(entry.phase).1.patch(theme::STRONG)),
                SOURCE => (fit(&cut_inside(cell, width), width), theme::QUIET),
                HOST.. => (fit(cell, width), theme::QUIET),
                _ => (fit(cell, width), theme::PLAIN),
            };
            line.add(text + " ", style);
        }
        draw_line(&line, areas.body, number, 0, buffer);
    }
    highlight(model, areas.body, MARKS - 1..usize::MAX, buffer);
}
