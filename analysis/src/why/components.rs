//! Strongly connected components, by Tarjan's method. petgraph's either recurses, which a ring of ranks would overflow, or
//! allocates for each component.

use super::graph::Vertex;

const UNSEEN: u32 = 0;
const DONE: u32 = u32::MAX;

/// A vertex whose edges are being followed.
struct Visit {
    vertex: Vertex,
    /// How many edges were left to follow before it began.
    earlier: u32,
    /// The lowest mark that it is known to lead to.
    lowest: u32,
    /// It leads to a component that is done.
    leads_out: bool,
}

/// Gives `take` each component that `starts` lead to, and whether no edge leaves it. `targets` gives where the edges of
/// one of the `vertices` lead.
pub fn for_each_component<I: Iterator<Item = Vertex>>(
    vertices: usize,
    targets: impl Fn(Vertex) -> I,
    starts: impl Iterator<Item = Vertex>,
    mut take: impl FnMut(&[Vertex], bool),
) {
    // While a vertex is open, its mark is one more than its position in `open`.
    let (mut marks, mut open) = (vec![UNSEEN; vertices], Vec::new());
    let (mut path, mut to_follow) = (Vec::<Visit>::new(), Vec::new());
    for start in starts {
        let mut next = Some(start).filter(|start| marks[start.index()] == UNSEEN);
        loop {
            if let Some(vertex) = next.take() {
                open.push(vertex);
                marks[vertex.index()] = open.len() as u32;
                path.push(Visit {
                    vertex,
                    earlier: to_follow.len() as u32,
                    lowest: open.len() as u32,
                    leads_out: false,
                });
                to_follow.extend(targets(vertex));
            }
            let Some(visit) = path.last_mut() else { break };
            if let Some(target) = to_follow[visit.earlier as usize..].last() {
                match marks[target.index()] {
                    // The edge is looked at again when that visit has ended.
                    UNSEEN => next = Some(*target),
                    DONE => visit.leads_out = true,
                    mark => visit.lowest = visit.lowest.min(mark),
                }
                to_follow.truncate(to_follow.len() - usize::from(next.is_none()));
                continue;
            }
            let Visit { vertex, lowest, leads_out, .. } = *visit;
            path.pop();
            if lowest == marks[vertex.index()] {
                take(&open[lowest as usize - 1..], !leads_out);
                open.drain(lowest as usize - 1..).for_each(|member| marks[member.index()] = DONE);
            } else if let Some(caller) = path.last_mut() {
                (caller.lowest, caller.leads_out) = (caller.lowest.min(lowest), caller.leads_out || leads_out);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use petgraph::algo::kosaraju_scc;
    use petgraph::graph::DiGraph;

    use super::*;

    #[test]
    fn components_are_those_that_petgraph_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (size, mut edges, mut graph) =
                (random.usize(1..12), Vec::<Vec<Vertex>>::new(), DiGraph::<(), ()>::new());
            let nodes: Vec<_> = (0..size).map(|_| graph.add_node(())).collect();
            for from in &nodes {
                let targets: Vec<usize> = (0..random.usize(..3)).map(|_| random.usize(..size)).collect();
                targets.iter().for_each(|to| _ = graph.add_edge(*from, nodes[*to], ()));
                edges.push(targets.into_iter().map(Vertex::new).collect());
            }
            let mut found = BTreeSet::new();
            for_each_component(
                size,
                |from| edges[from.index()].iter().copied(),
                (0..size).map(Vertex::new),
                |members, is_root| {
                    assert!(found.insert((BTreeSet::from_iter(members.iter().map(|it| it.index())), is_root)));
                },
            );
            let expected = kosaraju_scc(&graph).into_iter().map(|members| {
                let is_root = members.iter().flat_map(|it| graph.neighbors(*it)).all(|it| members.contains(&it));
                (members.iter().map(|it| it.index()).collect(), is_root)
            });
            assert_eq!(found, expected.collect());
        }
    }
}
