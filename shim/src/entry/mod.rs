//! From the exported symbols to the code that records a call.

mod admit;
mod arch;
mod invocation;
mod iprobe;
mod local;
mod unwind;
mod wrappers;

pub use invocation::{Argument, Invocation, Via};
use local::Local;
pub use local::{Raising, Recorder, forget_thread};
pub use wrappers::THUNKS;
