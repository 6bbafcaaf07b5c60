//! A diagnosis in words, and as a graph.

mod backlog;
mod call_site;
mod causes;
mod comparison;
mod crash;
pub mod dot;
pub(crate) mod lines;
mod rows;
mod text;
mod uncertainty;

pub use self::backlog::BacklogText;
pub use self::causes::{Explanation, explain};
pub use self::comparison::{CellState, ComparisonCell, ComparisonTable};
pub(crate) use self::crash::manner_of_death;
pub use self::rows::CallRow;
pub(crate) use self::rows::common_step;
pub use self::text::Report;
pub(crate) use self::text::warning_lines;
pub use self::uncertainty::explain_uncertainty;
