//! A type map with its repetitions folded, so that its size does not depend on its counts.

use mpitask_protocol::predefined::Predefined;

/// The longest pattern that is looked for in a list of blocks, and how often it must come.
const LONGEST_PATTERN: usize = 8;
const FEWEST_REPEATS: usize = 3;

/// A basic datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf {
    Predefined(Predefined),
    /// `None` stands for any precision or range.
    F90Real {
        precision: Option<i32>,
        range: Option<i32>,
    },
    F90Complex {
        precision: Option<i32>,
        range: Option<i32>,
    },
    F90Integer {
        range: i32,
    },
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Adjacent elements of one basic datatype, `extent` bytes apart.
    Run { offset: i64, count: i64, datatype: Leaf, extent: i64 },
    /// `pieces`, and then again `stride` bytes further on each time.
    Repeat { repeat: i64, stride: i64, pieces: Vec<Piece> },
    /// What follows was not recorded, or is too much to work out.
    Omitted,
}

impl Piece {
    fn offset(&self) -> Option<i64> {
        match self {
            Self::Run { offset, .. } => Some(*offset),
            Self::Repeat { pieces, .. } => pieces.first()?.offset(),
            Self::Omitted => None,
        }
    }

    fn shifted(&self, by: i64) -> Self {
        match self {
            Self::Run { offset, count, datatype, extent } => {
                Self::Run { offset: offset.wrapping_add(by), count: *count, datatype: *datatype, extent: *extent }
            }
            Self::Repeat { repeat, stride, pieces } => {
                Self::Repeat { repeat: *repeat, stride: *stride, pieces: shift(pieces, by) }
            }
            Self::Omitted => Self::Omitted,
        }
    }
}

pub fn shift(pieces: &[Piece], by: i64) -> Vec<Piece> {
    pieces.iter().map(|piece| piece.shifted(by)).collect()
}

/// How many pieces there are, at any depth.
pub fn weight(pieces: &[Piece]) -> usize {
    let inner = |piece: &Piece| if let Piece::Repeat { pieces, .. } = piece { weight(pieces) } else { 0 };
    pieces.iter().map(|piece| 1 + inner(piece)).sum()
}

pub fn repeat(mut pieces: Vec<Piece>, times: i64, stride: i64) -> Vec<Piece> {
    match &mut pieces[..] {
        _ if times <= 0 => return Vec::new(),
        [] => {}
        _ if times == 1 => {}
        [Piece::Run { count, extent: step, .. } | Piece::Repeat { repeat: count, stride: step, .. }]
            if count.checked_mul(*step) == Some(stride) =>
        {
            *count = count.saturating_mul(times);
        }
        _ => return vec![Piece::Repeat { repeat: times, stride, pieces }],
    }
    pieces
}

/// Appends `more`, joining runs that touch.
pub fn append(pieces: &mut Vec<Piece>, more: Vec<Piece>) {
    for piece in more {
        match (pieces.last_mut(), &piece) {
            (
                Some(Piece::Run { offset, count, datatype, extent }),
                Piece::Run { offset: next, count: added, datatype: same, .. },
            ) if datatype == same && offset.wrapping_add(count.wrapping_mul(*extent)) == *next => {
                *count = count.saturating_add(*added);
            }
            _ => pieces.push(piece),
        }
    }
}

/// Finds patterns that recur at a constant distance.
pub fn fold(mut rest: &[Piece]) -> Vec<Piece> {
    let mut folded = Vec::new();
    while let Some(first) = rest.first() {
        let recurrence = |length: usize| {
            let stride = rest.get(length)?.offset()?.wrapping_sub(first.offset()?);
            let pairs = rest.chunks_exact(length).zip(rest.chunks_exact(length).skip(1));
            let follows =
                |(one, next): &(&[Piece], &[Piece])| one.iter().zip(*next).all(|(a, b)| a.shifted(stride) == *b);
            let times = 1 + pairs.take_while(follows).count();
            (times >= FEWEST_REPEATS).then_some((length, times, stride))
        };
        let (length, times, stride) = (1..=LONGEST_PATTERN).find_map(recurrence).unwrap_or((1, 1, 0));
        folded.extend(repeat(rest[..length].to_vec(), times as i64, stride));
        rest = &rest[length * times..];
    }
    folded
}

/// How many pieces [`unfold`] would give, at most.
pub fn unfolded_length(pieces: &[Piece]) -> i64 {
    let length = |piece: &Piece| match piece {
        Piece::Repeat { repeat, pieces, .. } => repeat.saturating_mul(unfolded_length(pieces)),
        _ => 1,
    };
    pieces.iter().map(length).fold(0, i64::saturating_add)
}

/// The same map without repetitions.
pub fn unfold(pieces: &[Piece]) -> Vec<Piece> {
    let mut flat = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Repeat { repeat, stride, pieces } => {
                (0..*repeat).for_each(|turn| append(&mut flat, shift(&unfold(pieces), turn.wrapping_mul(*stride))));
            }
            _ => append(&mut flat, vec![piece.clone()]),
        }
    }
    flat
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(offset: i64, count: i64) -> Piece {
        Piece::Run { offset, count, datatype: Leaf::Predefined(Predefined::named("MPI_INT").unwrap()), extent: 4 }
    }

    #[test]
    fn folding_finds_a_pattern_of_several_blocks() {
        let blocks: Vec<_> = (0..100).flat_map(|row| [run(row * 64, 1), run(row * 64 + 12, 3)]).collect();
        assert_eq!(fold(&blocks), [Piece::Repeat { repeat: 100, stride: 64, pieces: vec![run(0, 1), run(12, 3)] }]);
    }

    #[test]
    fn folding_never_changes_the_map() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut offset = 0;
            let mut next = || {
                offset += 4 * random.i64(1..4);
                run(offset, random.i64(1..3))
            };
            let blocks: Vec<_> = (0..24).map(|_| next()).collect();
            assert_eq!(unfold(&fold(&blocks)), unfold(&blocks));
        }
    }
}
