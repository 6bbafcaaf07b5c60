//! Routes the arrows of a graph whose boxes are stacked, in lanes to their left. All arrows to one box share a lane.

use std::collections::BTreeMap;

const NORTH: usize = 1;
const SOUTH: usize = 2;
const EAST: usize = 4;
const WEST: usize = 8;

/// Between two lines of text.
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub is_marked: bool,
}

#[derive(Clone, Copy, Default)]
pub struct LaneCell {
    directions: usize,
    pub is_marked: bool,
}

impl LaneCell {
    fn join(&mut self, directions: usize, is_marked: bool) {
        *self = Self { directions: self.directions | directions, is_marked: self.is_marked || is_marked };
    }

    pub fn is_empty(self) -> bool {
        self.directions == 0
    }

    pub fn symbol(self) -> &'static str {
        let [plain, marked] = match (self.directions & (NORTH | SOUTH), self.directions & (EAST | WEST)) {
            (0, 0) => [" ", " "],
            (_, 0) => ["│", "║"],
            (0, _) => ["─", "═"],
            (NORTH, EAST) => ["└", "╚"],
            (SOUTH, EAST) => ["┌", "╔"],
            (_, EAST) => ["├", "╠"],
            (NORTH, _) => ["┴", "╩"],
            (SOUTH, _) => ["┬", "╦"],
            _ => ["┼", "╬"],
        };
        if self.is_marked { marked } else { plain }
    }
}

/// The cells of each of `lines` lines. Where an arrow crosses a lane that it does not join, it passes behind.
pub fn route(arrows: &[Arrow], lines: usize) -> Vec<Vec<LaneCell>> {
    let mut spans: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
    for Arrow { from, to, .. } in arrows {
        let (first, last) = spans.entry(*to).or_insert((*to, *to));
        (*first, *last) = (*from.min(first), *from.max(last));
    }
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by_key(|(_, (first, last))| last - first);
    let (mut lanes, mut lane_of) = (Vec::<Vec<(usize, usize)>>::new(), BTreeMap::new());
    for (to, (first, last)) in spans {
        let is_free = |lane: &Vec<(usize, usize)>| lane.iter().all(|(start, end)| last < *start || *end < first);
        let lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        lanes[lane].push((first, last));
        lane_of.insert(to, lane);
    }

    let width = 2 * lanes.len() + 1;
    let column = |arrow: &Arrow| width - 3 - 2 * lane_of[&arrow.to];
    let mut cells = vec![vec![LaneCell::default(); width]; lines];
    for arrow in arrows {
        let (first, last) = (arrow.from.min(arrow.to), arrow.from.max(arrow.to));
        for (line, cells) in cells.iter_mut().enumerate().take(last + 1).skip(first) {
            let along = if line == first {
                SOUTH | EAST
            } else if line == last {
                NORTH | EAST
            } else {
                NORTH | SOUTH
            };
            cells[column(arrow)].join(along, arrow.is_marked);
        }
    }
    for (arrow, line) in arrows.iter().flat_map(|arrow| [(arrow, arrow.from), (arrow, arrow.to)]) {
        let is_crossed = |cell: &LaneCell| !cell.is_empty() && cell.directions & EAST == 0;
        let onward = cells[line][column(arrow) + 1..].iter_mut();
        onward.filter(|cell| !is_crossed(cell)).for_each(|cell| cell.join(EAST | WEST, arrow.is_marked));
    }
    cells
}
