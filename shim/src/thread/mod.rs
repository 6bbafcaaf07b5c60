//! What each thread keeps to itself, and its way to its slot in the region.

mod local;
mod marks;
mod polls;
mod recorder;
mod routes;
mod sets;
mod timing;

pub use self::local::python_state;
pub use self::marks::{InCallback, Raising};
pub use self::polls::{PollKey, ProbeKey};
pub use self::recorder::{Inside, Recorder, forget_thread};
pub use self::routes::{KnownRoute, Route, RouteKey};
pub use self::sets::{Member, RequestSet};
