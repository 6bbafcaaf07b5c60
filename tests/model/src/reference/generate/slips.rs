//! Calls that nobody has planned for.

use super::{TAGS, Writer};
use crate::reference::program::{Action, Address, Comm, Pattern, Rank, Statement};

impl Writer<'_> {
    /// A message from anyone to `hub`, and a receive there that may or may not take it.
    pub(super) fn contend(&mut self, hub: Rank, senders: usize) {
        let (comm, mode) = (Comm::World, self.mode());
        let [sender, from] = [(); 2].map(|()| self.random.usize(..senders));
        let [sent, wanted] = [(); 2].map(|()| self.random.i32(0..TAGS - 1));
        let pattern = Pattern { comm, from: self.random.bool().then_some(from), tag: self.or_any(wanted) };
        self.write(sender, Action::Send(mode, Address { comm, to: hub, tag: sent }), false);
        match self.random.u8(..8) {
            0 => self.bodies[hub].push(Statement::Probe(pattern)),
            _ => self.act(hub, Action::Receive(pattern)),
        }
    }

    pub(super) fn anything(&mut self, rank: Rank, comm: Comm) {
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

    pub(super) fn mutate(&mut self) {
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
