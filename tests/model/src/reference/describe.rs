//! From a program's statements to the calls that the shim would publish.

use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::ids::{CommRank, ObjectId, Peer, WorldRank};
use mpitask_protocol::snapshot::{Call, Transfer};

use super::program::{Action, Address, Collective, Comm, Mode, Pattern, Program, Rank, Statement};
use crate::calls::{WORLD, call, call_on, communicator, doubles, members, message, summing};

/// One rank's view of a program.
#[derive(Clone, Copy)]
pub struct Caller<'p> {
    pub program: &'p Program,
    pub rank: Rank,
}

impl Caller<'_> {
    /// Handles mean nothing outside their process, so ranks differ in them.
    fn object(self, comm: Comm) -> ObjectId {
        if comm == Comm::World { WORLD } else { ObjectId((2 + self.rank + comm as usize) as u32) }
    }

    pub fn comm_rank(self, comm: Comm, member: Rank) -> CommRank {
        let position = self.program.members(comm, self.rank).iter().position(|it| *it == member);
        CommRank(position.expect("a peer is a member of its communicator") as u32)
    }

    fn sent(self, address: Address) -> Transfer {
        message(Some(self.comm_rank(address.comm, address.to)), Some(address.tag))
    }

    fn wanted(self, pattern: Pattern) -> Transfer {
        message(pattern.from.map(|from| self.comm_rank(pattern.comm, from)), pattern.tag)
    }

    fn action(self, action: Action, blocks: bool, line: u64) -> Call {
        let on = |name: &str, comm, transfer| {
            let name = if blocks { name.to_owned() } else { format!("I{}", name.to_lowercase()) };
            call_on(&name, line, self.object(comm), transfer)
        };
        let rooted = |comm, root| Transfer { peer: Some(Peer::Rank(self.comm_rank(comm, root)).into()), ..doubles(1) };
        match action {
            Action::Send(Mode::Standard, address) => on("Send", address.comm, self.sent(address)),
            Action::Send(Mode::Synchronous, address) => on("Ssend", address.comm, self.sent(address)),
            Action::Send(Mode::Buffered, address) => on("Bsend", address.comm, self.sent(address)),
            Action::Receive(pattern) => on("Recv", pattern.comm, self.wanted(pattern)),
            Action::Collective(comm, Collective::Barrier) => on("Barrier", comm, Transfer::default()),
            Action::Collective(comm, Collective::Bcast(root)) => on("Bcast", comm, rooted(comm, root)),
            Action::Collective(comm, Collective::Reduce(root)) => summing(on("Reduce", comm, rooted(comm, root))),
            Action::Collective(comm, Collective::Allreduce) => summing(on("Allreduce", comm, doubles(1))),
            Action::Collective(comm, Collective::Dup) => on("Comm_dup", comm, Transfer::default()),
            Action::Collective(comm, Collective::Split) => on("Comm_split", comm, Transfer::default()),
        }
    }

    /// `None` if the statement at `position` is not an MPI call.
    pub fn call(self, position: usize) -> Option<Call> {
        // Neighbours share a line, as the turns of a loop do, so that some calls fold into runs.
        let line = position as u64 / 4;
        Some(match self.program.statements[self.rank][position] {
            Statement::Blocking(action) => self.action(action, true, line),
            Statement::Start(action, _) => self.action(action, false, line),
            Statement::Sendrecv(address, pattern) => Call {
                second: Some(self.sent(address)),
                ..call_on("Sendrecv", line, self.object(pattern.comm), self.wanted(pattern))
            },
            Statement::Probe(pattern) => {
                let transfer = Transfer { count: None, datatype: None, ..self.wanted(pattern) };
                call_on("Probe", line, self.object(pattern.comm), transfer)
            }
            Statement::Wait(_) => call("Wait", line),
            Statement::Waitall(_) => call("Waitall", line),
            Statement::Waitany(_) => call("Waitany", line),
            Statement::Finalize => call("Finalize", line),
            Statement::Compute => return None,
        })
    }

    /// The communicator that `action` has made by `call`, if it makes one.
    pub fn made(self, action: Action, call: &Call) -> Option<(ObjectId, Communicator)> {
        let comm = match action {
            Action::Collective(_, Collective::Dup) => Comm::Duplicate,
            Action::Collective(_, Collective::Split) => Comm::Split,
            _ => return None,
        };
        let group = self.program.members(comm, self.rank).iter().map(|rank| Some(WorldRank(*rank as u32))).collect();
        let own = self.comm_rank(comm, self.rank);
        Some((self.object(comm), communicator(CommKind::Derived, Some(call), own, members(group))))
    }
}
