//! The file that `mpitask save` writes; `docs/saved-files.md` describes it. Every later release must
//! read it: add fields with `#[serde(default)]`, and rename none.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::ids::{JobId, NodeId, WorldRank};
use crate::snapshot::NodeSnapshot;

pub const FORMAT: u32 = 1;
/// The value of `kind`, which tells the file from the output of `--json`.
pub const KIND: &str = "mpitask-save";
/// The most bytes that are written or read.
pub const LIMIT: u64 = 2 << 30;

#[derive(Serialize, Deserialize)]
pub struct Saved<'a> {
    pub kind: String,
    pub format: u32,
    /// The host where it was saved.
    pub host: String,
    pub nodes: Cow<'a, [Node]>,
    pub unreachable: Vec<Silent>,
    pub sources: Vec<Resolved>,
}

impl<'a> Saved<'a> {
    pub fn new(host: String, nodes: Cow<'a, [Node]>, unreachable: Vec<Silent>, sources: Vec<Resolved>) -> Self {
        Self { kind: KIND.to_owned(), format: FORMAT, host, nodes, unreachable, sources }
    }
}

/// A snapshot, and the id of the node that it is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub snapshot: NodeSnapshot,
}

/// A node that did not answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silent {
    pub node: NodeId,
    pub job: JobId,
    pub host: String,
    pub reason: String,
    /// Empty if its daemon did not list them.
    #[serde(default)]
    pub ranks: Vec<WorldRank>,
}

/// The source of the sites at one offset of one module.
#[derive(Serialize, Deserialize)]
pub struct Resolved {
    pub module: Vec<u8>,
    pub build_id: Vec<u8>,
    pub offset: u64,
    pub source: Source,
}

/// As much as is known of where a call was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub file: Option<String>,
    pub line: Option<u32>,
    /// That line of the file.
    pub text: Option<String>,
    pub function: Option<String>,
    /// Such as `app+0x11f2`.
    pub address: Option<String>,
    /// The functions that the site lies in by the debug information: those that were inlined first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// Mangled.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// What one daemon keeps of a job that has crashed.
#[derive(Serialize, Deserialize)]
pub struct Part<S> {
    pub format: u32,
    pub snapshot: S,
}
