//! Random programs.

use fastrand::Rng;

use super::program::{Action, Address, Collective, Comm, Mode, Pattern, Program, Rank, Statement};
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

    fn exchange(&mut self) {
        let (comm, rank, tag) =
            (self.comm(), self.random.usize(..self.bodies.len()), self.random.i32(..).rem_euclid(TAGS));
        let members = self.members(comm, rank);
        match (self.random.u8(..12), &members[..]) {
            (0..5, &[from, to, ..]) => {
                let (mode, pattern) = (self.mode(), Pattern { comm, from: Some(from), tag: self.or_any(tag) });
                self.act(from, Action::Send(mode, Address { comm, to, tag }));
                self.bodies[to].extend((self.random.u8(..5) == 0).then_some(Statement::Probe(pattern)));
                self.act(to, Action::Receive(pattern));
            }
            (5, _) => {
                let length = self.random.usize(1..=members.len());
                self.shift(comm, &members[..length], tag);
            }
            (6 | 7, [root, others @ ..]) => self.gather(comm, *root, others, tag),
            (8 | 9, _) => {
                let (action, blocks) = (Action::Collective(comm, self.collective(members[0])), self.blocks());
                members.iter().for_each(|member| self.write(*member, action, blocks));
            }
            _ => members.iter().take(3).for_each(|member| self.wait(*member)),
        }
    }

    fn shift(&mut self, comm: Comm, ring: &[Rank], tag: i32) {
        for (position, rank) in ring.iter().copied().enumerate() {
            let address = Address { comm, to: ring[(position + 1) % ring.len()], tag };
            let from = Some(ring[(position + ring.len() - 1) % ring.len()]);
            let pattern = Pattern { comm, from, tag: self.or_any(tag) };
            if self.blocks() {
                self.bodies[rank].push(Statement::Sendrecv(address, pattern));
            } else {
                let mode = self.mode();
                self.write(rank, Action::Receive(pattern), false);
                self.act(rank, Action::Send(mode, address));
            }
        }
    }

    /// Later messages are kept from the wildcards by a tag of their own, or else by a barrier.
    fn gather(&mut self, comm: Comm, root: Rank, others: &[Rank], tag: i32) {
        let is_fenced = self.random.bool();
        self.counter += 1;
        let tag = if is_fenced { tag } else { TAGS + self.counter as i32 };
        for sender in &others[..self.random.usize(..=others.len())] {
            let (mode, tags) = (self.mode(), if is_fenced { self.or_any(tag) } else { Some(tag) });
            self.act(*sender, Action::Send(mode, Address { comm, to: root, tag }));
            self.act(root, Action::Receive(Pattern { comm, from: None, tag: tags }));
        }
        if is_fenced {
            self.wait_for_all(root);
            let barrier = Action::Collective(comm, Collective::Barrier);
            others.iter().chain([&root]).for_each(|member| self.write(*member, barrier, true));
        }
    }

    fn anything(&mut self, rank: Rank, comm: Comm) {
        let [to, from] = [(); 2].map(|()| self.members(comm, rank)[0]);
        let [sent, wanted] = [(); 2].map(|()| self.random.i32(0..TAGS - 1));
        let address = Address { comm, to, tag: sent };
        let pattern = Pattern { comm, from: self.or_any(from).filter(|it| *it != rank), tag: self.or_any(wanted) };
        let (mode, collective) = (self.mode(), self.collective(to));
        match self.random.u8(..16) {
            0..6 => self.act(rank, Action::Send(mode, address)),
            6..11 => self.act(rank, Action::Receive(pattern)),
            11 => self.bodies[rank].push(Statement::Sendrecv(address, pattern)),
            12 => self.bodies[rank].push(Statement::Probe(pattern)),
            13 => self.act(rank, Action::Collective(comm, collective)),
            _ => self.wait(rank),
        }
    }

    /// `action` with one argument changed.
    fn slip(&mut self, rank: Rank, mut action: Action) -> Action {
        let (Action::Send(_, Address { comm, .. })
        | Action::Receive(Pattern { comm, .. })
        | Action::Collective(comm, _)) = action;
        let (peer, other) =
            (self.members(comm, rank)[0], if comm == Comm::World { Comm::Duplicate } else { Comm::World });
        match (&mut action, self.random.u8(..3)) {
            (Action::Send(_, address), 0) => address.tag += 1,
            (Action::Send(_, address), 1) => address.to = peer,
            (Action::Send(_, address), _) => address.comm = other,
            (Action::Receive(pattern), 0) => pattern.tag = self.or_any(pattern.tag.map_or(0, |tag| tag + 1)),
            (Action::Receive(pattern), 1) => pattern.from = self.random.bool().then_some(peer),
            (Action::Receive(pattern), _) => pattern.comm = other,
            (Action::Collective(comm, _), 0) => *comm = other,
            (Action::Collective(_, collective), _) => *collective = self.collective(peer),
        }
        action
    }

    fn mutate(&mut self) {
        let rank = self.random.usize(..self.bodies.len());
        let mut body = std::mem::take(&mut self.bodies[rank]);
        let position = self.random.usize(..body.len().max(1));
        match (self.random.u8(..8), &mut body[position..]) {
            (0, [_, ..]) => _ = body.remove(position),
            (1, _) => body.truncate(position),
            (2 | 3, [first, second, ..]) => std::mem::swap(first, second),
            (4.., [Statement::Blocking(action) | Statement::Start(action, _), ..]) => {
                *action = self.slip(rank, *action)
            }
            _ => {
                let comm = self.comm();
                self.anything(rank, comm);
                body.splice(position..position, self.bodies[rank].drain(..));
            }
        }
        self.bodies[rank] = body;
    }
}
