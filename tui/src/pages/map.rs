//! A cell for each rank, or for each few, by node. A cell shows the oddest of its ranks.

use mpitask_analysis::Located;
use mpitask_analysis::phase::Phase;
use mpitask_analysis::text::printable;
use mpitask_report::gauges::Gauge;
use mpitask_report::overview::{TaskRow, phase_name};
use ratatui::layout::Size;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::filter::NONE_PASSES;
use crate::page::{Goal, Page};
use crate::sample::{Sample, SampleAnalysis};
use crate::text::fit;
use crate::theme;

/// A state that no more than one rank in so many is in gets a filled cell.
const RARE: usize = 20;
const LONGEST_HOST: usize = 16;
const GUTTER: usize = 2;

/// Entries of a letter and its meaning, in as few lines as will do.
pub fn legend(page: &mut Page, entries: impl IntoIterator<Item = ((&'static str, Style), String)>, width: usize) {
    let mut line = page.line();
    for ((letter, style), meaning) in entries {
        if line.width > 0 && line.width + letter.width() + meaning.width() + 1 > width {
            line = page.line();
        }
        line.add(letter, style).add(format!(" {meaning}   "), theme::PLAIN);
    }
}

/// That a finding names the rank, its phase, or in which tenth of a scale its gauge is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CellMark {
    Culprit,
    Phase(Phase),
    Tenth(u8),
}

impl CellMark {
    fn all() -> impl Iterator<Item = Self> {
        [Self::Culprit].into_iter().chain(Phase::ALL.iter().copied().map(Self::Phase)).chain((0..10).map(Self::Tenth))
    }

    fn index(self) -> usize {
        match self {
            Self::Culprit => 0,
            Self::Phase(phase) => phase as usize + 1,
            Self::Tenth(level) => Phase::ALL.len() + 1 + usize::from(level),
        }
    }

    /// `scale` is a gauge, and the reading at its top.
    fn of(entry: &TaskRow, scale: Option<(Gauge, f32)>) -> Self {
        match scale.map(|(gauge, top)| entry.readings[gauge as usize].map(|reading| reading / top)) {
            Some(Some(share)) => Self::Tenth(((share * 10.0) as u8).min(9)),
            Some(None) => Self::Phase(Phase::Unknown),
            None if entry.is_culprit => Self::Culprit,
            None => Self::Phase(entry.phase),
        }
    }

    fn meaning(self, scale: Option<(Gauge, f32)>) -> String {
        match (self, scale) {
            (Self::Tenth(level), Some((gauge, top))) => {
                let [from, to] = [level, level + 1].map(|level| gauge.label(top * f32::from(level) / 10.0));
                format!("= {from} to {to}")
            }
            (Self::Phase(phase), _) => phase_name(phase).to_owned(),
            _ => "to look at".to_owned(),
        }
    }
}

/// The mark of each entry, by one gauge or none.
pub struct CellMarks {
    scale: Option<(Gauge, f32)>,
    /// As [`CellMark::index`] numbers them.
    marks: Vec<u8>,
}

impl CellMarks {
    pub fn of(entries: &[TaskRow], gauge: Option<Gauge>) -> Self {
        let top = |gauge: Gauge| entries.iter().filter_map(|it| it.readings[gauge as usize]).fold(1.0, f32::max);
        let scale = gauge.map(|gauge| (gauge, top(gauge)));
        Self { scale, marks: entries.iter().map(|entry| CellMark::of(entry, scale).index() as u8).collect() }
    }
}

/// How the cells are laid out.
struct Grid {
    ranks_per_cell: usize,
    /// With room for the rank's number, if over 1.
    cell_width: usize,
    label_width: usize,
    names_hosts: bool,
    cells_per_line: usize,
    /// Nodes side by side; 0 where they are too many to begin a line each.
    columns: usize,
}

impl Grid {
    /// The most detailed that fits.
    fn fitting<'s>(nodes: &[&[u32]], locate: impl Fn(u32) -> Located<'s>, width: usize, height: usize) -> Self {
        let largest = nodes.iter().map(|node| node.len()).max().unwrap_or(1);
        let id_width = nodes.last().map_or(0, |node| locate(node[0]).gps().node.to_string().len()) + 1;
        let host_width =
            id_width + nodes.iter().map(|node| locate(node[0]).host().width()).max().unwrap_or(0).min(LONGEST_HOST) + 1;
        let total: usize = nodes.iter().map(|node| node.len()).sum();
        let try_grid = |ranks_per_cell: usize, cell_width: usize, label_width: usize, columns: usize| {
            let room = ((width + GUTTER) / columns).checked_sub(label_width + GUTTER)? / cell_width;
            let needed = largest.div_ceil(ranks_per_cell);
            // Round numbers make it easy to count.
            let cells_per_line = if needed <= room { needed } else { 1 << room.checked_ilog2()? };
            let lines = nodes.len().div_ceil(columns) * needed.div_ceil(cells_per_line);
            let names_hosts = label_width > id_width;
            (lines <= height).then_some(Self {
                ranks_per_cell,
                cell_width,
                label_width,
                names_hosts,
                cells_per_line,
                columns,
            })
        };
        let highest =
            || nodes.iter().flat_map(|node| node.iter().map(|entry| locate(*entry).rank().0)).max().unwrap_or(0);
        let numbered = (total * 4 <= width * height).then(|| (1, highest().to_string().len() + 3));
        let plain = (0..=largest.next_power_of_two().ilog2()).map(|power| (1 << power, 1));
        let grids = numbered.into_iter().chain(plain).flat_map(|(ranks, cell)| {
            let labelled = [host_width, id_width]
                .into_iter()
                .flat_map(|label| (1..=width / 8).map(move |columns| (label, columns)));
            labelled.filter_map(move |(label, columns)| try_grid(ranks, cell, label, columns))
        });
        // Labels for nearly every cell would drown the cells.
        grids
            .into_iter()
            .find(|grid| grid.columns == 1 || grid.cells_per_line * grid.cell_width >= grid.label_width)
            .unwrap_or_else(|| {
                let cells_per_line = 1 << width.saturating_sub(id_width).max(1).ilog2();
                let ranks_per_cell = total.div_ceil(cells_per_line * height.max(1)).next_power_of_two();
                Self {
                    ranks_per_cell,
                    cell_width: 1,
                    label_width: id_width,
                    names_hosts: false,
                    cells_per_line,
                    columns: 0,
                }
            })
    }
}

