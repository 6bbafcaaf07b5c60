//! The kinds of file, and their conversion to and from the format.

use std::borrow::Cow;

use serde::ser::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::format;
use super::frozen::Frozen;
use crate::level::Level;
use crate::snapshot::{Node, NodeSnapshot, Process, SilentNode};
use crate::source::ResolvedSite;

pub const FORMAT: u32 = 2;
/// The value of `kind`, which tells a saved file from the output of `--json`.
pub const KIND: &str = "mpitask-save";
/// The most bytes that are written or read.
pub const LIMIT: u64 = 2 << 30;

/// The file that `mpitask save` writes.
pub struct Saved<'a> {
    /// The host where the file was saved.
    pub host: String,
    pub nodes: Cow<'a, [Node]>,
    pub unreachable: Vec<SilentNode>,
    pub sources: Vec<ResolvedSite>,
}

impl<'a> Saved<'a> {
    pub fn new(host: String, nodes: Cow<'a, [Node]>, unreachable: Vec<SilentNode>, sources: Vec<ResolvedSite>) -> Self {
        Self { host, nodes, unreachable, sources }
    }
}

/// The file in which one daemon keeps its node of a job that has crashed.
pub struct Kept<'a>(pub Cow<'a, NodeSnapshot>);

/// The file beside a [`Kept`] one that has its source lines, which a rebuild would lose.
pub struct KeptLines(pub Vec<ResolvedSite>);

impl Serialize for KeptLines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Vec::<format::Resolved>::freeze(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for KeptLines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Vec::<format::Resolved>::deserialize(deserializer)?.thaw()))
    }
}

impl Serialize for Saved<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes = self.nodes.iter().map(|node| Ok(format::Node { id: node.id, snapshot: freeze(&node.snapshot)? }));
        let file = format::Saved {
            kind: KIND.to_owned(),
            format: FORMAT,
            host: self.host.clone(),
            nodes: nodes.collect::<Result<_, S::Error>>()?,
            unreachable: Frozen::freeze(&self.unreachable),
            sources: Frozen::freeze(&self.sources),
        };
        file.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Saved<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let format::Saved { host, nodes, unreachable, sources, .. } = Deserialize::deserialize(deserializer)?;
        let nodes = nodes.into_iter().map(|format::Node { id, snapshot }| Node { id, snapshot: thaw(snapshot) });
        Ok(Self { host, nodes: nodes.collect(), unreachable: unreachable.thaw(), sources: sources.thaw() })
    }
}

impl Serialize for Kept<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        format::Kept { format: FORMAT, snapshot: freeze::<S::Error>(&self.0)? }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Kept<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Cow::Owned(thaw(format::Kept::deserialize(deserializer)?.snapshot))))
    }
}

/// Processes that are converted one by one as they are written, so that a large job is not in memory twice.
struct Unconverted<'a>(&'a [Process]);

impl Serialize for Unconverted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(format::Process::freeze))
    }
}

fn freeze<E: Error>(snapshot: &NodeSnapshot) -> Result<format::NodeSnapshot<Unconverted<'_>>, E> {
    let NodeSnapshot { job, host, taken, level: _, processes, machine } = snapshot;
    // A reader of the file would take what was not asked for as none.
    if !snapshot.is_whole() {
        return Err(E::custom("the job was not read in full"));
    }
    let (processes, machine) = (Unconverted(processes), Frozen::freeze(machine));
    Ok(format::NodeSnapshot { job: *job, host: host.clone(), taken: *taken, processes, machine })
}

#[inline]
fn thaw(snapshot: format::NodeSnapshot<Vec<format::Process>>) -> NodeSnapshot {
    let format::NodeSnapshot { job, host, taken, processes, machine } = snapshot;
    NodeSnapshot { job, host, taken, level: Level::Everything, processes: processes.thaw(), machine: machine.thaw() }
}
