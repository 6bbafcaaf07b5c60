//! `--json`. Scripts rely on these names: add to them, and change none.

mod call;
mod diagnosis;
mod escaping;
mod held;
mod messages;
mod objects;
mod profile;
mod stacks;
mod tasks;
mod traffic;

use std::io::{self, Write};

use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::SilentNode;
use serde::Serialize;

pub use self::diagnosis::job_with_diagnosis;
pub use self::messages::job_with_messages;
pub use self::profile::job_with_profile;
pub use self::stacks::job_with_stacks;
pub use self::tasks::{Extras, job_with_tasks};
pub use self::traffic::job_with_traffic;
use crate::views::nodes::NodeRecord;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Document<'a, J> {
    format: u32,
    unreachable: Vec<Unreachable<'a>>,
    jobs: Vec<J>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nodes: Option<Vec<NodeRecord<'a>>>,
}

#[derive(Serialize)]
struct Unreachable<'a> {
    node: u32,
    host: &'a str,
    job: String,
    reason: &'a str,
    ranks: &'a [WorldRank],
}

pub fn print(
    silent: &[SilentNode],
    jobs: impl Iterator<Item = impl Serialize>,
    out: &mut impl Write,
) -> io::Result<()> {
    print_with_nodes(silent, jobs, None, out)
}

pub fn print_with_nodes(
    silent: &[SilentNode],
    jobs: impl Iterator<Item = impl Serialize>,
    nodes: Option<Vec<NodeRecord>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let unreachable = silent.iter().map(|SilentNode { node, job, host, reason, ranks }| Unreachable {
        node: node.0,
        host,
        job: job.to_string(),
        reason,
        ranks,
    });
    let document = Document { format: FORMAT, unreachable: unreachable.collect(), jobs: jobs.collect(), nodes };
    document.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, escaping::Harmless))?;
    writeln!(out)
}
