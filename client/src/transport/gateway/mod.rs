//! A gateway: this binary on one node, which asks the daemons for a client that cannot reach them.
//!
//! It reads a line of JSON for each request on standard input, and leaves at its end. It writes [`GREETING`], and
//! then frames: for each daemon an [`Envelope`] in JSON, followed by the snapshot as the daemon sent it.

mod client;
mod server;

use std::net::SocketAddr;

use mpitask_protocol::wire::{DaemonKey, Query};
use mpitask_statedir::listing::Listing;
use serde::{Deserialize, Serialize};

pub use self::client::Gateway;
pub use self::server::serve;
use super::ask::Failure;

/// A shell's start-up files may print before it.
const GREETING: &[u8] = b"mpitask gateway 1\n";

/// The first line.
#[derive(Serialize, Deserialize)]
struct Opening {
    directory: Vec<u8>,
    schema: u64,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Ask(Query, Vec<Listing>),
    /// Ends the ranks of these daemons on the gateway's host. One empty frame answers it.
    End(Vec<DaemonKey>),
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    position: usize,
    outcome: Result<Delivery, Failure>,
}

#[derive(Serialize, Deserialize)]
struct Delivery {
    is_json: bool,
    address: Option<SocketAddr>,
}
