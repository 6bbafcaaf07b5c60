//! From the facts of the analysis to words, tables, JSON and Graphviz. Nothing here opens a file or reads a clock: a
//! view writes to what its caller gives it.
#![forbid(unsafe_code)]

pub mod cells;
pub mod check;
pub mod columns;
mod communicator;
pub mod congestion;
pub mod datatype;
pub mod gaps;
pub mod gauges;
pub mod json;
pub mod labels;
pub mod line;
pub mod machines;
pub mod overview;
pub mod particulars;
pub mod profile;
pub mod ranges;
pub mod rank_phrase;
mod sentence;
pub mod stacks;
pub mod task;
pub mod text;
pub mod views;
pub mod watch;
pub mod why;
