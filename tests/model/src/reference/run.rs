//! One execution of a program, under a random schedule, with each rank's books.

use fastrand::Rng;
use mpitask_protocol::snapshot::Node;

use super::describe::Caller;
use super::futures;
use super::machine::{Leeway, Machine, Operation, Step};
use super::program::{Action, Mode, Program, Rank, Statement};
use crate::cluster;
use crate::recorder::{Handle, Recorder, Status};

/// How likely a library is to take each of its liberties.
#[derive(Clone, Copy, Debug)]
pub struct Library {
    pub buffers: f64,
    pub exits_early: f64,
    /// To give an Isend that it has buffered a shared handle, which keeps it out of the books.
    pub shares_handles: f64,
}

impl Library {
    pub const STRICT: Self = Self { buffers: 0.0, exits_early: 0.0, shares_handles: 0.0 };

    pub fn random(random: &mut Rng) -> Self {
        let mut chance = || f64::from(random.u8(..3)) / 2.0;
        Self { buffers: chance(), exits_early: chance(), shares_handles: chance() }
    }
}

pub struct Run<'p> {
    machine: Machine<'p>,
    recorders: Vec<Recorder>,
    library: Library,
    random: Rng,
    /// It moves only when no other rank can, which leaves the others waiting for it.
    laggard: Option<Rank>,
    clock: f64,
}

impl<'p> Run<'p> {
    pub fn new(program: &'p Program, library: Library, seed: u64) -> Self {
        let (size, mut random) = (program.size(), Rng::with_seed(seed));
        let recorders = (0..size as u32).map(|rank| Recorder::new("model", rank, size as u32)).collect();
        let laggard = Some(random.usize(..2 * size)).filter(|rank| *rank < size);
        Self { machine: Machine::new(program), recorders, library, random, laggard, clock: 0.0 }
    }

    /// Takes a random step, if any is possible.
    pub fn step(&mut self) -> bool {
        let is_prompt = |step: &&Step| !matches!(step, Step::Enter(rank) if Some(*rank) == self.laggard);
        let steps = self.machine.steps();
        let prompt: Vec<Step> = steps.iter().filter(is_prompt).copied().collect();
        self.take_one_of(if prompt.is_empty() { steps } else { prompt })
    }

    /// Takes steps until none is left but for a rank to begin computing.
    pub fn run_until_computing(&mut self) {
        loop {
            let mut steps = self.machine.steps();
            steps.retain(
                |it| !matches!(it, Step::Enter(at) if self.machine.statement(*at) == Some(&Statement::Compute)),
            );
            if !self.take_one_of(steps) {
                return;
            }
        }
    }

    fn take_one_of(&mut self, steps: Vec<Step>) -> bool {
        self.random.choice(steps).map(|step| self.take(step)).is_some()
    }

    /// Lets a long time pass, in which the library matches what it can and decides on its leeway. A call
    /// that every library has to complete may stay where it is, as on a slow network.
    pub fn pause(&mut self, seconds: f64) {
        while self.take_one_of(self.machine.matches()) {}
        for rank in 0..self.recorders.len() {
            if self.is_let_go(rank) {
                self.take_one_of(self.machine.steps_of(rank));
            }
            self.recorders[rank].process.identity.finishing = self.machine.has_finished(rank);
        }
        self.machine.revise_leeway(|machine, rank, operation| {
            let has_declined = operation.leeway != Leeway::Used && machine.may_complete(rank, operation);
            has_declined.then(|| Leeway::Declined(machine.attendance(rank, operation)))
        });
        self.idle(seconds);
    }

    /// Lets some time pass, in which the library decides nothing.
    pub fn idle(&mut self, seconds: f64) {
        self.recorders.iter_mut().for_each(|recorder| recorder.thread().seconds += seconds);
        self.clock += seconds;
    }

    /// Whether a return would be owed to leeway, and no partner outside MPI can be holding up a transfer.
    fn is_let_go(&self, rank: Rank) -> bool {
        let machine = &self.machine;
        let is_away =
            |other: Rank| !machine.ranks[other].is_inside || machine.statement(other) == Some(&Statement::Compute);
        let is_held_up = |operation: &Operation| match operation.action {
            Action::Send(Mode::Buffered, _) => false,
            Action::Collective(comm, _) => machine.program.members(comm, rank).iter().any(|it| is_away(*it)),
            _ => operation.partner.is_some_and(|(partner, _)| is_away(partner)),
        };
        let needs_all = !matches!(machine.statement(rank), Some(Statement::Waitany(_)));
        machine.ranks[rank].is_inside
            && machine.awaited(rank).any(|operation| !machine.must_complete(rank, operation))
            && !(needs_all && machine.awaited(rank).any(is_held_up))
    }