struct Map<'s> {
    sample: &'s Sample,
    marks: &'s [u8],
    /// By [`CellMark::index`].
    counts: Vec<usize>,
    /// How odd the oddest cell so far is, its first rank, and where it is.
    oddest: Option<(Oddness, usize, (usize, usize))>,
}

/// The lower, the odder.
type Oddness = (bool, usize);

pub fn draw(page: &mut Page, sample: &Sample, passes: &[bool], gauge: Option<Gauge>, room: Size) {
    let SampleAnalysis { overview, index, .. } = sample.analysis();
    let (locate, CellMarks { scale, marks }) =
        (|entry: u32| overview.entries[entry as usize].task.at, index.marks(gauge));
    // Each process is shown by its first entry that passes. The `bounds` among them are those of nodes.
    let (mut processes, mut bounds, mut latest) = (Vec::with_capacity(passes.len()), vec![0], None);
    for node in &index.nodes {
        let passing = node.clone().filter(|entry| passes[*entry]);
        let firsts = passing.filter(|entry| latest.replace(index.processes[*entry]) != Some(index.processes[*entry]));
        processes.extend(firsts.map(|entry| entry as u32));
        bounds.push(processes.len());
    }
    bounds.dedup();
    let (scale, mut counts) = (*scale, vec![0; CellMark::all().count()]);
    for alike in processes.chunk_by(|a, b| marks[*a as usize] == marks[*b as usize]) {
        counts[usize::from(marks[alike[0] as usize])] += alike.len();
    }
    if processes.is_empty() {
        return page.paragraph(NONE_PASSES, room.width.into(), theme::WARNING);
    }
    let mut map = Map { sample, marks, counts, oddest: None };

    gauge.into_iter().for_each(|gauge| _ = page.line().add(format!("Ranks by {}", gauge.name()), theme::STRONG));
    let present = CellMark::all().filter(|mark| map.counts[mark.index()] > 0);
    let entry = |mark: CellMark| (map.look_of(mark), format!("{} ({})", mark.meaning(scale), map.counts[mark.index()]));
    legend(page, present.map(entry), room.width.into());

    let nodes: Vec<&[u32]> = bounds.windows(2).map(|node| &processes[node[0]..node[1]]).collect();
    let grid =
        Grid::fitting(&nodes, locate, room.width.into(), usize::from(room.height).saturating_sub(page.lines.len() + 1));
    let scale = format!("A cell is {} ranks, and shows the oddest of them.", grid.ranks_per_cell);
    page.line().add(if grid.ranks_per_cell > 1 { scale } else { String::new() }, theme::QUIET);

    let id_width = locate(nodes[nodes.len() - 1][0]).gps().node.to_string().len();
    let (top, per_line) = (page.lines.len(), grid.ranks_per_cell * grid.cells_per_line);
    let blocks = if grid.columns == 0 { processes.chunks(per_line).collect() } else { nodes };
    let lines_per_block = blocks.iter().map(|block| block.len().div_ceil(per_line)).max().unwrap_or(1);
    let per_column = blocks.len().div_ceil(grid.columns.max(1));
    page.lines.resize_with(top + per_column * lines_per_block, Default::default);
    for (number, block) in blocks.iter().enumerate() {
        let left = number / per_column * (grid.label_width + grid.cells_per_line * grid.cell_width + GUTTER);
        for (part, ranks) in block.chunks(per_line).enumerate() {
            let position = top + number % per_column * lines_per_block + part;
            let (line, id) = (&mut page.lines[position], locate(ranks[0]).gps().node.to_string());
            let named = format!("{id:id_width$} {}", printable(locate(ranks[0]).host()));
            let label = if part > 0 {
                ""
            } else if grid.names_hosts {
                &named
            } else {
                &id
            };
            line.add(" ".repeat(left - line.width) + &fit(label, grid.label_width - 1) + " ", theme::QUIET);
            ranks.chunks(grid.ranks_per_cell).for_each(|cell| map.add_cell(page, position, cell, grid.cell_width));
        }
    }
    page.start = map.oddest.map(|(.., at)| at);
}

