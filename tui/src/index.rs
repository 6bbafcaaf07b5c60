//! What keys go through for every entry of an overview, in arrays that are quick to pass with a million.

use std::ops::Range;

use mpitask_analysis::Job;
use mpitask_report::gauges::Gauge;
use mpitask_report::overview::{Overview, TaskRow};

use crate::pages::CellMarks;
use crate::sort::{self, Sort};

/// An entry's seconds, calls per second and readings. What it lacks is NaN.
pub type Figures = [f32; 5];

/// The first five lists are by position in the overview.
pub struct Index {
    pub ranks: Vec<u32>,
    pub folds: Vec<u32>,
    pub descriptions: Vec<u32>,
    /// The positions of their processes.
    pub processes: Vec<u32>,
    pub figures: Vec<Figures>,
    /// Entries of one fold whose ranks count up by one, in order of rank.
    pub runs: Vec<Range<u32>>,
    /// The positions in each order.
    orders: Vec<Vec<u32>>,
    /// The positions of each node's entries.
    pub nodes: Vec<Range<usize>>,
    /// For the map: without a gauge, and then by each.
    marks: Vec<CellMarks>,
}

impl Index {
    pub fn of(job: &Job, overview: &Overview) -> Self {
        let entries = &overview.entries;
        let each = |number: fn(&TaskRow) -> u32| entries.iter().map(number).collect();
        let figures = |TaskRow { seconds, calls_per_second, readings: [a, b, c], .. }: &TaskRow| {
            [seconds, calls_per_second, a, b, c].map(|figure| figure.unwrap_or(f32::NAN))
        };
        let first = |position| job.processes.get(position).map_or(entries.len(), |at| overview.position_of(*at));
        let gauges = [None].into_iter().chain(Gauge::ALL.map(Some));
        let (ranks, folds): (Vec<u32>, Vec<u32>) = (each(|entry| entry.task.at.rank().0), each(|entry| entry.fold));
        let orders = sort::orders(entries);
        let follows = |a: &u32, b: &u32| {
            let (a, b) = (*a as usize, *b as usize);
            b == a + 1 && folds[a] == folds[b] && ranks[b] - ranks[a] == 1
        };
        Self {
            runs: orders[Sort::Rank as usize].chunk_by(follows).map(|run| run[0]..run[0] + run.len() as u32).collect(),
            ranks,
            folds,
            descriptions: each(|entry| entry.description),
            processes: each(|entry| entry.task.at.position as u32),
            figures: entries.iter().map(figures).collect(),
            orders,
            nodes: job.node_spans().iter().map(|it| first(it.positions.start)..first(it.positions.end)).collect(),
            marks: gauges.map(|gauge| CellMarks::of(entries, gauge)).collect(),
        }
    }

    pub fn order(&self, sort: Sort) -> &[u32] {
        &self.orders[sort as usize]
    }

    pub fn marks(&self, gauge: Option<Gauge>) -> &CellMarks {
        &self.marks[gauge.map_or(0, |gauge| gauge as usize + 1)]
    }
}
