//! What can be read off a datatype's own record.

use mpitask_protocol::datatype::{Constructor, Datatype, Order, TypeRef};
use mpitask_protocol::snapshot::Books;

use super::pieces::Leaf;

/// Datatypes nested deeper than this are not followed.
pub const DEEPEST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Measures {
    pub size: i64,
    pub lower_bound: i64,
    pub extent: i64,
}

pub fn derived(books: &Books, datatype: TypeRef) -> Option<&Datatype> {
    if let TypeRef::Derived(id) = datatype { books.datatypes.get(&id) } else { None }
}

pub fn measures(books: &Books, datatype: TypeRef) -> Option<Measures> {
    if let TypeRef::Predefined(basic) = datatype {
        return Some(Measures { size: basic.size(), lower_bound: 0, extent: basic.extent() });
    }
    derived(books, datatype).map(|&Datatype { size, lower_bound, extent, .. }| Measures { size, lower_bound, extent })
}

pub fn extent(books: &Books, datatype: TypeRef) -> i64 {
    measures(books, datatype).map_or(0, |measures| measures.extent)
}

pub fn old_type(datatype: &Datatype) -> TypeRef {
    datatype.components.first().copied().unwrap_or(TypeRef::Unknown)
}

/// An array's dimensions, from the one whose elements are adjacent.
pub fn fastest_first<T: Copy>(order: Order, dimensions: &[T]) -> Vec<T> {
    if order == Order::C { dimensions.iter().rev().copied().collect() } else { dimensions.to_vec() }
}

/// What `datatype` is, if it is not looked into.
pub fn leaf(books: &Books, datatype: TypeRef) -> Leaf {
    let given = |number: i32| Some(number).filter(|number| *number >= 0);
    match (datatype, derived(books, datatype).map(|derived| &derived.constructor)) {
        (TypeRef::Predefined(basic), _) => Leaf::Predefined(basic),
        (_, Some(&Constructor::F90Real { precision, range })) => {
            Leaf::F90Real { precision: given(precision), range: given(range) }
        }
        (_, Some(&Constructor::F90Complex { precision, range })) => {
            Leaf::F90Complex { precision: given(precision), range: given(range) }
        }
        (_, Some(&Constructor::F90Integer { range })) => Leaf::F90Integer { range },
        _ => Leaf::Unknown,
    }
}
