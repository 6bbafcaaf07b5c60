//! Jobs that are built one node at a time, and whose ranks differ in all that real ones do.

use std::ops::Range;
use std::sync::Arc;

use mpitask_protocol::ids::{NodeId, Site};
use mpitask_protocol::snapshot::{Node, Process};

use crate::cluster;
use crate::synthetic::{Ranks, SECONDS};

pub const RANKS_PER_NODE: u32 = 256;

/// Node `id` of a job that fills all of its nodes.
pub fn node(ranks: &Ranks, id: u32) -> Node {
    let processes = (0..RANKS_PER_NODE).map(|index| varied(ranks(id * RANKS_PER_NODE + index), index));
    let mut node = cluster::nodes_of(RANKS_PER_NODE as usize, processes, 2.0 * SECONDS).remove(0);
    (node.id, node.snapshot.host) = (NodeId(id), format!("node{id:04}"));
    node
}

/// As on an irregular mesh, each rank's messages have a size of their own.
pub fn with_own_counts(ranks: Ranks) -> Ranks {
    Arc::new(move |rank| {
        let mut process = ranks(rank);
        let messages = process.books.calls_mut().filter(|call| call.transfer.tag.is_some());
        messages.for_each(|call| call.transfer.count = Some(i64::from(rank) + 1));
        process
    })
}

/// What `make` gives for each of so many nodes, in order. All cores work on that.
pub fn for_each_node<T: Send>(nodes: u32, make: impl Fn(Range<u32>) -> Vec<T> + Sync) -> Vec<T> {
    let share = nodes.div_ceil(std::thread::available_parallelism().map_or(1, usize::from) as u32).max(1);
    std::thread::scope(|scope| {
        let (make, firsts) = (&make, (0..nodes).step_by(share as usize));
        let threads: Vec<_> = firsts.map(|first| scope.spawn(move || make(first..nodes.min(first + share)))).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Gives a process its own addresses, pid, CPU and times.
fn varied(mut process: Process, index: u32) -> Process {
    let mut random = fastrand::Rng::with_seed(process.identity.rank.map_or(0, |rank| rank.0.into()));
    let Process { pid, identity, vitals, books, .. } = &mut process;
    let by = random.u64(..1 << 20) << 12;
    let shift = |site: &mut Site| site.0 += by;
    books.calls_mut().for_each(|call| shift(&mut call.site));
    books.origins_mut().for_each(|origin| shift(&mut origin.site));
    books.profile.iter_mut().flat_map(|profile| profile.origins_mut()).for_each(|origin| shift(&mut origin.site));
    for module in books.modules.iter_mut() {
        (module.start, module.end, module.bias) = (module.start + by, module.end + by, module.bias + by);
    }
    *pid = random.u32(1000..4_000_000);
    (books.threads[0].tid, vitals.threads[0].tid) = (*pid, *pid);
    books.threads[0].seconds += random.f64();
    (identity.local_rank, identity.started) = (Some(index), identity.started + random.f64());
    vitals.threads[0].cpu_seconds = SECONDS * (1.0 + random.f64());
    (*vitals.cpus, vitals.cpuset) = (vec![index..=index], vec![0..=RANKS_PER_NODE - 1]);
    process
}
