//! Hung jobs of any size, as `mpitask why` would gather them: both looks are taken and compared.
//!
//! Each has made a few healthy steps first, so its books have a history, channels and collectives.

use std::collections::BTreeMap;
use std::sync::Arc;

use mpitask_protocol::communicator::{CommKind, Communicator, Dimension, Members, Topology};
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommRank, ObjectId, Peer};
use mpitask_protocol::snapshot::{Call, Motion, Node, Process, Transfer};
use mpitask_protocol::source::{ResolvedSite, Source};

use crate::calls::{BYTES_PER_LINE, WORLD, call, call_on, communicator, doubles, members, message, summing};
use crate::cluster;
pub use crate::cluster::RANKS_PER_NODE;
use crate::recorder::Recorder;

/// For how long each job has hung.
pub const SECONDS: f64 = 600.0;
/// Builds a job of so many ranks, at least 2.
pub type Shape = fn(u32) -> Vec<Node>;
pub const SHAPES: [(&str, Shape); 5] = [
    ("ring", ring),
    ("half_finished", half_finished),
    ("halo", halo),
    ("missing_from_allreduce", missing_from_allreduce),
    ("wildcards", wildcards),
];

/// Gives each process of a job of so many ranks, which has made so many healthy steps.
pub type Program = fn(u32, usize) -> Ranks;
pub type Ranks = Arc<dyn Fn(u32) -> Process + Send + Sync>;
/// The same as [`SHAPES`], for jobs that are too large to be held whole. With the steps that fill a rank's history.
pub const PROGRAMS: [(&str, Program, usize); 5] = [
    ("ring", ring_ranks, 32),
    ("half_finished", half_finished_ranks, 32),
    ("halo", halo_ranks, 4),
    ("missing_from_allreduce", missing_from_allreduce_ranks, 32),
    ("wildcards", wildcards_ranks, 32),
];

const HEALTHY_STEPS: usize = 2;
const GRID: ObjectId = ObjectId(3);
const TAG: i32 = 7;
const WRONG_TAG: i32 = 99;

/// The rank that is at fault in [`halo`] and [`missing_from_allreduce`].
pub fn culprit(size: u32) -> u32 {
    size / 3
}

/// The job on `nodes`, with `ranks` on each node instead.
pub fn spread(nodes: Vec<Node>, ranks: usize) -> Vec<Node> {
    cluster::nodes_of(ranks, nodes.into_iter().flat_map(|node| node.snapshot.processes), 2.0 * SECONDS)
}

/// A source for each site on `nodes`, as if the executable had been built from one file.
pub fn sources(nodes: &[Node]) -> Vec<ResolvedSite> {
    let mut found = BTreeMap::new();
    for Process { identity, books, .. } in nodes.iter().flat_map(|node| &node.snapshot.processes) {
        for (call, module) in books.calls().filter_map(|call| Some((call, books.module_of(call.site)?))) {
            let offset = call.site.0 - module.bias;
            found.entry(offset).or_insert_with(|| {
                let (file, text) = (format!("/src/{}.c", identity.name), format!("{}(...);", call.function.name()));
                let line = Some((offset / BYTES_PER_LINE) as u32);
                let source = Source { file: Some(file), line, text: Some(text), ..Source::default() };
                ResolvedSite { module: module.path.clone(), build_id: module.build_id.clone(), offset, source }
            });
        }
    }
    found.into_values().collect()
}

/// All ranks are in a Recv from the left.
pub fn ring(size: u32) -> Vec<Node> {
    whole(ring_ranks, size)
}

fn ring_ranks(size: u32, steps: usize) -> Ranks {
    job("ring", size, move |recorder, rank| {
        shift_and_sum(recorder, rank, size, steps);
        recorder.enter(transfer("Recv", 20, WORLD, (rank + size - 1) % size, TAG));
    })
}

/// All ranks are in a Recv from any source.
pub fn wildcards(size: u32) -> Vec<Node> {
    whole(wildcards_ranks, size)
}

fn wildcards_ranks(size: u32, steps: usize) -> Ranks {
    job("wildcards", size, move |recorder, rank| {
        shift_and_sum(recorder, rank, size, steps);
        recorder.enter(call_on("Recv", 20, WORLD, message(None, Some(TAG))));
    })
}

/// All ranks are in an Allreduce, but for the [`culprit`], which is in a Recv from any other.
pub fn missing_from_allreduce(size: u32) -> Vec<Node> {
    whole(missing_from_allreduce_ranks, size)
}

fn missing_from_allreduce_ranks(size: u32, steps: usize) -> Ranks {
    job("allreduce", size, move |recorder, rank| {
        shift_and_sum(recorder, rank, size, steps);
        let is_missing = rank == culprit(size);
        recorder.enter(if is_missing { call_on("Recv", 20, WORLD, message(None, Some(TAG))) } else { sum() });
    })
}

/// The lower half of the ranks is in one Allreduce more than the upper half, which is in Finalize.
pub fn half_finished(size: u32) -> Vec<Node> {
    whole(half_finished_ranks, size)
}

fn half_finished_ranks(size: u32, steps: usize) -> Ranks {
    job("uneven", size, move |recorder, rank| {
        shift_and_sum(recorder, rank, size, steps);
        let has_finished = rank >= size / 2;
        recorder.enter(if has_finished { call("Finalize", 20) } else { sum() });
        recorder.process.identity.finishing = has_finished;
    })
}

