//! What each thread keeps to itself, and its way to its slot in the region.

mod interludes;
mod local;
mod polls;
mod recorder;
mod routes;

pub use self::interludes::{InCallback, Raising};
pub use self::polls::{PollKey, ProbeKey};
pub use self::recorder::{Inside, Recorder, forget_thread};
pub use self::routes::{KnownRoute, Route, RouteKey};
