//! Gets a query to daemons and their answers back: on this host, over TLS, or through a gateway.

mod ask;
pub mod decoding;
mod dial;
mod direct;
pub mod gateway;
pub mod progress;
pub mod remote;
mod replace;
pub mod reply;
pub mod route;
pub mod via;
