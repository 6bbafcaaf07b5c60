//! Which steps MPI allows: its sections on communication modes, on the semantics of point-to-point
//! communication, and on the correctness of collectives.

use super::machine::{Leeway, Machine, Operation, Step};
use super::program::{Action, Address, Collective, Comm, Mode, Pattern, Rank, Statement};

fn accepts(pattern: Pattern, sender: Rank, address: Address) -> bool {
    pattern.comm == address.comm
        && pattern.from.is_none_or(|from| from == sender)
        && pattern.tag.is_none_or(|tag| tag == address.tag)
}

impl Machine<'_> {
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = self.matches();
        (0..self.ranks.len()).for_each(|rank| steps.extend(self.steps_of(rank)));
        steps
    }

    fn unmatched(&self, rank: Rank) -> impl Iterator<Item = (usize, Action)> {
        let operations = self.ranks[rank].operations.iter().enumerate();
        operations.filter(|(_, it)| it.partner.is_none()).map(|(position, it)| (position, it.action))
    }

    fn messages(&self, sender: Rank) -> impl Iterator<Item = (usize, Address)> {
        let message = |(position, action)| if let Action::Send(_, it) = action { Some((position, it)) } else { None };
        self.unmatched(sender).filter_map(message)
    }

    /// The earliest pending receive that accepts this message.
    fn taker(&self, sender: Rank, address: Address) -> Option<(usize, Pattern)> {
        self.unmatched(address.to).find_map(|(position, action)| match action {
            Action::Receive(pattern) if accepts(pattern, sender, address) => Some((position, pattern)),
            _ => None,
        })
    }

    /// Neither messages nor receives overtake an earlier one that fits.
    pub fn matches(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for sender in 0..self.ranks.len() {
            for (send, address) in self.messages(sender) {
                let Some((receive, pattern)) = self.taker(sender, address) else { continue };
                let fits = |other: Address| other.to == address.to && accepts(pattern, sender, other);
                if !self.messages(sender).any(|(earlier, other)| earlier < send && fits(other)) {
                    steps.push(Step::Match { send: (sender, send), receive: (address.to, receive) });
                }
            }
        }
        steps
    }

    pub fn steps_of(&self, rank: Rank) -> Vec<Step> {
        let Some(statement) = self.statement(rank) else { return Vec::new() };
        let is_complete = |operation: &&Operation| self.is_complete(rank, operation);
        let may_leave = match statement {
            _ if !self.ranks[rank].is_inside => return vec![Step::Enter(rank)],
            Statement::Waitany(_) if self.awaited(rank).next().is_some() => {
                return self.awaited(rank).filter(is_complete).map(|it| Step::Leave(rank, it.handle)).collect();
            }
            Statement::Probe(pattern) => (0..self.ranks.len()).any(|sender| {
                let is_found = |it: Address| it.to == rank && accepts(*pattern, sender, it);
                self.messages(sender).any(|(_, it)| is_found(it) && self.taker(sender, it).is_none())
            }),
            Statement::Finalize => (0..self.ranks.len()).all(|other| self.has_finished(other)),
            _ => self.awaited(rank).all(|operation| is_complete(&operation)),
        };
        if may_leave { vec![Step::Leave(rank, None)] } else { Vec::new() }
    }

    fn is_complete(&self, rank: Rank, operation: &Operation) -> bool {
        self.must_complete(rank, operation) || operation.leeway == Leeway::Used && self.may_complete(rank, operation)
    }

    /// Whether every library has to complete it.
    pub fn must_complete(&self, rank: Rank, operation: &Operation) -> bool {
        match operation.action {
            Action::Send(Mode::Buffered, _) => true,
            Action::Send(..) | Action::Receive(_) => operation.partner.is_some(),
            Action::Collective(comm, _) => {
                let call = |member| self.program.collective(member, comm, operation.number);
                let agrees = |member: &Rank| self.has_entered(*member, comm, operation) && call(*member) == call(rank);
                self.program.members(comm, rank).iter().all(agrees)
            }
        }
    }

    /// Whether a library is allowed to complete it sooner. Collectives that differ may return too.
    pub fn may_complete(&self, rank: Rank, operation: &Operation) -> bool {
        match operation.action {
            Action::Send(mode, _) => mode == Mode::Standard,
            Action::Receive(_) => false,
            Action::Collective(comm, Collective::Bcast(root)) => self.has_entered(root, comm, operation),
            Action::Collective(_, Collective::Reduce(root)) if root != rank => true,
            Action::Collective(comm, _) => self.attendance(rank, operation) == self.program.members(comm, rank).len(),
        }
    }

    fn has_entered(&self, member: Rank, comm: Comm, operation: &Operation) -> bool {
        self.ranks[member].entered[comm as usize] >= operation.number
    }

    /// How many members have entered it, if it is a collective.
    pub fn attendance(&self, rank: Rank, operation: &Operation) -> usize {
        let Action::Collective(comm, _) = operation.action else { return 0 };
        self.program.members(comm, rank).iter().filter(|member| self.has_entered(**member, comm, operation)).count()
    }

    /// Gives each operation the leeway that `choose` says, if any.
    pub fn revise_leeway(&mut self, choose: impl Fn(&Self, Rank, &Operation) -> Option<Leeway>) {
        for rank in 0..self.ranks.len() {
            for position in 0..self.ranks[rank].operations.len() {
                if let Some(leeway) = choose(self, rank, &self.ranks[rank].operations[position]) {
                    self.ranks[rank].operations[position].leeway = leeway;
                }
            }
        }
    }
}
