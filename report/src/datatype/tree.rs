//! The constructor tree, in LAM's layout.

use mpitask_analysis::datatype::{DEEPEST, derived, extent, fastest_first, leaf, old_type};
use mpitask_protocol::datatype::{Blocks, Constructor, Distributed, Distribution, Order, Slice, TypeRef, Unit};
use mpitask_protocol::snapshot::Books;

use crate::labels::leaf_label;
use crate::text::join;

/// A datatype that uses a component twice at each level has a tree of exponential size.
const MOST_LINES: usize = 1000;
const MOST_BLOCKS_IN_A_LINE: usize = 1000;

/// The lines of `datatype`'s tree; none for a predefined one.
pub fn tree(books: &Books, datatype: TypeRef) -> Vec<String> {
    let mut printer = Printer { books, lines: Vec::new() };
    if derived(books, datatype).is_some() {
        printer.print(datatype, "  ".to_owned(), 2, 0);
    }
    if printer.lines.len() > MOST_LINES {
        printer.lines.truncate(MOST_LINES);
        printer.lines.push("  ...".to_owned());
    }
    printer.lines
}

struct Printer<'a> {
    books: &'a Books,
    lines: Vec<String>,
}

impl Printer<'_> {
    /// Looks through dup and resized, which LAM does not show.
    fn underlying(&self, mut datatype: TypeRef) -> TypeRef {
        for _ in 0..DEEPEST {
            match derived(self.books, datatype) {
                Some(outer) if matches!(outer.constructor, Constructor::Dup | Constructor::Resized) => {
                    datatype = old_type(outer)
                }
                _ => break,
            }
        }
        datatype
    }

    /// Continues `line` with `datatype`, whose children go two deeper than `indent`.
    fn print(&mut self, datatype: TypeRef, line: String, indent: usize, depth: usize) {
        if depth > DEEPEST || self.lines.len() > MOST_LINES {
            return self.lines.push(line + "...");
        }
        let datatype = self.underlying(datatype);
        let Some(built) = derived(self.books, datatype) else {
            return self.lines.push(line + &leaf_label(leaf(self.books, datatype)));
        };
        let old = old_type(built);
        let prefix = |unit: &Unit| if *unit == Unit::Bytes { "MPI_H" } else { "MPI_" };
        let head = match &built.constructor {
            Constructor::Contiguous { count } => format!("MPI_CONTIG ({count})"),
            Constructor::Vector { count, length, stride, unit } => {
                format!("{}VECTOR ({count} x {length}, {stride})", prefix(unit))
            }
            Constructor::Indexed { blocks, unit } => {
                format!("{}INDEX ({}){}", prefix(unit), blocks.count, block_list(blocks))
            }
            Constructor::Darray { order, processes, rank, dimensions } => {
                darray_head(*order, *processes, *rank, dimensions)
            }
            Constructor::Struct { blocks } => {
                self.lines.push(format!("{line}MPI_STRUCT ({})", blocks.count));
                for (block, member) in blocks.kept.iter().zip(&built.components) {
                    self.print(*member, member_line(indent, block.length, block.displacement), indent + 4, depth + 1);
                    if self.lines.len() > MOST_LINES {
                        break;
                    }
                }
                return;
            }
            Constructor::Subarray { order, dimensions } => {
                let (offset, heads) = subarray_as_vectors(&fastest_first(*order, dimensions), extent(self.books, old));
                self.lines.push(line + "MPI_STRUCT (1)");
                return self.print_chain(&heads, old, member_line(indent, 1, offset), indent + 4, depth);
            }
            _ => return self.lines.push(line + &leaf_label(leaf(self.books, datatype))),
        };
        self.print_chain(&[head], old, line, indent, depth);
    }

    /// Prints constructors that each have the next as their only component, and `old` last.
    fn print_chain(&mut self, heads: &[String], old: TypeRef, mut line: String, mut indent: usize, depth: usize) {
        let old = self.underlying(old);
        for (position, head) in heads.iter().enumerate().take(DEEPEST) {
            if position + 1 == heads.len() && derived(self.books, old).is_none() {
                return self.lines.push(format!("{line}{head} {}", leaf_label(leaf(self.books, old))));
            }
            self.lines.push(line + head);
            indent += 2;
            line = " ".repeat(indent);
        }
        self.print(old, line, indent, depth + 1);
    }
}

fn member_line(struct_indent: usize, length: i64, displacement: i64) -> String {
    format!("{}({length}, {displacement}) ", " ".repeat(struct_indent + 2))
}

fn block_list(blocks: &Blocks) -> String {
    let shown = &blocks.kept[..blocks.kept.len().min(MOST_BLOCKS_IN_A_LINE)];
    let list: String = shown.iter().map(|block| format!(" ({}, {})", block.length, block.displacement)).collect();
    if blocks.count > shown.len() as u64 { list + " ..." } else { list }
}

/// The offset of a subarray's first element, and the vectors that make it up, outermost first.
fn subarray_as_vectors(dimensions: &[Slice], element: i64) -> (i64, Vec<String>) {
    let (mut offset, mut stride, mut heads) = (0i64, element, Vec::new());
    for (position, slice) in dimensions.iter().enumerate() {
        match position {
            0 if dimensions.len() == 1 => heads.push(format!("MPI_CONTIG ({})", slice.subsize)),
            0 => {}
            1 => heads
                .push(format!("MPI_VECTOR ({} x {}, {})", slice.subsize, dimensions[0].subsize, dimensions[0].size)),
            _ => heads.push(format!("MPI_HVECTOR ({} x 1, {stride})", slice.subsize)),
        }
        offset = offset.wrapping_add(slice.start.wrapping_mul(stride));
        stride = stride.wrapping_mul(slice.size);
    }
    heads.reverse();
    (offset, heads)
}

fn order_name(order: Order) -> &'static str {
    if order == Order::C { "C order" } else { "Fortran order" }
}

/// A subarray in its own terms, which its tree does not show.
pub fn subarray_shape(order: Order, dimensions: &[Slice]) -> String {
    let each = |pick: fn(&Slice) -> i64, separator| join(dimensions.iter().map(pick), separator);
    let (part, start, whole) = (each(|it| it.subsize, " x "), each(|it| it.start, ", "), each(|it| it.size, " x "));
    format!("{part} at ({start}) of {whole}, {}", order_name(order))
}

fn darray_head(order: Order, processes: i64, rank: i64, dimensions: &[Distributed]) -> String {
    let dimension = |dimension: &Distributed| {
        let argument = dimension.argument.map(|argument| format!("({argument})")).unwrap_or_default();
        match dimension.distribution {
            Distribution::Block => format!("{} BLOCK{argument} over {}", dimension.size, dimension.processes),
            Distribution::Cyclic => format!("{} CYCLIC{argument} over {}", dimension.size, dimension.processes),
            Distribution::None => format!("{} NONE", dimension.size),
        }
    };
    format!(
        "MPI_DARRAY (rank {rank} of {processes}; {}; {})",
        join(dimensions.iter().map(dimension), ", "),
        order_name(order)
    )
}
