//! From the exported symbols to the code that records a call.

mod admit;
mod errors;
mod iprobe;
mod redirect;
mod thunk;
mod unwind;
mod wrappers;
