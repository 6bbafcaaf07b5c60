//! An operation from its start to its end: its note, its receive, its buffers, and what else it must wait for.
#![forbid(unsafe_code)]

use std::ffi::c_int;
use std::sync::Arc;

use mpitask_protocol::calls::Role;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::Rule;

use super::collectives::Exchange;
use super::contexts::Context;
use super::datatypes::{Footprint, Items};
use super::intercepted::ProgramsCall;
use super::library::{Arrival, OwnRequest};
use super::memory::checksum;
use super::notes::Note;
use super::pairing::{Receive, ReceiveId};
use super::state::{Checker, with_checker};
use super::uses::{Access, OWN_MEMORY, Use, UseId};

/// What an operation does each time that it starts.
pub struct Plan {
    pub call: Call,
    pub send: Option<Envelope>,
    pub receive: Option<Envelope>,
    pub buffers: Vec<(Access, Footprint)>,
}

pub struct Envelope {
    pub context: Arc<Context>,
    /// `None` is a wildcard.
    pub peer: Option<i32>,
    pub tag: Option<i32>,
    pub items: Option<Items>,
}

#[derive(Default)]
pub struct Started {
    pub receive: Option<ReceiveId>,
    /// Each with its checksum, if it is only read.
    pub uses: Vec<(UseId, Option<u64>)>,
    pub gate: Option<Gate>,
    pub is_cancelled: bool,
}

/// What must complete before the program may see its own request do so.
pub enum Gate {
    Exchange(Box<Exchange>),
    Send {
        request: OwnRequest,
        _bytes: Vec<u8>,
    },
    /// The start of a persistent barrier.
    Barrier(OwnRequest),
}

/// A request of the program's.
pub struct Tracked {
    pub plan: Plan,
    pub started: Option<Started>,
    /// Goes with each start of a persistent collective.
    pub barrier: Option<OwnRequest>,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    /// With what it has received, if it is a receive that was not cancelled.
    Completed(Option<Arrival>),
    /// The program has freed it, or left it at `MPI_Finalize`.
    Abandoned,
    Failed,
}

impl Plan {
    pub fn new(call: Call) -> Self {
        Self { call, send: None, receive: None, buffers: Vec::new() }
    }
}

impl Envelope {
    pub fn world_rank(&self) -> Option<WorldRank> {
        self.context.peers.get(usize::try_from(self.peer?).ok()?).copied()
    }
}

impl Checker {
    /// `is_pending` unless it ends within its call.
    pub fn start(&mut self, plan: &Plan, is_pending: bool) -> Started {
        let (mut started, call) = (Started::default(), plan.call);
        if let Some(send @ Envelope { context, tag: Some(tag), items, .. }) = &plan.send
            && let Some(to) = send.world_rank()
        {
            let (comm, source) = (context.described.id, context.described.rank.as_recorded().0 as i32);
            self.send_note(to, &Note::Message { comm, source, tag: *tag, data: items.as_ref().map(Items::data), call });
        }
        if let Some(Envelope { context, peer, tag, items }) = &plan.receive {
            let receive = Receive { comm: context.described.id, source: *peer, tag: *tag, call, room: items.clone() };
            started.receive = self.books.pairing.post(receive);
        }
        let conflicts_within = |(at, (access, footprint)): (usize, &(Access, Footprint))| {
            *access == Access::Write && footprint.overlaps_itself
                || plan
                    .buffers
                    .iter()
                    .take(at)
                    .any(|(its, other)| its.conflicts_with(*access) && other.overlaps(footprint))
        };
        if plan.buffers.iter().enumerate().any(conflicts_within) {
            self.report_own(Rule::Overlap, call);
        }
        let rank = self.own_rank;
        let uses = plan.buffers.iter().cloned().map(|(access, footprint)| Use {
            space: OWN_MEMORY,
            access,
            footprint,
            rank,
            call,
        });
        let uses: Vec<Use> = uses.collect();
        let earlier = uses.iter().find_map(|new| self.books.uses.conflict(new, |_| true).map(|(_, call)| call));
        earlier.into_iter().for_each(|earlier| self.report(Rule::Overlap, &[(rank, earlier), (rank, call)], 0));
        for new in uses.into_iter().filter(|_| is_pending) {
            let sum = (new.access == Access::Read && earlier.is_none()).then(|| checksum(&new.footprint)).flatten();
            started.uses.extend(self.books.uses.add(new).map(|id| (id, sum)));
        }
        started
    }

