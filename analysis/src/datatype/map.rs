//! Works out a datatype's type map from its constructors, as chapter 5 of the MPI standard defines them.

use std::collections::BTreeMap;

use mpitask_protocol::datatype::{Blocks, Constructor, Datatype, Distributed, Distribution, Order, TypeRef, Unit};
use mpitask_protocol::snapshot::Books;

use super::basics::{DEEPEST, derived, extent, fastest_first, leaf, old_type};
use super::pieces::{Piece, append, fold, repeat, shift, weight};

/// How many pieces may be copied in all.
const BUDGET: usize = 60_000;

pub fn type_map(books: &Books, datatype: TypeRef) -> Vec<Piece> {
    Mapper { books, done: BTreeMap::new(), budget: BUDGET }.map(datatype, 0)
}

struct Mapper<'a> {
    books: &'a Books,
    done: BTreeMap<TypeRef, Vec<Piece>>,
    budget: usize,
}

impl Mapper<'_> {
    fn map(&mut self, datatype: TypeRef, depth: usize) -> Vec<Piece> {
        if depth > DEEPEST || self.budget == 0 {
            return vec![Piece::Omitted];
        }
        let pieces = match (self.done.get(&datatype), derived(self.books, datatype)) {
            (Some(pieces), _) => pieces.clone(),
            (None, Some(built)) => self.build(datatype, built, depth),
            (None, None) => self.single(datatype),
        };
        self.budget = self.budget.saturating_sub(weight(&pieces).max(1));
        self.done.entry(datatype).or_insert_with(|| pieces.clone());
        pieces
    }

    fn single(&self, datatype: TypeRef) -> Vec<Piece> {
        match datatype {
            TypeRef::Predefined(marker) if marker.size() == 0 => Vec::new(),
            _ => vec![Piece::Run {
                offset: 0,
                count: 1,
                datatype: leaf(self.books, datatype),
                extent: extent(self.books, datatype),
            }],
        }
    }

    fn build(&mut self, datatype: TypeRef, built: &Datatype, depth: usize) -> Vec<Piece> {
        let old = old_type(built);
        let element = extent(self.books, old);
        let scale = |unit: &Unit| if *unit == Unit::Bytes { 1 } else { element };
        match &built.constructor {
            Constructor::Dup | Constructor::Resized => self.map(old, depth + 1),
            Constructor::Contiguous { count } => repeat(self.map(old, depth + 1), *count, element),
            Constructor::Vector { count, length, stride, unit } => {
                repeat(repeat(self.map(old, depth + 1), *length, element), *count, stride.wrapping_mul(scale(unit)))
            }
            Constructor::Indexed { blocks, unit } => self.blocks(blocks, std::iter::repeat(old), scale(unit), depth),
            Constructor::Struct { blocks } => self.blocks(blocks, built.components.iter().copied(), 1, depth),
            Constructor::Subarray { order, dimensions } => {
                let (mut pieces, mut stride) = (self.map(old, depth + 1), element);
                for slice in fastest_first(*order, dimensions).into_iter().take(DEEPEST) {
                    pieces = shift(&repeat(pieces, slice.subsize, stride), slice.start.wrapping_mul(stride));
                    stride = stride.wrapping_mul(slice.size);
                }
                pieces
            }
            Constructor::Darray { order, rank, dimensions, .. } => {
                darray(self.map(old, depth + 1), element, *order, *rank, dimensions)
            }
            Constructor::Opaque => vec![Piece::Omitted],
            Constructor::F90Real { .. } | Constructor::F90Complex { .. } | Constructor::F90Integer { .. } => {
                self.single(datatype)
            }
        }
    }

    fn blocks(
        &mut self,
        blocks: &Blocks,
        members: impl Iterator<Item = TypeRef>,
        scale: i64,
        depth: usize,
    ) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut complete = blocks.dropped() == 0;
        for (block, member) in blocks.kept.iter().zip(members) {
            if self.budget == 0 {
                complete = false;
                break;
            }
            let whole = repeat(self.map(member, depth + 1), block.length, extent(self.books, member));
            append(&mut pieces, shift(&whole, block.displacement.wrapping_mul(scale)));
        }
        fold(&pieces).into_iter().chain((!complete).then_some(Piece::Omitted)).collect()
    }
}

fn darray(
    mut pieces: Vec<Piece>,
    mut stride: i64,
    order: Order,
    mut rank: i64,
    dimensions: &[Distributed],
) -> Vec<Piece> {
    // The process grid is row-major, whatever the order of the array.
    let mut placed = Vec::new();
    for dimension in dimensions.iter().rev() {
        let processes = dimension.processes.max(1);
        placed.push((*dimension, processes, rank % processes));
        rank /= processes;
    }
    placed.reverse();

    for (dimension, processes, coordinate) in fastest_first(order, &placed) {
        if weight(&pieces) > BUDGET {
            return vec![Piece::Omitted];
        }
        // Every distribution is cyclic, with some length of block.
        let size = dimension.size.max(0);
        let length = match dimension.distribution {
            Distribution::Block => dimension.argument.unwrap_or((size.saturating_add(processes - 1)) / processes),
            Distribution::Cyclic => dimension.argument.unwrap_or(1),
            Distribution::None => size,
        }
        .max(1);
        let (first, cycle) = (coordinate.max(0).saturating_mul(length), processes.saturating_mul(length));
        let available = size.saturating_sub(first).max(0);
        let whole_blocks = available / cycle + i64::from(available % cycle >= length);
        let rest_start = first.saturating_add(whole_blocks.saturating_mul(cycle));

        let rest =
            shift(&repeat(pieces.clone(), size.saturating_sub(rest_start), stride), rest_start.wrapping_mul(stride));
        let whole = repeat(repeat(pieces, length, stride), whole_blocks, cycle.wrapping_mul(stride));
        pieces = shift(&whole, first.wrapping_mul(stride));
        append(&mut pieces, rest);
        stride = stride.wrapping_mul(size);
    }
    pieces
}
