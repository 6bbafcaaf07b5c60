//! Random programs.

mod exchanges;
mod slips;

use fastrand::Rng;

use super::program::{Action, Collective, Comm, Mode, Program, Rank, Statement};
use crate::recorder::Handle;

/// Few, so that envelopes collide.
const TAGS: i32 = 3;

struct Writer<'r> {
    random: &'r mut Rng,
    parts: Vec<Vec<Rank>>,
    bodies: Vec<Vec<Statement>>,
    /// For each rank, the requests that may still be active.
    pending: Vec<Vec<Handle>>,
    /// Gives handles, and tags that no other message has.
    counter: u32,
    /// The chance that an action is nonblocking.
    nonblocking: f64,
}

/// Ends under any library and schedule: each rank does its part of one sequence of exchanges, in order.
pub fn correct(random: &mut Rng) -> Program {
    Writer::correct(random).finish()
}

/// A correct program with one slip, which may be harmless.
pub fn mutated(random: &mut Rng) -> Program {
    let mut writer = Writer::correct(random);
    writer.mutate();
    writer.finish()
}

/// Correct only if the library buffers: some messages are received at the very end.
pub fn relying_on_buffers(random: &mut Rng) -> Program {
    let (mut writer, mut receives) = (Writer::new(random), Vec::new());
    for _ in 0..writer.random.usize(2..6) {
        receives.push(writer.send_early());
        (0..3).for_each(|_| writer.exchange());
    }
    (0..writer.bodies.len()).for_each(|rank| writer.wait_for_all(rank));
    let barrier = Action::Collective(Comm::World, Collective::Barrier);
    (0..writer.bodies.len()).for_each(|rank| writer.write(rank, barrier, true));
    receives.into_iter().for_each(|(rank, receive)| writer.write(rank, receive, true));
    writer.finish()
}

/// One rank has many receives, most of them wildcards, that compete for the same messages.
pub fn contended(random: &mut Rng) -> Program {
    let mut writer = Writer::new(random);
    let hub = writer.bodies.len() - 1;
    let senders = writer.random.usize(1..=hub.min(3));
    (0..writer.random.usize(2..8)).for_each(|_| writer.contend(hub, senders));
    (0..=hub).for_each(|rank| writer.wait_for_all(rank));
    writer.finish()
}

/// Each rank does what it likes.
pub fn arbitrary(random: &mut Rng) -> Program {
    let mut writer = Writer::new(random);
    let only_comm = writer.random.bool().then(|| writer.comm());
    for rank in 0..writer.bodies.len() {
        for _ in 0..writer.random.usize(1..10) {
            let comm = only_comm.unwrap_or_else(|| writer.comm());
            writer.anything(rank, comm);
        }
        writer.wait_for_all(rank);
    }
    writer.finish()
}

impl<'r> Writer<'r> {
    fn new(random: &'r mut Rng) -> Self {
        let size = random.usize(2..=6);
        let mut ranks: Vec<Rank> = (0..size).collect();
        random.shuffle(&mut ranks);
        let parts = vec![ranks.split_off(random.usize(1..size)), ranks];
        let (bodies, pending) = (vec![Vec::new(); size], vec![Vec::new(); size]);
        Self { nonblocking: random.f64(), random, parts, bodies, pending, counter: 0 }
    }

    fn correct(random: &'r mut Rng) -> Self {
        let mut writer = Self::new(random);
        (0..writer.random.usize(2..14)).for_each(|_| writer.exchange());
        (0..writer.bodies.len()).for_each(|rank| writer.wait_for_all(rank));
        writer
    }

    fn finish(self) -> Program {
        Program::new(self.parts, self.bodies)
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.random.usize(..among.len())]
    }

    fn comm(&mut self) -> Comm {
        self.pick(&[Comm::World, Comm::World, Comm::Duplicate, Comm::Split])
    }

    fn mode(&mut self) -> Mode {
        self.pick(&[
            Mode::Standard,
            Mode::Standard,
            Mode::Standard,
            Mode::Synchronous,
            Mode::Synchronous,
            Mode::Buffered,
        ])
    }

    /// In random order.
    fn members(&mut self, comm: Comm, rank: Rank) -> Vec<Rank> {
        let part = self.parts.iter().find(|part| comm == Comm::Split && part.contains(&rank));
        let mut members = part.cloned().unwrap_or_else(|| (0..self.bodies.len()).collect());
        self.random.shuffle(&mut members);
        members
    }

    fn collective(&mut self, root: Rank) -> Collective {
        self.pick(&[Collective::Barrier, Collective::Allreduce, Collective::Bcast(root), Collective::Reduce(root)])
    }

    /// `None` one time in four.
    fn or_any<T>(&mut self, value: T) -> Option<T> {
        (self.random.u8(..4) > 0).then_some(value)
    }

    fn blocks(&mut self) -> bool {
        self.random.f64() >= self.nonblocking
    }

    fn write(&mut self, rank: Rank, action: Action, blocks: bool) {
        self.counter += 1;
        self.pending[rank].extend((!blocks).then_some(self.counter));
        self.bodies[rank].push(if blocks {
            Statement::Blocking(action)
        } else {
            Statement::Start(action, self.counter)
        });
    }

    fn act(&mut self, rank: Rank, action: Action) {
        let blocks = self.blocks();
        self.write(rank, action, blocks);
    }

    fn wait(&mut self, rank: Rank) {
        let pending = &mut self.pending[rank];
        self.random.shuffle(pending);
        self.bodies[rank].push(match self.random.u8(..3) {
            _ if pending.is_empty() => Statement::Compute,
            0 => Statement::Wait(pending.remove(0)),
            1 => Statement::Waitany(pending.clone()),
            _ => Statement::Waitall(std::mem::take(pending)),
        });
    }

    fn wait_for_all(&mut self, rank: Rank) {
        while !self.pending[rank].is_empty() {
            self.wait(rank);
        }
    }
}
