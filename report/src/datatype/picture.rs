//! A datatype's bytes and holes, as rows of cells.

use std::collections::BTreeMap;

use mpitask_analysis::datatype::{Leaf, Measures, Piece};

use crate::labels::leaf_label;

/// How many runs are looked at, and how many rows that hold data are worked out.
const MOST_RUNS: usize = 4096;
const MOST_ROWS: usize = 512;
/// More equal rows than this are only counted.
const MOST_ALIKE: usize = 3;
const INT: i64 = 4;

#[derive(Debug, PartialEq, Eq)]
pub struct DatatypePicture {
    /// Bytes per cell.
    pub unit: i64,
    /// The basic datatypes.
    pub kinds: Vec<String>,
    pub bands: Vec<Band>,
    /// False if some of the data is not drawn, so that what seems a hole may be none.
    pub is_whole: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Band {
    /// Each cell is a position in [`DatatypePicture::kinds`], or `None` for a hole.
    Row { offset: i64, cells: Vec<Option<usize>> },
    /// So many more rows like the one before.
    Alike(usize),
    /// So many bytes without data.
    Hole(i64),
}

struct Run {
    start: i64,
    length: i64,
    element: i64,
    datatype: Leaf,
}

fn add(runs: &mut Vec<Run>, start: Option<i64>, length: Option<i64>, element: i64, datatype: Leaf) -> bool {
    // Only a damaged record has more, and below this no sum overflows.
    let is_sane = |bytes: &i64| bytes.unsigned_abs() < 1 << 60;
    let run = start.filter(is_sane).zip(length.filter(is_sane)).filter(|_| runs.len() < MOST_RUNS);
    runs.extend(run.map(|(start, length)| Run { start, length, element, datatype }));
    run.is_some()
}

/// Says whether all were found.
fn flatten(pieces: &[Piece], shift: i64, runs: &mut Vec<Run>) -> bool {
    let size_of = |datatype: &Leaf| if let Leaf::Predefined(basic) = datatype { Some(basic.size()) } else { None };
    pieces.iter().all(|piece| match piece {
        // A pair such as `MPI_SHORT_INT` is a value and an int, with the padding of a C struct.
        Piece::Run { offset, count, datatype, extent } if size_of(datatype).is_some_and(|size| size < *extent) => {
            let value = size_of(datatype).unwrap_or(INT) - INT;
            (0..*count).all(|turn| {
                let start = shift.saturating_add(*offset).saturating_add(turn.saturating_mul(*extent));
                [(0, value), (value.max(INT), INT)]
                    .into_iter()
                    .all(|(at, length)| add(runs, start.checked_add(at), Some(length), length, *datatype))
            })
        }
        Piece::Run { offset, count, datatype, extent } => {
            add(runs, offset.checked_add(shift), count.checked_mul(*extent), *extent, *datatype)
        }
        Piece::Repeat { repeat, stride, pieces } if !pieces.is_empty() => {
            (0..*repeat).all(|turn| flatten(pieces, shift.saturating_add(turn.saturating_mul(*stride)), runs))
        }
        _ => false,
    })
}

impl DatatypePicture {
    /// Rows have at most `width` cells. A vector gets one block per row if it fits, and so looks like its matrix.
    pub fn new(pieces: &[Piece], measures: Measures, width: usize) -> Self {
        let mut runs = Vec::new();
        let mut is_whole = flatten(pieces, 0, &mut runs);
        runs.retain(|run| run.length > 0);
        runs.sort_by_key(|run| run.start);
        let bound = |bytes: i64| bytes.clamp(-(1 << 60), 1 << 60);
        let (lower, upper) = (bound(measures.lower_bound), bound(measures.lower_bound.saturating_add(measures.extent)));
        let start = runs.iter().map(|run| run.start).fold(lower, i64::min);
        let end = runs.iter().map(|run| run.start + run.length).fold(upper, i64::max);

        let width = width.max(1) as i64;
        let bits = runs.iter().fold(end - start, |bits, run| bits | (run.start - start) | run.element);
        let unit = if end - start <= width { 1 } else { 1 << bits.trailing_zeros().min(4) };
        let usual = unit << width.ilog2();
        let row_bytes = innermost_stride(pieces).filter(|it| it % unit == 0 && (2..=width).contains(&(it / unit)));
        let row_bytes = row_bytes.unwrap_or(if end - start <= width { width } else { usual });

        let (mut kinds, mut rows) = (Vec::<Leaf>::new(), BTreeMap::<i64, Vec<Option<usize>>>::new());
        for run in &runs {
            let kind = kinds.iter().position(|known| *known == run.datatype).unwrap_or(kinds.len());
            kinds.resize(kinds.len().max(kind + 1), run.datatype);
            let (from, to) = (run.start - start, run.start + run.length - start);
            for row in from / row_bytes..=(to - 1) / row_bytes {
                if rows.len() == MOST_ROWS && !rows.contains_key(&row) {
                    is_whole = false;
                    break;
                }
                let (left, length) = (row * row_bytes, row_bytes.min(end - start - row * row_bytes));
                let cells = rows.entry(row).or_insert_with(|| vec![None; (length / unit) as usize]);
                cells[((from - left).max(0) / unit) as usize..((to - left).min(length) / unit) as usize]
                    .fill(Some(kind));
            }
        }

        let (mut bands, mut next, mut alike) = (Vec::new(), start, 0);
        let mut previous = None;
        for (row, cells) in &rows {
            let offset = start + row * row_bytes;
            alike = if offset == next && previous == Some(cells) { alike + 1 } else { 0 };
            bands.extend((offset > next).then_some(Band::Hole(offset - next)));
            match bands.last_mut() {
                Some(Band::Alike(count)) if alike > MOST_ALIKE => *count += 1,
                _ if alike == MOST_ALIKE => bands.push(Band::Alike(1)),
                _ => bands.push(Band::Row { offset, cells: cells.clone() }),
            }
            (next, previous) = (offset + row_bytes, Some(cells));
        }
        bands.extend((is_whole && end > next).then_some(Band::Hole(end - next)));
        Self { unit, kinds: kinds.into_iter().map(leaf_label).collect(), bands, is_whole }
    }
}

fn innermost_stride(pieces: &[Piece]) -> Option<i64> {
    let [Piece::Repeat { stride, pieces, .. }] = pieces else { return None };
    innermost_stride(pieces).or(stride.checked_abs())
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::predefined::Predefined;

    use super::*;
    use crate::text::join;

    fn run(offset: i64, count: i64, datatype: &str, extent: i64) -> Piece {
        Piece::Run { offset, count, datatype: Leaf::Predefined(Predefined::named(datatype).unwrap()), extent }
    }

    /// Each datatype is drawn as the first letter after `MPI_`.
    fn drawn(pieces: &[Piece], lower_bound: i64, extent: i64) -> (i64, Vec<String>, bool) {
        let picture = DatatypePicture::new(pieces, Measures { size: 0, lower_bound, extent }, 32);
        let cell = |cell: &Option<usize>| cell.map_or(".".to_owned(), |kind| picture.kinds[kind][4..5].to_lowercase());
        let band = |band: &Band| match band {
            Band::Row { offset, cells } => format!("{offset} {}", join(cells.iter().map(cell), "")),
            other => format!("{other:?}"),
        };
        (picture.unit, picture.bands.iter().map(band).collect(), picture.is_whole)
    }

    #[test]
    fn a_struct_shows_its_padding_byte_by_byte() {
        let (unit, bands, _) = drawn(&[run(8, 1, "MPI_DOUBLE", 8), run(0, 3, "MPI_CHAR", 1)], -2, 20);
        assert_eq!((unit, bands), (1, vec!["-2 ..ccc.....dddddddd..".to_owned()]));
    }

    #[test]
    fn a_pair_has_its_padding() {
        let holes = |name, extent| drawn(&[run(0, 1, name, extent)], 0, extent).1.remove(0);
        assert_eq!([holes("MPI_SHORT_INT", 8), holes("MPI_DOUBLE_INT", 16)], ["0 ss..ssss", "0 dddddddddddd...."]);
    }

    #[test]
    fn a_vector_looks_like_its_matrix() {
        let vector = [Piece::Repeat { repeat: 100, stride: 40, pieces: vec![run(0, 2, "MPI_DOUBLE", 8)] }];
        let (unit, bands, is_whole) = drawn(&vector, 0, 3976);
        assert_eq!((unit, is_whole), (8, true));
        assert_eq!(bands, ["0 dd...", "40 dd...", "80 dd...", "Alike(96)", "3960 dd"]);
    }

    #[test]
    fn long_holes_are_counted_and_endless_maps_cut() {
        assert_eq!(
            drawn(&[run(0, 1, "MPI_DOUBLE", 8), run(8192, 1, "MPI_DOUBLE", 8)], 0, 8200).1[1..],
            ["Hole(7936)", "8192 d"]
        );
        for stride in [16, -16, 0, i64::MAX, i64::MIN] {
            assert!(
                !drawn(
                    &[Piece::Repeat { repeat: 1 << 40, stride, pieces: vec![run(0, 1, "MPI_DOUBLE", 8)] }],
                    0,
                    i64::MAX
                )
                .2
            );
        }
        assert!(!drawn(&[run(0, 1 << 50, "MPI_DOUBLE", 8)], 0, 8 << 50).2);
    }
}
