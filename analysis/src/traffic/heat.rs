//! The flows as a square of cells, each of which sums those of some consecutive ranks.

use std::ops::RangeInclusive;

use mpitask_protocol::traffic::Volume;

use super::Traffic;

#[derive(Clone)]
pub struct Heat {
    /// The size of the world.
    pub ranks: u32,
    /// A power of two.
    pub ranks_per_cell: u32,
    pub side: usize,
    /// By source, then destination.
    cells: Vec<Volume>,
}

impl Heat {
    fn empty(ranks: u32, most_cells: usize) -> Self {
        let ranks_per_cell = ranks.div_ceil(most_cells.max(2) as u32).next_power_of_two();
        let side = ranks.div_ceil(ranks_per_cell) as usize;
        Self { ranks, ranks_per_cell, side, cells: vec![Volume::default(); side * side] }
    }

    fn add(&mut self, source: u32, destination: u32, volume: Volume) {
        if source.max(destination) < self.ranks {
            let [row, column] = [source, destination].map(|rank| (rank / self.ranks_per_cell) as usize);
            self.cells[row * self.side + column] += volume;
        }
    }

    /// With at most `most_cells` to a side.
    pub fn new(traffic: &Traffic, ranks: u32, most_cells: usize) -> Self {
        let mut heat = Self::empty(ranks, most_cells);
        traffic.flows.iter().for_each(|flow| heat.add(flow.source.0, flow.destination.0, flow.volume));
        heat
    }

    pub fn coarsened(&self, most_cells: usize) -> Self {
        let mut heat = Self::empty(self.ranks, most_cells.min(self.side));
        for (position, volume) in self.cells.iter().enumerate() {
            let [source, destination] = [position / self.side, position % self.side].map(|it| *self.span(it).start());
            heat.add(source, destination, *volume);
        }
        heat
    }

    pub fn rows(&self) -> impl Iterator<Item = &[Volume]> {
        self.cells.chunks(self.side.max(1))
    }

    /// The ranks of a row or column.
    pub fn span(&self, position: usize) -> RangeInclusive<u32> {
        let first = position as u32 * self.ranks_per_cell;
        first..=first.saturating_add(self.ranks_per_cell - 1).min(self.ranks - 1)
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::ids::WorldRank;

    use super::super::PairVolume;
    use super::*;

    #[test]
    fn coarser_cells_lose_nothing() {
        let volume = Volume { bytes: 8, messages: 1 };
        let flow = |rank| PairVolume { source: WorldRank(rank), destination: WorldRank((rank + 1) % 1000), volume };
        let traffic = Traffic { flows: (0..1000).map(flow).collect(), unattributed: Vec::new() };
        let heat = Heat::new(&traffic, 1000, 128).coarsened(20);
        assert_eq!((heat.side, heat.span(15)), (16, 960..=999));
        assert_eq!(heat.rows().flatten().map(|cell| cell.bytes).sum::<u64>(), 8000);
        assert_eq!(heat.rows().last().unwrap()[0], volume);
    }
}