    /// The program may use the buffers again. `is_complete` unless it has given up knowing when.
    pub fn release(&mut self, uses: &mut Vec<(UseId, Option<u64>)>, is_complete: bool) {
        for (id, before) in uses.drain(..) {
            // A change that another operation has made is reported as their overlap.
            if let Some((ended, false)) = self.books.uses.remove(id)
                && before.is_some_and(|before| is_complete && checksum(&ended.footprint) != Some(before))
            {
                self.report_own(Rule::BufferChanged, ended.call);
            }
        }
    }

    pub fn finish(&mut self, plan: &Plan, mut started: Started, outcome: Outcome) {
        self.release(&mut started.uses, matches!(outcome, Outcome::Completed(_)));
        self.books.loose_gates.extend(started.gate);
        if matches!(outcome, Outcome::Failed) {
            self.doubt_send(plan);
        }
        let Some(id) = started.receive else { return };
        match outcome {
            Outcome::Completed(None) => _ = self.books.pairing.withdraw(id),
            Outcome::Completed(arrival) => _ = self.books.pairing.complete(id, arrival),
            Outcome::Abandoned if !started.is_cancelled => _ = self.books.pairing.complete(id, None),
            Outcome::Abandoned | Outcome::Failed => self.books.pairing.lose(id),
        }
        self.read_notes();
        self.compare_pairs();
    }

    /// The message of `plan` may not follow its note.
    pub fn doubt_send(&mut self, plan: &Plan) -> Option<()> {
        let send = plan.send.as_ref()?;
        self.send_note(send.world_rank()?, &Note::Doubt { comm: send.context.described.id })
    }

    pub fn compare_pairs(&mut self) {
        for (message, Receive { call, room, .. }) in self.books.pairing.take_pairs() {
            if let Some((sent, room)) = message.data.zip(room).filter(|(sent, room)| !room.take(sent)) {
                let calls = [(message.sender, message.call), (self.own_rank, call)];
                self.report(Rule::Signature { sent, expected: room.data() }, &calls, 0);
            }
        }
    }

    /// Whether `gate` has completed. It must not be asked again then.
    pub fn is_open(&mut self, gate: &mut Gate) -> bool {
        match gate {
            Gate::Exchange(exchange) => exchange.request.test().then(|| self.judge(exchange)).is_some(),
            Gate::Send { request, .. } | Gate::Barrier(request) => request.test(),
        }
    }

    pub fn test_loose_gates(&mut self) {
        let mut gates = std::mem::take(&mut self.books.loose_gates);
        let open = gates.iter_mut().position(|gate| !self.is_open(gate)).unwrap_or(gates.len());
        self.books.loose_gates = gates.split_off(open);
    }
}

/// Keeps the request that `call` has made, if it has returned `code` as a success.
pub fn track(call: &ProgramsCall, code: c_int, mut tracked: Tracked) {
    let handle = (code == 0).then(|| call.handle_behind(call.rank, Role::Request)).flatten();
    with_checker(|checker| {
        match handle {
            // Many requests that are complete at once share a handle.
            Some(handle) if !call.rank.format.is_inert(handle) => {
                _ = checker.books.requests.insert(handle, Box::new(tracked))
            }
            _ => checker.finish(
                &tracked.plan,
                tracked.started.take()?,
                if code == 0 { Outcome::Abandoned } else { Outcome::Failed },
            ),
        }
        Some(())
    });
}
