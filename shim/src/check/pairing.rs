//! Works out which receive has taken which message.
//!
//! On one channel, MPI gives messages to receives in the order in which both were posted. A receive with a wildcard joins a channel only
//! when it completes, so the later ones that it could have overtaken wait for that.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use mpitask_protocol::ids::{CommId, WorldRank};
use mpitask_protocol::snapshot::Call;
use mpitask_protocol::violation::Data;
use rustc_hash::{FxHashMap, FxHashSet};

use super::datatypes::Items;
use super::library::Arrival;

/// A communicator, a source and a tag.
pub type ChannelId = (CommId, i32, i32);

/// Ascending in the order of posting.
pub type ReceiveId = u64;

pub struct Message {
    pub sender: WorldRank,
    pub call: Call,
    pub data: Option<Data>,
}

pub struct Receive {
    pub comm: CommId,
    /// `None` is a wildcard.
    pub source: Option<i32>,
    pub tag: Option<i32>,
    pub call: Call,
    pub room: Option<Items>,
}

struct Posted {
    receive: Receive,
    is_complete: bool,
    bytes: Option<u64>,
}

#[derive(Default)]
struct Channel {
    messages: VecDeque<Message>,
    receives: BTreeSet<ReceiveId>,
}

#[derive(Default)]
pub struct Pairing {
    posted: FxHashMap<ReceiveId, Posted>,
    serial: ReceiveId,
    channels: FxHashMap<ChannelId, Channel>,
    wildcards: BTreeMap<(CommId, ReceiveId), (Option<i32>, Option<i32>)>,
    /// The channels that may have a pair.
    changed: FxHashSet<ChannelId>,
    /// Those that have one, if a wildcard turns out to belong elsewhere.
    held_up: FxHashSet<ChannelId>,
    /// Nothing is said of these communicators.
    doubted: FxHashSet<CommId>,
}

impl Receive {
    fn channel(&self) -> Option<ChannelId> {
        Some((self.comm, self.source?, self.tag?))
    }
}

impl Pairing {
    pub fn doubt(&mut self, comm: CommId) {
        if self.doubted.insert(comm) {
            self.channels.retain(|(its, ..), _| *its != comm);
            self.wildcards.retain(|(its, _), _| *its != comm);
            self.posted.retain(|_, posted| posted.receive.comm != comm);
        }
    }

    pub fn add_message(&mut self, channel: ChannelId, sender: WorldRank, call: Call, data: Option<Data>) {
        if !self.doubted.contains(&channel.0) {
            self.channels.entry(channel).or_default().messages.push_back(Message { sender, call, data });
            self.changed.insert(channel);
        }
    }

    pub fn post(&mut self, receive: Receive) -> Option<ReceiveId> {
        (!self.doubted.contains(&receive.comm)).then(|| self.serial += 1)?;
        match receive.channel() {
            Some(channel) => _ = self.channels.entry(channel).or_default().receives.insert(self.serial),
            None => _ = self.wildcards.insert((receive.comm, self.serial), (receive.source, receive.tag)),
        }
        self.posted.insert(self.serial, Posted { receive, is_complete: false, bytes: None });
        Some(self.serial)
    }

    /// A matched probe has said which message a receive gets, and now the receive itself is made.
    pub fn describe(&mut self, id: ReceiveId, call: Call, room: Option<Items>) {
        if let Some(Posted { receive, .. }) = self.posted.get_mut(&id) {
            (receive.call, receive.room) = (call, room);
        }
    }

    /// `arrival` is `None` for a receive that keeps its own source and tag.
    pub fn complete(&mut self, id: ReceiveId, arrival: Option<Arrival>) -> Option<()> {
        let Posted { receive, is_complete, bytes } = self.posted.get_mut(&id)?;
        (*is_complete, *bytes) = (true, arrival.and_then(|it| it.bytes));
        if self.wildcards.remove(&(receive.comm, id)).is_some() {
            (receive.source, receive.tag) = arrival.map(|it| (it.source, it.tag)).unzip();
            self.changed.extend(self.held_up.drain());
        }
        let Some(channel) = receive.channel() else {
            let comm = receive.comm;
            self.doubt(comm);
            return None;
        };
        self.channels.entry(channel).or_default().receives.insert(id);
        self.changed.insert(channel);
        Some(())
    }

    /// The receive has taken no message.
    pub fn withdraw(&mut self, id: ReceiveId) -> Option<()> {
        let receive = self.posted.remove(&id)?.receive;
        self.wildcards.remove(&(receive.comm, id));
        self.changed.extend(self.held_up.drain().chain(receive.channel()));
        self.channels.get_mut(&receive.channel()?)?.receives.remove(&id);
        Some(())
    }

    /// The receive has failed, and may or may not have taken a message.
    pub fn lose(&mut self, id: ReceiveId) {
        self.posted.get(&id).map(|posted| posted.receive.comm).into_iter().for_each(|comm| self.doubt(comm));
    }

    /// The pairs that have become known.
    pub fn take_pairs(&mut self) -> Vec<(Message, Receive)> {
        let mut pairs = Vec::new();
        for id in self.changed.drain().collect::<Vec<_>>() {
            pairs.extend(std::iter::from_fn(|| self.next_pair(id)));
            if self.channels.get(&id).is_some_and(|it| it.messages.is_empty() && it.receives.is_empty()) {
                self.channels.remove(&id);
            }
        }
        pairs
    }

    fn next_pair(&mut self, id @ (comm, source, tag): ChannelId) -> Option<(Message, Receive)> {
        let channel = self.channels.get_mut(&id).filter(|channel| !channel.messages.is_empty())?;
        let first =
            *channel.receives.first().filter(|first| self.posted.get(first).is_some_and(|it| it.is_complete))?;
        let could_take = |(_, (its, tags)): (_, &(Option<i32>, Option<i32>))| {
            its.is_none_or(|it| it == source) && tags.is_none_or(|it| it == tag)
        };
        if self.wildcards.range((comm, 0)..(comm, first)).any(could_take) {
            self.held_up.insert(id);
            return None;
        }
        channel.receives.remove(&first);
        let (message, posted) = (channel.messages.pop_front()?, self.posted.remove(&first)?);
        // Then some message has come without a note.
        if message.data.as_ref().zip(posted.bytes).is_some_and(|(data, bytes)| data.bytes != bytes) {
            self.doubt(comm);
            return None;
        }
        Some((message, posted.receive))
    }

    /// Those that are left when no more will come, in the order of their channels.
    pub fn take_unreceived(&mut self) -> Vec<Message> {
        let ids: BinaryHeap<ChannelId> = self.channels.keys().copied().collect();
        let channels = ids.into_sorted_vec().into_iter().filter_map(|id| self.channels.remove(&id));
        channels.flat_map(|channel| channel.messages.into_iter().skip(channel.receives.len())).collect()
    }
}
