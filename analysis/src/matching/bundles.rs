//! Each process's counts and unfinished calls, bundled by the member that they go to. Like ranks share their bundles.

use std::ops::Range;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::channel::{Channel, Direction};
use mpitask_protocol::ids::{ObjectId, Peer, RecordedPeer};
use mpitask_protocol::snapshot::{Activity, Books, Loss, RequestState};
use rustc_hash::FxHashMap;

use super::ledger::Sending;
use super::posting::Pending;
use crate::grouping::grouped;
use crate::lists::Lists;
use crate::process::Located;

/// A communicator, and a peer on it or else the process itself.
pub type Address = (ObjectId, Option<RecordedPeer>);

#[derive(Clone, Copy)]
pub enum Bundled<'a> {
    Count(&'a Channel),
    /// With its *slot*. A process's slots are its requests and then its threads.
    Call(Pending<'a>, u32),
}

#[derive(Default)]
pub struct Bundles<'a> {
    /// Numbers of bundles, for each process.
    of_processes: Vec<Range<u32>>,
    addresses: Vec<Address>,
    entries: Lists<Bundled<'a>>,
}

/// Counts that are known to be short would show messages that were received long ago.
pub fn has_complete_counts(Books { common, .. }: &Books) -> bool {
    ![Loss::Messages, Loss::Threads, Loss::Damage, Loss::Unread].iter().any(|loss| common.losses.contains_key(loss))
}

impl Bundled<'_> {
    /// Of a receive, or a count of them.
    pub fn source(&self) -> Option<RecordedPeer> {
        match self {
            Self::Count(channel) => Some(channel.peer),
            Self::Call(pending, _) => pending.call.transfer.peer,
        }
    }
}

impl<'a> Bundles<'a> {
    pub fn of(processes: &[Located<'a>]) -> Self {
        let (mut bundles, mut known, mut key) = (Self::default(), FxHashMap::default(), Vec::new());
        for at in processes {
            let books = at.books();
            key.clear();
            key.extend([books.requests.address(), books.channels.address(), books.losses.address()]);
            key.extend(books.threads.iter().flat_map(|thread| [thread.activity.address(), thread.slot.into()]));
            let numbers = known.get(&key).cloned().unwrap_or_else(|| {
                let numbers = bundles.add(*at);
                known.insert(key.clone(), numbers.clone());
                numbers
            });
            bundles.of_processes.push(numbers);
        }
        bundles
    }

    fn add(&mut self, at: Located<'a>) -> Range<u32> {
        let first = self.addresses.len() as u32;
        let entries = has_complete_counts(at.books()).then(|| entries(at)).into_iter().flatten();
        for bundle in grouped(entries, |(address, _)| *address) {
            self.addresses.push(bundle[0].0);
            self.entries.push(bundle.into_iter().map(|(_, entry)| entry));
        }
        first..self.addresses.len() as u32
    }

    pub fn of_process(&self, position: usize) -> Range<u32> {
        self.of_processes[position].clone()
    }

    pub fn address(&self, bundle: u32) -> Address {
        self.addresses[bundle as usize]
    }

    pub fn entries(&self, bundle: u32) -> &[Bundled<'a>] {
        self.entries.get(bundle as usize)
    }
}

fn entries(at: Located<'_>) -> Vec<(Address, Bundled<'_>)> {
    let books = at.books();
    let of_channel = |channel: &Channel| (channel.comm, (channel.direction == Direction::Sent).then_some(channel.peer));
    let mut entries: Vec<_> =
        books.channels.iter().map(|channel| (of_channel(channel), Bundled::Count(channel))).collect();
    let requests = books.requests.iter().map(|it| {
        let is_cancelled = it.state == RequestState::Cancelling;
        it.state.is_active().then_some((&it.call, Sending::Request { ordinal: it.ordinal }, is_cancelled))
    });
    let blocking = books.threads.iter().map(|thread| match &*thread.activity {
        Activity::Inside(call) if !call.function.spec().has(Role::Request) => {
            Some((call, Sending::Blocking { slot: thread.slot }, false))
        }
        _ => None,
    });
    for (slot, found) in (0..).zip(requests.chain(blocking)) {
        let Some((call, sending, is_cancelled)) = found else { continue };
        let (Some(comm), kind) = (call.comm, call.function.spec().kind) else { continue };
        let entry =
            Bundled::Call(Pending { call, sending, is_cancelled, is_recovered: at.process.is_unmonitored() }, slot);
        if let (Kind::Send | Kind::Sendrecv, Some(peer)) = (kind, call.sent_half().peer) {
            entries.push(((comm, Some(peer)), entry));
        }
        if let (Kind::Recv | Kind::Sendrecv, Some(Peer::Rank(_) | Peer::Any)) = (kind, books.peer(&call.transfer)) {
            entries.push(((comm, None), entry));
        }
    }
    entries
}
