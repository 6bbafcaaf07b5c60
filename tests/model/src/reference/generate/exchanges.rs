//! Exchanges in which every rank does its part.

use super::{TAGS, Writer};
use crate::reference::program::{Action, Address, Collective, Comm, Mode, Pattern, Rank, Statement};

impl Writer<'_> {
    pub(super) fn exchange(&mut self) {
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

    /// A standard send, with a tag of its own. Gives the receive that is still to be written.
    pub(super) fn send_early(&mut self) -> (Rank, Action) {
        let (comm, from) = (self.comm(), self.random.usize(..self.bodies.len()));
        let (to, tag) = (self.members(comm, from)[0], TAGS + self.counter as i32 + 1);
        self.act(from, Action::Send(Mode::Standard, Address { comm, to, tag }));
        (to, Action::Receive(Pattern { comm, from: Some(from), tag: Some(tag) }))
    }
}