/// Ranks on a periodic 3-D grid make 6 Irecv, 6 Isend and a Waitall in each step. Once, the [`culprit`] has
/// sent a wrong tag to [`halo_victim`]. Each other rank has gone on until it needed a stuck neighbour, so all
/// are in a Waitall, and a step ahead for each hop from those two.
pub fn halo(size: u32) -> Vec<Node> {
    whole(halo_ranks, size)
}

fn halo_ranks(size: u32, steps: usize) -> Ranks {
    let grid = Grid::new(size);
    let stuck = [culprit(size), halo_victim(size)];
    job("halo", size, move |recorder, rank| {
        grid.create(recorder, rank);
        let handles: Vec<u32> = (0..12).collect();
        let last = steps + grid.hops(rank, stuck[0]).min(grid.hops(rank, stuck[1]));
        for step in (0..steps).chain([last]) {
            if step == last {
                recorder.repeat_messages((last - steps) as i64, 13);
            }
            for (handle, face) in (0..).zip(0..6) {
                recorder.enter(transfer("Irecv", 30, GRID, grid.neighbor(rank, face), face as i32 ^ 1));
                recorder.leave(None, Some(handle));
            }
            for (handle, face) in (6..).zip(0..6) {
                let tag = if (rank, step, face) == (stuck[0], last, 0) { WRONG_TAG } else { face as i32 };
                recorder.enter(transfer("Isend", 31, GRID, grid.neighbor(rank, face), tag));
                recorder.leave(None, Some(handle));
            }
            recorder.enter_wait(call("Waitall", 32), &handles);
            if step < last {
                recorder.leave(None, None);
                handles.iter().for_each(|handle| recorder.complete(*handle, None));
            }
        }
    })
}

/// The rank that waits for the message with the wrong tag in [`halo`].
pub fn halo_victim(size: u32) -> u32 {
    Grid::new(size).neighbor(culprit(size), 0)
}

fn whole(program: Program, size: u32) -> Vec<Node> {
    cluster::nodes((0..size).map(&*program(size, HEALTHY_STEPS)), 2.0 * SECONDS)
}

fn job(name: &'static str, size: u32, run: impl Fn(&mut Recorder, u32) + Send + Sync + 'static) -> Ranks {
    Arc::new(move |rank| {
        let mut recorder = Recorder::new(name, rank, size);
        recorder.make(call_on(
            "Bcast",
            1,
            WORLD,
            Transfer { peer: Some(Peer::Rank(CommRank(0)).into()), ..doubles(16) },
        ));
        run(&mut recorder, rank);
        recorder.thread().seconds = SECONDS;
        recorder.process.motion = Some(Motion::default().into());
        recorder.process
    })
}

fn transfer(name: &str, line: u64, comm: ObjectId, peer: u32, tag: i32) -> Call {
    call_on(name, line, comm, message(Some(CommRank(peer)), Some(tag)))
}

fn sum() -> Call {
    summing(call_on("Allreduce", 11, WORLD, doubles(1)))
}

fn shift_and_sum(recorder: &mut Recorder, rank: u32, size: u32, steps: usize) {
    let sent = message(Some(CommRank((rank + 1) % size)), Some(TAG));
    for _ in 0..steps {
        recorder.make(Call { second: Some(sent), ..transfer("Sendrecv", 10, WORLD, (rank + size - 1) % size, TAG) });
        recorder.make(sum());
    }
}

/// A periodic grid, in row-major order.
struct Grid([u32; 3]);

impl Grid {
    /// As near to a cube as `size` allows, with the longest side first.
    fn new(size: u32) -> Self {
        let side = |of: u32, power| {
            (1..=of).take_while(|it| u64::from(*it).pow(power) <= of.into()).filter(|it| of.is_multiple_of(*it)).last()
        };
        let shortest = side(size, 3).unwrap_or(1);
        let middle = side(size / shortest, 2).unwrap_or(1);
        Self([size / shortest / middle, middle, shortest])
    }

    fn coordinates(&self, rank: u32) -> [u32; 3] {
        let [_, rows, columns] = self.0;
        [rank / columns / rows, rank / columns % rows, rank % columns]
    }

    /// Faces `2 * axis` and `2 * axis + 1` are opposite.
    fn neighbor(&self, rank: u32, face: usize) -> u32 {
        let (mut at, axis) = (self.coordinates(rank), face / 2);
        at[axis] = (at[axis] + if face.is_multiple_of(2) { 1 } else { self.0[axis] - 1 }) % self.0[axis];
        (at[0] * self.0[1] + at[1]) * self.0[2] + at[2]
    }

    fn hops(&self, from: u32, to: u32) -> usize {
        let (from, to) = (self.coordinates(from), self.coordinates(to));
        let along = |axis: usize| from[axis].abs_diff(to[axis]).min(self.0[axis] - from[axis].abs_diff(to[axis]));
        (0..3).map(along).sum::<u32>() as usize
    }

    fn create(&self, recorder: &mut Recorder, rank: u32) {
        let making = call_on("Cart_create", 2, WORLD, Transfer::default());
        recorder.make(making);
        let dimensions = self.0.map(|size| Dimension { size, periodic: true }).into();
        // The shim does not look up the members of a large group.
        let local = Members { group: None, ..members(Group::world(self.0.iter().product())) };
        let grid = communicator(CommKind::Derived, Some(&making), CommRank(rank), local);
        recorder.add_communicator(GRID, Communicator { topology: Some(Topology::Cartesian { dimensions }), ..grid });
    }
}
