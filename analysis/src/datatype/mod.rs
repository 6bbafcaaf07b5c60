//! A datatype's measures, and where its data lies.

mod basics;
mod map;
mod pieces;

pub use self::basics::{DEEPEST, Measures, derived, extent, fastest_first, leaf, measures, old_type};
pub use self::map::type_map;
pub use self::pieces::{Leaf, Piece, unfold, unfolded_length};
