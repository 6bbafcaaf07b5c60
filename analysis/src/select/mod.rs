//! Selectors: which processes to show, and in which order.

mod hosts;
mod list;

use std::collections::BTreeSet;
use std::ops::Range;
use std::str::FromStr;

use mpitask_protocol::ids::{NodeId, WorldRank};
use mpitask_protocol::snapshot::SilentNode;

pub use self::hosts::{Hosts, HostsError};
pub use self::list::{List, ListError};
use crate::job::Job;
use crate::process::Located;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Nodes(List),
    /// The nodes of these CPUs. Each process counts as one CPU, in order of GPS.
    Cpus(List),
    AllNodes,
    ThisHost,
    /// The node of each job's rank 0.
    Origin,
    Indices(List),
    Pids(List),
    Ranks(List),
    /// As printed: `n0,i9`.
    Gps {
        node: NodeId,
        indices: List,
    },
    /// The nodes on these hosts.
    Hosts(Hosts),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error(
        "not a selector or command; a command comes before its options, and selectors look like n0, i9, n0,i9, r0-3,8, p1234 or @host"
    )]
    Unknown,
    #[error(transparent)]
    List(#[from] ListError),
    #[error(transparent)]
    Hosts(#[from] HostsError),
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        match text {
            "N" | "C" => return Ok(Self::AllNodes),
            "h" => return Ok(Self::ThisHost),
            "o" => return Ok(Self::Origin),
            _ if text.starts_with('@') => return Ok(Self::Hosts(text[1..].parse()?)),
            _ => {}
        }
        let (letter, list) = text.split_at_checked(1).ok_or(SelectorError::Unknown)?;
        if !list.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(SelectorError::Unknown);
        }
        Ok(match (letter, list.split_once(",i")) {
            ("n", Some((node, indices))) => {
                // The table prints the rank in the communicator after a slash.
                let indices = indices.split_once('/').map_or(indices, |(indices, _)| indices);
                Self::Gps { node: NodeId(list::number(node)?), indices: indices.parse()? }
            }
            ("n", None) => Self::Nodes(list.parse()?),
            ("c", _) => Self::Cpus(list.parse()?),
            ("i" | "%", _) => Self::Indices(list.parse()?),
            ("p", _) => Self::Pids(list.parse()?),
            ("r", _) => Self::Ranks(list.parse()?),
            _ => return Err(SelectorError::Unknown),
        })
    }
}

/// A selector that names what is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Node(NodeId),
    Cpu(u32),
    /// No node is on a host that was named.
    Host,
}

pub struct Selection<'a> {
    /// In the order asked for, each once.
    pub processes: Vec<(&'a Job<'a>, Located<'a>)>,
    pub missing: Vec<Missing>,
}

/// The position of the first selector that takes a process, and the process's place in its list.
type SortKey = (usize, (usize, u32));

