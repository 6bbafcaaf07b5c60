//! `mpitask traffic`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use mpitask_analysis::text::printable;
use mpitask_analysis::traffic::{PairVolume, Traffic, is_undercounted};
use mpitask_analysis::{Job, Located, System};
use mpitask_protocol::ids::{NodeId, WorldRank};

use crate::columns::{self, Row};
use crate::labels::JobLabels;
use crate::rank_phrase::RankPhrase;
use crate::text::{bytes, counted};

/// Of each table, without `-l`.
const MOST_ROWS: usize = 20;

pub struct Tables<'a> {
    pub job: &'a Job<'a>,
    pub traffic: Traffic,
    pub between_nodes: Vec<PairVolume<NodeId>>,
    pub hosts: BTreeMap<NodeId, &'a str>,
}

impl<'a> Tables<'a> {
    pub fn new(system: &System<'a>, job: &'a Job<'a>, traffic: Traffic) -> Self {
        let silent = || system.silent_of(job.id);
        let unheard: BTreeMap<WorldRank, NodeId> =
            silent().flat_map(|silent| silent.ranks.iter().map(|rank| (*rank, silent.node))).collect();
        let hosts = job.processes.iter().map(|at| (at.gps().node, at.host().as_str()));
        Self {
            between_nodes: traffic
                .between_nodes(|rank| job.gps(rank).map(|it| it.node).or(unheard.get(&rank).copied())),
            hosts: hosts.chain(silent().map(|silent| (silent.node, silent.host.as_str()))).collect(),
            job,
            traffic,
        }
    }

    pub fn print(&self, names_job: bool, is_whole: bool, out: &mut impl Write) -> io::Result<()> {
        let (total, id) =
            (self.traffic.total(), if names_job { format!(" (job {})", self.job.id) } else { String::new() });
        if self.job.processes.iter().all(|at| at.books().traffic.is_none()) {
            return writeln!(out, "{}{id}: not known", printable(&self.job.executables()));
        }
        let messages = counted(total.messages as usize, "message");
        writeln!(
            out,
            "{}{id}: {} in {messages}, point to point",
            printable(&self.job.executables()),
            bytes(total.bytes)
        )?;
        table(["FROM RANK", "TO RANK"], &self.traffic.flows, WorldRank::to_string, is_whole, out)?;
        let node = |node: &NodeId| format!("{node} {}", printable(self.hosts[node]));
        table(["FROM NODE", "TO NODE"], &self.between_nodes, node, is_whole, out)
    }
}

/// The largest flows first.
fn table<End>(
    [from, to]: [&str; 2],
    flows: &[PairVolume<End>],
    name: impl Fn(&End) -> String,
    is_whole: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    if flows.is_empty() {
        return Ok(());
    }
    let mut flows: Vec<&PairVolume<End>> = flows.iter().collect();
    flows.sort_by_key(|flow| Reverse(flow.volume));
    let rest = flows.split_off(if is_whole { flows.len() } else { flows.len().min(MOST_ROWS) });
    let row = |PairVolume { source, destination, volume }: &PairVolume<End>| {
        let count = if is_whole { volume.bytes.to_string() } else { bytes(volume.bytes) };
        Row::from(vec![name(source), name(destination), volume.messages.to_string(), count])
    };
    writeln!(out)?;
    let titles = [(from, 12), (to, 12), ("MESSAGES", 11), ("BYTES", 0)];
    columns::print(&titles, flows.into_iter().map(row), out)?;
    if !rest.is_empty() {
        writeln!(out, "and {}; -l lists all", counted(rest.len(), "smaller flow"))?;
    }
    Ok(())
}

/// Why the flows of `job` may be more than those of `traffic`.
pub fn caveats(traffic: &Traffic, job: &Job) -> Vec<String> {
    let those = |has: fn(&Located) -> bool| {
        let mut ranks = job.processes.iter().copied().filter(has).peekable();
        ranks.peek().is_some().then(|| RankPhrase::of(ranks))
    };
    let uncounted = those(|at| at.books().traffic.is_none())
        .map(|ranks| format!("what {ranks} sent is not known: it was not counted, or by an earlier release"));
    let short = those(is_undercounted).map(|ranks| format!("{ranks} may have sent more than was counted"));
    let stray = Some(traffic.unattributed_total().messages).filter(|messages| *messages > 0).map(|messages| {
        format!("{messages} of the messages went to another world, or on a large communicator that is freed, and are in no flow")
    });
    [uncounted, short, stray].into_iter().flatten().collect()
}
