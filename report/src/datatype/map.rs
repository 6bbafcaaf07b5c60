//! A type map in lines.

use mpitask_analysis::datatype::{Piece, unfold, unfolded_length};

use crate::labels::leaf_label;

/// A map is written out in full if that takes no more lines than this.
const SHORT_MAP: i64 = 12;
const MOST_LINES: usize = 200;

/// One line per run, with its offset in bytes.
pub fn map_lines(pieces: &[Piece]) -> Vec<String> {
    fn write(pieces: &[Piece], indent: &str, lines: &mut Vec<String>) {
        for piece in pieces {
            match piece {
                Piece::Run { offset, count, datatype, .. } => {
                    lines.push(format!("{indent}at {offset}: {count} x {}", leaf_label(*datatype)))
                }
                Piece::Repeat { repeat, stride, pieces } => {
                    lines.push(format!("{indent}{repeat} times, every {stride} bytes:"));
                    write(pieces, &format!("{indent}  "), lines);
                }
                Piece::Omitted => lines.push(format!("{indent}... (the rest was not recorded)")),
            }
        }
    }
    let mut lines = Vec::new();
    if unfolded_length(pieces) <= SHORT_MAP {
        write(&unfold(pieces), "  ", &mut lines);
    } else {
        write(pieces, "  ", &mut lines);
    }
    if lines.len() > MOST_LINES {
        let more = lines.len() - MOST_LINES;
        lines.truncate(MOST_LINES);
        lines.push(format!("  ... ({more} more lines; --json has them)"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use mpitask_analysis::datatype::{Leaf, type_map};
    use mpitask_protocol::calls::Function;
    use mpitask_protocol::datatype::{Block, Blocks, Constructor, Datatype, TypeRef};
    use mpitask_protocol::ids::{ObjectId, Site};
    use mpitask_protocol::predefined::Predefined;
    use mpitask_protocol::snapshot::{Books, Origin};

    use super::*;
    use crate::datatype::tree;

    /// Datatype `n` is an irregular struct of two of `component(n)`.
    fn pairs(count: u32, component: impl Fn(u32) -> TypeRef) -> Books {
        let pair = |id: u32| {
            let kept = [0, 3i64.wrapping_pow(id)].map(|displacement| Block { length: 1, displacement }).to_vec();
            let datatype = Datatype {
                fingerprint: id.into(),
                name: None,
                origin: Origin { function: Function::named("MPI_Type_create_struct").unwrap(), site: Site(0) },
                size: 0,
                lower_bound: 0,
                extent: 0,
                constructor: Constructor::Struct { blocks: Blocks { count: 2, kept } },
                components: vec![component(id); 2],
            };
            (ObjectId(id), datatype)
        };
        let mut books = Books::default();
        books.common.datatypes = (0..count).map(pair).collect();
        books
    }

    #[test]
    fn exponential_and_circular_datatypes_are_cut_short_and_say_so() {
        let int = TypeRef::Predefined(Predefined::named("MPI_INT").unwrap());
        let doubling = pairs(50, |id| id.checked_sub(1).map_or(int, |id| TypeRef::Derived(ObjectId(id))));
        let circular = pairs(50, |id| TypeRef::Derived(ObjectId(id)));
        for books in [doubling, circular] {
            let top = TypeRef::Derived(ObjectId(49));
            assert!(tree(&books, top).last().unwrap().contains("..."));
            assert!(map_lines(&type_map(&books, top)).last().unwrap().contains("..."));
        }
    }

    #[test]
    fn a_short_map_is_flat_and_a_long_one_folded() {
        let run = Piece::Run {
            offset: 0,
            count: 2,
            datatype: Leaf::Predefined(Predefined::named("MPI_INT").unwrap()),
            extent: 4,
        };
        let lines = |repeat| map_lines(&[Piece::Repeat { repeat, stride: 40, pieces: vec![run.clone()] }]);
        assert_eq!(lines(2), ["  at 0: 2 x MPI_INT", "  at 40: 2 x MPI_INT"]);
        assert_eq!(lines(1 << 40), ["  1099511627776 times, every 40 bytes:", "    at 0: 2 x MPI_INT"]);
    }
}