    /// Reads the ranks one after another, with up to `most_steps` before each.
    pub fn look(&mut self, most_steps: usize) -> Node {
        let mut order: Vec<Rank> = (0..self.recorders.len()).collect();
        self.random.shuffle(&mut order);
        let mut processes = Vec::new();
        for rank in order {
            (0..self.random.usize(..=most_steps)).for_each(|_| _ = self.step());
            processes.push(self.recorders[rank].process.clone());
        }
        processes.sort_by_key(|process| process.index);
        cluster::nodes(processes.into_iter(), self.clock).remove(0)
    }

    /// The ranks that no continuation lets out of their calls, Finalize aside. The library may use any
    /// leeway that it has not declined in a pause.
    pub fn trapped(&self) -> Vec<Rank> {
        futures::trapped(&self.machine)
    }

    pub fn has_finished(&self, rank: Rank) -> bool {
        self.machine.has_finished(rank)
    }

    /// Whether some call could return now, or a message be matched.
    pub fn is_library_behind(&self) -> bool {
        self.machine.steps().iter().any(|step| !matches!(step, Step::Enter(_)))
    }

    /// Whether some call has met its partner, and has not returned yet.
    pub fn has_transfer_underway(&self) -> bool {
        let is_matched = |rank| self.machine.awaited(rank).any(|operation| operation.partner.is_some());
        self.machine.steps().iter().any(|step| matches!(step, Step::Leave(rank, _) if is_matched(*rank)))
    }

    fn take(&mut self, step: Step) {
        let (Library { buffers, exits_early, .. }, random) = (self.library, &mut self.random);
        let completed = self.machine.take(step, |action| {
            let chance = if matches!(action, Action::Send(..)) { buffers } else { exits_early };
            if random.f64() < chance { Leeway::Used } else { Leeway::Open }
        });
        match step {
            Step::Enter(rank) => self.record_entry(Caller { program: self.machine.program, rank }),
            Step::Leave(rank, _) => self.record_return(Caller { program: self.machine.program, rank }, &completed),
            Step::Match { .. } => {}
        }
    }

    fn record_entry(&mut self, caller @ Caller { rank, .. }: Caller) {
        let Some(call) = caller.call(self.machine.ranks[rank].position) else { return };
        let recorder = &mut self.recorders[rank];
        if call.function.spec().takes_requests() {
            let handles: Vec<Handle> = self.machine.awaited(rank).filter_map(|operation| operation.handle).collect();
            recorder.enter_wait(call, &handles);
        } else {
            recorder.enter(call);
        }
        // Otherwise it is still in the callbacks.
        recorder.process.identity.finishing = self.machine.has_finished(rank) && self.random.u8(..4) > 0;
    }

    fn record_return(&mut self, caller @ Caller { rank, .. }: Caller, completed: &[Operation]) {
        let (state, recorder) = (&self.machine.ranks[rank], &mut self.recorders[rank]);
        let status = |operation: &Operation| -> Option<Status> {
            let (Action::Receive(pattern), (from, tag)) = (operation.action, operation.partner?) else { return None };
            Some((caller.comm_rank(pattern.comm, from), tag))
        };
        let is_buffered = |operation: &Operation| match operation.action {
            Action::Send(mode, _) => {
                mode == Mode::Buffered || mode == Mode::Standard && operation.leeway == Leeway::Used
            }
            _ => false,
        };
        let handle = match caller.program.statements[rank][state.position - 1] {
            Statement::Compute => return,
            Statement::Start(_, handle) => Some(handle).filter(|_| {
                !state.operations.last().is_some_and(is_buffered) || self.random.f64() >= self.library.shares_handles
            }),
            Statement::Finalize => {
                (recorder.process.identity.finishing, recorder.process.identity.finalized) = (true, true);
                None
            }
            _ => None,
        };
        let call = recorder.leave(completed.iter().find_map(status), handle);
        for operation in completed {
            if let Some(handle) = operation.handle {
                recorder.complete(handle, status(operation));
            } else if let Some((id, communicator)) = caller.made(operation.action, &call) {
                recorder.add_communicator(id, communicator);
            }
        }
    }
}
