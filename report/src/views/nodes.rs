//! `mpitask nodes`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::net::SocketAddr;

use mpitask_analysis::select::Selection;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::warnings;
use mpitask_analysis::{Job, MOST_CPUS};
use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::snapshot::SilentNode;
use serde::Serialize;

use super::machine::MachineRecord;
use crate::columns::{self, Row};
use crate::ranges;
use crate::text::join;
use crate::why::warning_lines;

#[derive(Serialize)]
pub struct NodeRecord<'a> {
    node: u32,
    job: String,
    host: &'a str,
    ranks: BTreeSet<u32>,
    /// The CPUs that any of the node's ranks may run on.
    cpus: BTreeSet<u32>,
    address: Option<SocketAddr>,
    reachable: bool,
    reason: Option<&'a str>,
    #[serde(flatten)]
    machine: Option<MachineRecord<'a>>,
}

/// The nodes of `selection`, and the `silent` ones. `address` gives where a node was asked, unless on its own host.
pub fn records<'a>(
    selection: &Selection<'a>,
    silent: impl Iterator<Item = &'a SilentNode>,
    address: impl Fn(NodeId) -> Option<SocketAddr>,
    long: bool,
) -> Vec<NodeRecord<'a>> {
    let record = |node: NodeId, job: JobId, host, reason: Option<&'a str>| NodeRecord {
        node: node.0,
        job: job.to_string(),
        host,
        ranks: BTreeSet::new(),
        cpus: BTreeSet::new(),
        address: address(node),
        reachable: reason.is_none(),
        reason,
        machine: long.then(MachineRecord::default),
    };
    let mut records = BTreeMap::new();
    for (job, at) in &selection.processes {
        let node = records.entry(at.gps().node).or_insert_with(|| record(at.gps().node, job.id, at.host(), None));
        node.ranks.extend(at.process.identity.rank.map(|rank| rank.0));
        node.cpus.extend(at.process.vitals.cpus.iter().cloned().flatten().take(MOST_CPUS));
    }
    for here in selection.processes.chunk_by(|(_, a), (_, b)| a.gps().node == b.gps().node).filter(|_| long) {
        let ((job, first), processes): (_, Vec<_>) = (here[0], here.iter().map(|(_, at)| *at).collect());
        records.entry(first.gps().node).and_modify(|node| node.machine = Some(MachineRecord::new(job, &processes)));
    }
    for silent in silent {
        let ranks = silent.ranks.iter().map(|rank| rank.0).collect();
        records.insert(
            silent.node,
            NodeRecord { ranks, ..record(silent.node, silent.job, &silent.host, Some(&silent.reason)) },
        );
    }
    records.into_values().collect()
}

pub fn print(nodes: Vec<NodeRecord>, is_live: bool, out: &mut impl Write) -> io::Result<()> {
    let row = |NodeRecord { node, job, host, ranks, cpus, address, reachable, machine, .. }: NodeRecord| {
        let address = address.map_or(if reachable && is_live { "local" } else { "-" }.to_owned(), |it| it.to_string());
        let or_unknown = |list: String| if list.is_empty() { "?".to_owned() } else { list };
        let (ranks, cpus) = (or_unknown(ranges::strided(ranks)), or_unknown(ranges::list(&ranges::fold(cpus))));
        let state = if reachable { "answers" } else { "silent" }.to_owned();
        let cells = vec![format!("n{node}"), printable(host), job, ranks, cpus, address, state];
        Row { cells, details: machine.map(|machine| machine.lines()).unwrap_or_default() }
    };
    let titles = [("NODE", 5), ("HOST", 10), ("JOB", 9), ("RANKS", 10), ("CPUS", 8), ("ADDRESS", 8), ("STATE", 0)];
    columns::print(&titles, nodes.into_iter().map(row), out)
}

pub fn print_warnings<'a>(jobs: &[&'a Job<'a>], out: &mut impl Write) -> io::Result<()> {
    for (job, warning) in jobs.iter().flat_map(|job| warnings(job, None).into_iter().map(move |it| (job, it))) {
        let lines = warning_lines(job, &warning, usize::MAX);
        writeln!(out, "\n{}", join(lines.iter().flat_map(|line| line.wrapped(80)), "\n"))?;
    }
    Ok(())
}
