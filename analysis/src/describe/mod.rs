//! The wording that the printed views and `mpitask top` share.

mod cells;
pub mod columns;
mod communicator;
mod crash;
mod datatype;
mod gaps;
mod line;
mod report;
mod sentence;
mod sources;
pub mod stacks;
mod task;

pub use self::cells::{Cells, RECENT_COLLECTIVES, blank_if_none};
pub use self::gaps::{gaps, silent_nodes};
pub use self::line::{Line, Role, filled, wrapped};
pub use self::report::Report;
pub use self::sources::{SourceMap, Sources, location};
pub use self::task::{CLASSIC_TITLES, state_label};
