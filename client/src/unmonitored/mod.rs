//! Jobs that were started without the shim. All that can be had of their processes is read from their stacks.

mod lines;
pub(crate) mod look;
mod search;
pub(crate) mod survey;
mod surveyor;

pub use self::look::Depth;
pub use self::search::{BareJob, bare_jobs, own_launch};
pub(crate) use self::search::{Wanted, add};
pub use self::surveyor::{SURVEYOR_SUBCOMMAND, serve_survey};
