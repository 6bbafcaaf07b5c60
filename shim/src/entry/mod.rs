//! From the library's symbols to the code that records a call.

mod admit;
mod arrival;
mod errors;
mod launch_agent;
mod own_site;
mod redirect;
mod shared;
mod thunk;
mod unknown;
mod unwind;
mod wrappers;
