//! A gateway: this binary on one node, which asks the daemons for a client that cannot reach them.

pub mod client;
mod messages;
pub mod server;
