//! MPI's matching rules, written from the standard and sharing no code with the analysis.
//!
//! A [`Program`] is executed by a [`Run`], which shows what a daemon would see, and knows who is trapped.

mod describe;
mod futures;
pub mod generate;
mod in_c;
mod machine;
mod program;
mod rules;
mod run;

pub use self::futures::strict_ends;
pub use self::program::{Action, Address, Collective, Comm, Mode, Pattern, Program, Rank, Statement};
pub use self::run::{Library, Run};