/// A process is selected if it is on a selected node and is a selected process, where either half
/// defaults to all; or if its GPS is given whole. `silent` are nodes that exist but did not answer.
pub fn select<'a>(jobs: &'a [Job<'a>], selectors: &[Selector], this_host: &str, silent: &[NodeId]) -> Selection<'a> {
    let mut all: Vec<_> = jobs.iter().flat_map(|job| job.processes.iter().map(move |at| (job, *at))).collect();
    all.sort_by_key(|(_, at)| at.gps());
    if selectors.is_empty() {
        return Selection { processes: all, missing: Vec::new() };
    }
    let mut chosen = Vec::new();
    let mut first_cpu = 0;
    for node in all.chunk_by(|(_, a), (_, b)| a.gps().node == b.gps().node) {
        let place = place_of_node(selectors, node[0].0, &node[0].1, first_cpu..first_cpu + node.len(), this_host);
        chosen.extend(node.iter().filter_map(|(job, at)| Some((order(selectors, place, at)?, (*job, *at)))));
        first_cpu += node.len();
    }
    chosen.sort_by_key(|(order, _)| *order);
    let nodes = all.iter().map(|(_, at)| at.gps().node).chain(silent.iter().copied()).collect();
    Selection {
        processes: chosen.into_iter().map(|(_, process)| process).collect(),
        missing: missing(selectors, &nodes, all.len()),
    }
}

/// For each process of `job`, whether [`select`] would take it if there were no other job.
pub fn mask(job: &Job, selectors: &[Selector], this_host: &str) -> Vec<bool> {
    let mut mask = Vec::with_capacity(job.processes.len());
    for span in job.node_spans() {
        let node = &job.processes[span.positions.clone()];
        let place = place_of_node(selectors, job, &node[0], span.positions.clone(), this_host);
        // A key of `top` has no time to look at each of a million processes.
        let splits = |selector: &Selector| match selector {
            Selector::Indices(list) => list.splits(&span.indices),
            Selector::Gps { node: id, indices } => *id == node[0].gps().node && indices.splits(&span.indices),
            Selector::Ranks(list) => span.ranks.as_ref().is_none_or(|ranks| list.splits(ranks)),
            Selector::Pids(list) => list.splits(&span.pids),
            _ => false,
        };
        if selectors.iter().any(splits) {
            mask.extend(node.iter().map(|at| order(selectors, place, at).is_some()));
        } else {
            mask.resize(span.positions.end, order(selectors, place, &node[0]).is_some());
        }
    }
    mask
}

/// What the selectors of nodes say of the one that `at` is on, which has the CPUs `cpus`.
fn place_of_node(
    selectors: &[Selector],
    job: &Job,
    at: &Located,
    cpus: Range<usize>,
    this_host: &str,
) -> Option<Option<SortKey>> {
    let whole = |taken: bool| Some(taken.then_some((0, at.gps().node.0)));
    first_place(selectors, |selector| match selector {
        Selector::Nodes(list) => Some(list.place(at.gps().node.0)),
        Selector::Cpus(list) => Some(list.first_place_in(cpus.start as u32..=cpus.end as u32 - 1)),
        Selector::Hosts(hosts) => Some(hosts.place(at.host()).map(|place| (place, at.gps().node.0))),
        Selector::AllNodes => whole(true),
        Selector::ThisHost => whole(at.host() == this_host),
        Selector::Origin => whole(job.gps(WorldRank(0)).is_some_and(|first| first.node == at.gps().node)),
        _ => None,
    })
}

/// Where `at` comes, if it is selected.
fn order(selectors: &[Selector], node: Option<Option<SortKey>>, at: &Located) -> Option<(SortKey, SortKey)> {
    let process = first_place(selectors, |selector| match selector {
        Selector::Indices(list) => Some(list.place(at.gps().index)),
        Selector::Pids(list) => Some(list.place(at.process.pid)),
        Selector::Ranks(list) => Some(at.process.identity.rank.and_then(|rank| list.place(rank.0))),
        _ => None,
    });
    let by_halves = match (node, process) {
        (None, None) if selectors.is_empty() => Some(Default::default()),
        (None, None) => None,
        (Some(node), process) => node.zip(process.unwrap_or(Some(SortKey::default()))),
        (None, Some(process)) => process.map(|process| (process, process)),
    };
    let by_gps = first_place(selectors, |selector| match selector {
        Selector::Gps { node, indices } => Some(indices.place(at.gps().index).filter(|_| *node == at.gps().node)),
        _ => None,
    });
    by_halves.into_iter().chain(by_gps.flatten().map(|place| (place, place))).min()
}

/// `None` if `place` has an opinion on no selector, else the first place that it gives.
fn first_place(
    selectors: &[Selector],
    place: impl Fn(&Selector) -> Option<Option<(usize, u32)>>,
) -> Option<Option<SortKey>> {
    let mut opinions =
        selectors.iter().enumerate().filter_map(|(position, selector)| Some((position, place(selector)?))).peekable();
    opinions.peek()?;
    Some(opinions.find_map(|(position, place)| Some((position, place?))))
}

/// Whether a node that did not answer may have selected processes.
pub fn takes_node(selectors: &[Selector], silent: &SilentNode, this_host: &str) -> bool {
    let opinion = |selector: &Selector| match selector {
        Selector::Nodes(list) => Some(list.place(silent.node.0).is_some()),
        Selector::Hosts(hosts) => Some(hosts.place(&silent.host).is_some()),
        Selector::ThisHost => Some(silent.host == this_host),
        Selector::Gps { node, .. } => Some(*node == silent.node),
        Selector::Ranks(list) if !silent.ranks.is_empty() => {
            Some(silent.ranks.iter().any(|it| list.place(it.0).is_some()))
        }
        Selector::AllNodes => Some(true),
        _ => None,
    };
    selectors.iter().filter_map(opinion).reduce(|any, this| any || this).unwrap_or(true)
}

/// `hosts` are those of all nodes, also of the ones that did not answer.
pub fn missing_hosts(selectors: &[Selector], hosts: &[&str]) -> Option<Missing> {
    selectors.iter().any(|it| matches!(it, Selector::Hosts(named) if named.has_missing(hosts))).then_some(Missing::Host)
}

fn missing(selectors: &[Selector], nodes: &BTreeSet<NodeId>, cpus: usize) -> Vec<Missing> {
    // As under LAM, this host is n0 while nothing runs.
    let has_node = |id| nodes.contains(&NodeId(id)) || nodes.is_empty() && id == 0;
    let missing = selectors.iter().filter_map(|selector| match selector {
        Selector::Nodes(list) => list.first_missing(has_node).map(|id| Missing::Node(NodeId(id))),
        Selector::Gps { node, .. } => (!has_node(node.0)).then_some(Missing::Node(*node)),
        Selector::Cpus(list) => list.first_missing(|cpu| (cpu as usize) < cpus.max(1)).map(Missing::Cpu),
        _ => None,
    });
    missing.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    /// Job 1 has ranks 0-2 on n0 (host a) and 3-5 on n1 (host b); job 2 has ranks 0-2 on n2 (host a).
    fn selected(words: &str) -> (String, Vec<Missing>) {
        let nodes = [fixtures::node(0, 1, "a", 0..3), fixtures::node(1, 1, "b", 3..6), fixtures::node(2, 2, "a", 0..3)];
        let jobs = crate::System::new(&nodes, &[]).jobs;
        let selectors: Vec<Selector> = words.split_whitespace().map(|word| word.parse().unwrap()).collect();
        let Selection { processes, missing } = select(&jobs, &selectors, "a", &[NodeId(7)]);
        (
            processes
                .iter()
                .map(|(_, at)| format!("{}{}", at.gps().node.0, at.gps().index))
                .collect::<Vec<_>>()
                .join(" "),
            missing,
        )
    }

    #[test]
    fn every_selector_picks_its_processes_in_the_order_given() {
        let everything = "00 01 02 10 11 12 20 21 22";
        for (words, expected) in [
            ("", everything),
            ("N", everything),
            ("C", everything),
            ("n1 i2", "12"),
            ("%2 n1", "12"),
            ("n1,0 i2,0", "12 10 02 00"),
            ("n0,0 n0-0, i0x1", "01"),
            ("n1,i2 n0,i0-1", "12 00 01"),
            ("n1,i2/5", "12"),
            ("h i1", "01 21"),
            ("@b,a i1", "11 01 21"),
            ("o i0", "00 20"),
            ("c4", "10 11 12"),
            ("r4,0", "11 00 20"),
            ("n0-1 r2-3", "02 10"),
            ("p1101", "11"),
            ("i0-4294967295 n2", "20 21 22"),
            ("i011", ""),
            ("n7", ""),
        ] {
            assert_eq!(selected(words), (expected.to_owned(), vec![]), "{words}");
        }
    }

    #[test]
    fn an_unknown_node_is_reported_and_the_rest_still_shown() {
        assert_eq!(selected("n9 n2 i0"), ("20".to_owned(), vec![Missing::Node(NodeId(9))]));
        assert_eq!(selected("n2-4294967295 i0").1, [Missing::Node(NodeId(3))]);
        assert_eq!(selected("c9").1, [Missing::Cpu(9)]);
    }

    #[test]
    fn numbers_are_read_as_lam_reads_them() {
        assert_eq!("i013,0xa-12-".parse(), Ok(Selector::Indices(List(vec![11..=11, 10..=12]))));
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for word in ["", "0", "n", "n-1", "local", "n1-0", "n0,,0", "n0x", "n0,i", "i08", "r1,+2", "r4294967296", "é1"]
        {
            assert!(word.parse::<Selector>().is_err(), "{word}");
        }
    }
}
