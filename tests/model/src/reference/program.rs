//! Straight-line MPI programs. Peers and roots are given as world ranks.

use crate::recorder::Handle;

pub type Rank = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comm {
    World,
    Duplicate,
    /// The caller's part of the split.
    Split,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub comm: Comm,
    pub to: Rank,
    pub tag: i32,
}

/// `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub comm: Comm,
    pub from: Option<Rank>,
    pub tag: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    Barrier,
    Bcast(Rank),
    Reduce(Rank),
    Allreduce,
    Dup,
    Split,
}

/// What has both a blocking and a nonblocking form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Send(Mode, Address),
    Receive(Pattern),
    Collective(Comm, Collective),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Blocking(Action),
    Start(Action, Handle),
    /// Both halves are on one communicator.
    Sendrecv(Address, Pattern),
    Probe(Pattern),
    /// A request that is not active is null.
    Wait(Handle),
    Waitall(Vec<Handle>),
    Waitany(Vec<Handle>),
    Compute,
    Finalize,
}

#[derive(Clone, Debug)]
pub struct Program {
    /// For each rank.
    pub statements: Vec<Vec<Statement>>,
    world: Vec<Rank>,
    parts: Vec<Vec<Rank>>,
}

impl Statement {
    /// The operations that entering it posts.
    pub(super) fn actions(&self) -> Vec<Action> {
        match *self {
            Self::Blocking(action) | Self::Start(action, _) => vec![action],
            Self::Sendrecv(address, pattern) => vec![Action::Send(Mode::Standard, address), Action::Receive(pattern)],
            _ => Vec::new(),
        }
    }

    /// The requests that it waits for.
    pub(super) fn handles(&self) -> &[Handle] {
        match self {
            Self::Wait(handle) => std::slice::from_ref(handle),
            Self::Waitall(handles) | Self::Waitany(handles) => handles,
            _ => &[],
        }
    }
}

impl Program {
    /// Each rank duplicates WORLD, splits it into `parts`, runs its body and finalizes.
    pub fn new(parts: Vec<Vec<Rank>>, bodies: Vec<Vec<Statement>>) -> Self {
        let making =
            [Collective::Dup, Collective::Split].map(|it| Statement::Blocking(Action::Collective(Comm::World, it)));
        let whole = |body| making.iter().cloned().chain(body).chain([Statement::Finalize]).collect();
        Self { world: (0..bodies.len()).collect(), statements: bodies.into_iter().map(whole).collect(), parts }
    }

    pub fn size(&self) -> usize {
        self.world.len()
    }

    /// In the order of `rank`'s communicator.
    pub fn members(&self, comm: Comm, rank: Rank) -> &[Rank] {
        self.parts.iter().find(|part| comm == Comm::Split && part.contains(&rank)).unwrap_or(&self.world)
    }

    /// Collective `number` of `rank` on `comm`, from 1, and whether it blocks: the two forms do not match.
    pub(super) fn collective(&self, rank: Rank, comm: Comm, number: usize) -> Option<(Collective, bool)> {
        let mut collectives = self.statements[rank].iter().filter_map(|statement| match *statement {
            Statement::Blocking(Action::Collective(on, collective)) if on == comm => Some((collective, true)),
            Statement::Start(Action::Collective(on, collective), _) if on == comm => Some((collective, false)),
            _ => None,
        });
        collectives.nth(number - 1)
    }
}
