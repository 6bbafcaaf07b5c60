//! The state of a job and its library, and how a step changes it.

use super::program::{Action, Program, Rank, Statement};
use crate::recorder::Handle;

/// Whether the library uses its freedom to buffer a standard send, or to end a collective early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leeway {
    Used,
    /// Not so far, but nobody could tell yet.
    Open,
    /// It had the time, when this many members had entered (none, for a send), and did not.
    Declined(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    pub action: Action,
    /// `None` for that of a blocking call.
    pub handle: Option<Handle>,
    /// For a collective, its number on its communicator.
    pub number: usize,
    /// Once matched, the other rank and the message's tag.
    pub partner: Option<(Rank, i32)>,
    pub leeway: Leeway,
    /// The program is done with this send, and its message is still to be matched.
    pub is_detached: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RankState {
    /// The statement that it is in, or before.
    pub position: usize,
    pub is_inside: bool,
    /// In the order of posting.
    pub operations: Vec<Operation>,
    /// How many collectives it has entered on each communicator.
    pub entered: [usize; 3],
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Enter(Rank),
    /// Each side is a rank and a position among its operations.
    Match {
        send: (Rank, usize),
        receive: (Rank, usize),
    },
    /// A Waitany says which request it has chosen.
    Leave(Rank, Option<Handle>),
}

#[derive(Clone)]
pub struct Machine<'p> {
    pub program: &'p Program,
    pub ranks: Vec<RankState>,
}

impl Operation {
    pub fn belongs_to(&self, statement: &Statement) -> bool {
        !self.is_detached && self.handle.is_none_or(|handle| statement.handles().contains(&handle))
    }
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, ranks: vec![RankState::default(); program.size()] }
    }

    /// `None` after Finalize.
    pub fn statement(&self, rank: Rank) -> Option<&'p Statement> {
        self.program.statements[rank].get(self.ranks[rank].position)
    }

    pub fn has_finished(&self, rank: Rank) -> bool {
        self.statement(rank).is_none_or(|it| *it == Statement::Finalize && self.ranks[rank].is_inside)
    }

    /// The operations that the current statement of `rank` waits for.
    pub fn awaited(&self, rank: Rank) -> impl Iterator<Item = &Operation> {
        let statement = self.statement(rank);
        self.ranks[rank].operations.iter().filter(move |it| statement.is_some_and(|current| it.belongs_to(current)))
    }

    /// `leeway` is asked about each new operation. Gives those that the step has completed.
    pub fn take(&mut self, step: Step, leeway: impl FnMut(Action) -> Leeway) -> Vec<Operation> {
        match step {
            Step::Enter(rank) => self.enter(rank, leeway),
            Step::Match { send, receive } => self.pair(send, receive),
            Step::Leave(rank, chosen) => return self.leave(rank, chosen),
        }
        Vec::new()
    }

    fn enter(&mut self, rank: Rank, mut leeway: impl FnMut(Action) -> Leeway) {
        let Some(statement) = self.statement(rank) else { return };
        let handle = if let Statement::Start(_, handle) = statement { Some(*handle) } else { None };
        let state = &mut self.ranks[rank];
        state.is_inside = true;
        for action in statement.actions() {
            let mut number = 0;
            if let Action::Collective(comm, _) = action {
                state.entered[comm as usize] += 1;
                number = state.entered[comm as usize];
            }
            let leeway = leeway(action);
            state.operations.push(Operation { action, handle, number, partner: None, leeway, is_detached: false });
        }
    }

    fn pair(&mut self, (sender, send): (Rank, usize), (receiver, receive): (Rank, usize)) {
        let Action::Send(_, address) = self.ranks[sender].operations[send].action else { return };
        self.ranks[receiver].operations[receive].partner = Some((sender, address.tag));
        self.ranks[sender].operations[send].partner = Some((receiver, address.tag));
        self.ranks[sender].operations.retain(|it| !it.is_detached || it.partner.is_none());
    }

    fn leave(&mut self, rank: Rank, chosen: Option<Handle>) -> Vec<Operation> {
        let Some(statement) = self.statement(rank) else { return Vec::new() };
        let state = &mut self.ranks[rank];
        (state.position, state.is_inside) = (state.position + 1, false);
        let mut completed = Vec::new();
        state.operations.retain_mut(|operation| {
            if !operation.belongs_to(statement) || chosen.is_some() && operation.handle != chosen {
                return true;
            }
            completed.push(operation.clone());
            operation.is_detached = matches!(operation.action, Action::Send(..)) && operation.partner.is_none();
            operation.is_detached
        });
        completed
    }
}
