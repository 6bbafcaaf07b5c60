//! The wording that the printed views and `mpitask top` share.

mod cells;
pub mod columns;
mod communicator;
mod crash;
mod datatype;
pub(crate) mod gaps;
mod line;
mod report;
mod sentence;
pub mod stacks;
mod task;

pub use self::cells::{Cells, RECENT_COLLECTIVES, blank_if_none};
pub use self::gaps::gaps;
pub use self::line::{Line, Role, filled, wrapped};
pub use self::report::{Report, job_title, warning_lines};
pub use self::task::{CLASSIC_TITLES, state_label};
pub use crate::sources::{SourceMap, Sources, location};
pub use crate::why::silent_nodes;
