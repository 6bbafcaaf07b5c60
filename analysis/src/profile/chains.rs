//! Follows each wait, at one instant, along the ranks that wait too, to a rank that works.

use std::num::NonZeroU8;

use mpitask_protocol::profile::{Glimpse, Profile};
use rustc_hash::FxHashMap;

use super::grid::TimeGrid;
use super::partners::{Awaits, PartnerMap};
use super::rank_time::RankTime;

const MOST_INSTANTS: u64 = 1024;
const NONE: u32 = u32::MAX;

/// What the waits in a call mostly lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holdup {
    LateRanks,
    OtherRanks,
    /// No rank that still works: the time is the call's own.
    Transfer,
}

#[derive(Default)]
pub struct Holdups {
    /// For each line, the waits with each [`Holdup`].
    by_line: Vec<[u64; 3]>,
    /// For each line, the waits that have led to a rank at work after it.
    pub caused_after: Vec<u64>,
    /// The waits of the busiest ranks: those that led to a working rank, and the others.
    pub of_busiest: [u64; 2],
    /// The instants at which any of the busiest ranks waited.
    pub instants: u64,
}

/// Edges from each rank to those that wait for it. A group, in one collective, is a further node between its members and its waiters.
#[derive(Default)]
struct WaitersGraph {
    /// For each node, its last edge.
    heads: Vec<u32>,
    /// A waiter, and the edge before.
    edges: Vec<(u32, u32)>,
    group_nodes: FxHashMap<(u32, Option<NonZeroU8>), u32>,
    /// For each node, the working rank that it leads to.
    causes: Vec<u32>,
    unvisited: Vec<u32>,
}

impl WaitersGraph {
    fn link(&mut self, awaited: u32, waiter: u32) {
        let before = std::mem::replace(&mut self.heads[awaited as usize], self.edges.len() as u32);
        self.edges.push((waiter, before));
    }

    fn rebuild(&mut self, glimpses: &[Option<Glimpse>], partners: &PartnerMap, level: u8, block: u64) {
        self.heads.clear();
        self.heads.resize(glimpses.len(), NONE);
        self.edges.clear();
        self.group_nodes.clear();
        for (waiter, glimpse) in (0..).zip(glimpses) {
            let Some(Glimpse { is_working: false, call, collective }) = *glimpse else { continue };
            match partners.awaits(waiter as usize, call) {
                Awaits::Peers(peers) => {
                    partners.due_peers(peers, level, block).for_each(|peer| self.link(peer, waiter))
                }
                Awaits::Group(group) => {
                    let next = self.heads.len() as u32;
                    let node = *self.group_nodes.entry((group, collective)).or_insert(next);
                    if node == next {
                        self.heads.push(NONE);
                        // A member that is in this collective, or has just left it, holds nobody up.
                        let is_due = |member: &&u32| {
                            collective.is_none()
                                || glimpses[**member as usize].is_some_and(|it| it.collective != collective)
                        };
                        partners.groups[group as usize]
                            .iter()
                            .filter(is_due)
                            .for_each(|member| self.link(*member, node));
                    }
                    self.link(node, waiter);
                }
            }
        }
        self.causes.clear();
        self.causes.resize(self.heads.len(), NONE);
    }

    /// Makes `worker` the cause of all that leads to it, and has none yet.
    fn blame(&mut self, worker: u32) {
        self.unvisited.push(worker);
        while let Some(node) = self.unvisited.pop() {
            let mut edge = self.heads[node as usize];
            while let Some((waiter, before)) = self.edges.get(edge as usize).copied() {
                if self.causes[waiter as usize] == NONE {
                    self.causes[waiter as usize] = worker;
                    self.unvisited.push(waiter);
                }
                edge = before;
            }
        }
    }
}

/// By instant, and then by rank.
fn glimpses(ranks: &[RankTime], grid: &TimeGrid) -> Vec<u16> {
    let mut words = vec![0; grid.columns() * ranks.len()];
    for (position, rank) in ranks.iter().enumerate() {
        for (instant, block) in grid.blocks.clone().enumerate() {
            words[instant * ranks.len() + position] = rank.profile.instants.at_instant(grid.level, block);
        }
    }
    words
}

