//! From the exported symbols to the code that records a call.

mod admit;
mod arch;
mod invocation;
mod local;
mod unwind;
mod wrappers;

pub use invocation::{Argument, Invocation, Via};
pub use local::{Local, Recorder, forget_thread};
pub use wrappers::THUNKS;
