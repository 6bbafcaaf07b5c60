//! Stacks, as named frames: whose code each is, which of them matter, and where ranks part.

mod callers;
mod frames;
mod groups;
mod names;
mod own;
pub mod ownership;
mod tree;

pub use self::callers::{Callers, Detour, Worker, idle_worker, kept_from_gil, own_sites};
pub use self::frames::{CodeLocation, Marker, Owner, StackFrame};
pub use self::groups::{StackGroup, has_changed_call, stack_groups};
pub use self::own::{
    OwnFrame, is_by_package_alone, library_function, library_of, made_in_library, position_outside, positions_outside,
};
pub use self::tree::{StackPath, StackTree, TreeNode};