impl Map<'_> {
    fn oddness(&self, mark: CellMark) -> Oddness {
        (mark != CellMark::Culprit, self.counts[mark.index()])
    }

    fn look_of(&self, mark: CellMark) -> (&'static str, Style) {
        let (letter, style) = match mark {
            CellMark::Culprit => (theme::CULPRIT, theme::FAULT),
            CellMark::Phase(phase) => theme::phase(phase),
            CellMark::Tenth(level) => theme::tenth(level),
        };
        let (count, all) = (self.counts[mark.index()], self.counts.iter().sum());
        let is_rare = count * RARE <= all || mark == CellMark::Culprit && count * 2 <= all;
        (letter, if is_rare { theme::filled(style) } else { style })
    }

    fn add_cell(&mut self, page: &mut Page, position: usize, entries: &[u32], width: usize) {
        let line = &mut page.lines[position];
        let index = |entry: &u32| usize::from(self.marks[*entry as usize]);
        let present = entries.iter().fold(0u64, |bits, entry| bits | 1 << index(entry));
        let firsts = CellMark::all().filter(|mark| present >> mark.index() & 1 == 1);
        let firsts = firsts.filter_map(|mark| Some((entries.iter().find(|entry| index(entry) == mark.index())?, mark)));
        let Some((entry, mark)) = firsts.min_by_key(|(entry, mark)| (self.oddness(*mark), **entry)) else { return };
        let at = self.sample.analysis().overview.entries[*entry as usize].task.at;
        let ((letter, style), start) = (self.look_of(mark), line.width);
        if width > 1 {
            line.add(format!("{:>digits$}:{letter}", at.rank().0, digits = width - 3), style);
        } else {
            line.add(letter, style);
        }
        line.link(start, Goal::Call(self.sample.target(at)));
        if width > 1 {
            line.add(" ", theme::PLAIN);
        }
        let here = (self.oddness(mark), at.position, (position, line.links.len() - 1));
        self.oddest = Some(self.oddest.map_or(here, |known| known.min(here)));
    }
}
