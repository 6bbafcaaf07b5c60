//! What a client and its gateway say to each other.
//!
//! The gateway reads lines of JSON on standard input, an [`Opening`] and then requests, and leaves when the input ends.
//! It writes its [`greeting`] and then frames: for each daemon an [`AnswerHeader`] in JSON, followed by the daemon's
//! answer.

use std::net::SocketAddr;

use mpitask_protocol::wire::{DaemonKey, Query, SCHEMA};
use mpitask_statedir::listing::Listing;
use serde::{Deserialize, Serialize};

use crate::transport::reply::Failure;

/// Every build must keep these words and the [`Opening`], because they are how two builds find out that they differ.
pub const GREETING_START: &str = "mpitask gateway ";

/// A shell's start-up files may print before the greeting.
pub fn greeting() -> String {
    format!("{GREETING_START}{SCHEMA:016x}\n")
}

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub directory: Vec<u8>,
    pub schema: u64,
}

#[derive(Serialize, Deserialize)]
pub enum GatewayRequest {
    Ask(Query, Vec<Listing>),
    /// Ends the ranks of these daemons on the gateway's host. The reply is one empty frame.
    End(Vec<DaemonKey>),
}

#[derive(Serialize, Deserialize)]
pub struct AnswerHeader {
    /// The daemon's position in the request.
    pub position: usize,
    /// The address at which the daemon answered, if over the network. No answer follows a failure.
    pub outcome: Result<Option<SocketAddr>, Failure>,
}