impl Holdups {
    /// There is at least one rank.
    pub fn of(ranks: &[RankTime], partners: &PartnerMap, busiest: &[usize], lines: usize) -> Self {
        let mut holdups = Self { by_line: vec![[0; 3]; lines], caused_after: vec![0; lines], ..Self::default() };
        let (mut graph, mut seen) = (WaitersGraph::default(), Vec::new());
        let mut late_first: Vec<u32> = (0..ranks.len() as u32).collect();
        late_first.sort_by_key(|rank| !ranks[*rank as usize].is_late);
        let most = ((Profile::MOST_GLIMPSES / ranks.len()) as u64).clamp(2, MOST_INSTANTS);
        let grid = TimeGrid::around(ranks.iter().map(|rank| &rank.profile.instants), most);
        for (words, block) in glimpses(ranks, &grid).chunks(ranks.len()).zip(grid.blocks.clone()) {
            seen.clear();
            seen.extend(words.iter().copied().map(Glimpse::unpack));
            // A wait for a rank that was not sampled would pass for a transfer.
            if seen.iter().filter(|glimpse| glimpse.is_none()).count() * 10 > ranks.len() {
                continue;
            }
            graph.rebuild(&seen, partners, grid.level, block);
            let working = late_first.iter().filter(|rank| seen[**rank as usize].is_some_and(|it| it.is_working));
            working.for_each(|worker| graph.blame(*worker));
            holdups.count(ranks, &seen, &graph.causes, busiest);
        }
        if ranks.iter().any(|rank| rank.is_late) {
            holdups.trace_delays_back(ranks.len(), busiest.len());
        }
        holdups
    }

    /// In a pipeline, a rank waits for one that works only now because that has waited for a late rank. So what ranks wait for others
    /// beyond what the late ranks themselves do is the late ranks' doing too.
    fn trace_delays_back(&mut self, ranks: usize, late: usize) {
        let for_others: u64 = self.by_line.iter().map(|counts| counts[Holdup::OtherRanks as usize]).sum();
        let unavoidable = self.of_busiest[0] as f64 / late as f64 * ranks as f64;
        let inherited = 1.0 - (unavoidable / for_others.max(1) as f64).min(1.0);
        for [for_late, for_others, _] in &mut self.by_line {
            let moved = (*for_others as f64 * inherited) as u64;
            (*for_late, *for_others) = (*for_late + moved, *for_others - moved);
        }
    }

    fn count(&mut self, ranks: &[RankTime], seen: &[Option<Glimpse>], causes: &[u32], busiest: &[usize]) {
        let waits = |rank: &usize| seen[*rank].is_some_and(|glimpse| !glimpse.is_working);
        let line = |rank: usize| Some(*ranks.get(rank)?.lines.get(usize::from(seen[rank]?.call?))? as usize);
        for (waiter, cause) in (0..ranks.len()).filter(waits).map(|waiter| (waiter, causes[waiter] as usize)) {
            let holdup = match ranks.get(cause) {
                Some(worker) if worker.is_late => Holdup::LateRanks,
                Some(_) => Holdup::OtherRanks,
                None => Holdup::Transfer,
            };
            line(waiter).into_iter().for_each(|line| self.by_line[line][holdup as usize] += 1);
            line(cause).into_iter().for_each(|line| self.caused_after[line] += u64::from(holdup == Holdup::OtherRanks));
        }
        let before = self.of_busiest;
        busiest.iter().copied().filter(waits).for_each(|rank| self.of_busiest[usize::from(causes[rank] == NONE)] += 1);
        self.instants += u64::from(self.of_busiest != before);
    }

    /// The line with the most waits that lead to no working rank.
    pub fn longest_transfer(&self) -> Option<usize> {
        (0..self.by_line.len()).max_by_key(|line| self.by_line[*line][Holdup::Transfer as usize])
    }

    pub fn of_line(&self, line: usize) -> Option<Holdup> {
        let counts =
            [Holdup::LateRanks, Holdup::OtherRanks, Holdup::Transfer].into_iter().zip(*self.by_line.get(line)?);
        counts.filter(|(_, count)| *count > 0).max_by_key(|(_, count)| *count).map(|(holdup, _)| holdup)
    }
}
