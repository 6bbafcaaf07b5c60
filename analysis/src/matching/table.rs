//! Works out the matching of a job, in a form that borrows nothing and so can be kept beside the processes.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::ids::{CommId, CommRank, ObjectId, Peer, Tag};
use mpitask_protocol::snapshot::{Books, Call, Loss, Transfer};
use rustc_hash::FxHashSet;

use super::accounts::{Accounts, MessageEnd, Pending, Posting};
use super::inbox::{Inbox, Pattern};
use super::ledger::{Ledger, Sending, tag_of};
use super::state::{MatchState, MatchStates};
use crate::process::Located;

/// A process by its position, and one of its communicators.
type EndId = (usize, ObjectId);

/// As `Unreceived`, with ids in the place of references.
pub struct StoredMessage {
    pub source: EndId,
    pub destination: EndId,
    pub tag: Option<i32>,
    pub sent_by: Option<Call>,
    pub messages: u64,
    pub certain: bool,
    serial: u64,
}

#[derive(Default)]
pub struct MatchTable {
    /// By destination, source and, as far as it is known, the order of sending.
    pub(super) unreceived: Vec<StoredMessage>,
    /// Each sender and receiver between which more was received than sent.
    pub(super) overdrawn: Vec<(EndId, EndId)>,
    /// For each process, those of its requests and then those of its threads.
    pub(super) match_states: Vec<MatchStates>,
    /// For each process, where its part of `match_states` begins.
    pub(super) firsts: Vec<u32>,
    /// The source of each unreceived message, and the message's position, sorted.
    pub(super) by_source: Vec<(usize, usize)>,
    /// Where other messages than those listed may be the unreceived ones.
    pub(super) guessed: FxHashSet<(usize, CommId)>,
}

/// Counts that are known to be short would show messages that were received long ago.
fn has_complete_counts(books: &Books) -> bool {
    ![Loss::Messages, Loss::Threads, Loss::Damage, Loss::Unread].iter().any(|loss| books.losses.contains_key(loss))
}

pub fn pattern_of(transfer: &Transfer) -> Pattern {
    Pattern {
        source: if let Some(Peer::Rank(rank)) = transfer.peer { Some(rank) } else { None },
        tag: tag_of(transfer),
    }
}

impl MatchTable {
    pub fn of(processes: &[Located]) -> Self {
        let mut table = Self::default();
        let complete = || processes.iter().copied().filter(|at| has_complete_counts(at.books()));
        let mut accounts = Accounts::open(complete());
        for books in processes.iter().map(Located::books) {
            table.firsts.push(table.match_states.len() as u32);
            table
                .match_states
                .resize(table.match_states.len() + books.requests.len() + books.threads.len(), MatchStates::default());
        }
        complete().for_each(|at| accounts.enter(at, table.firsts[at.position]));
        for (position, entries) in std::mem::take(&mut accounts.entries).into_iter().enumerate() {
            table.settle(accounts.ends[position], &entries, &accounts);
        }
        table.unreceived.sort_by_key(|it| (it.destination.0, it.source.0, it.serial));
        table.by_source = table.unreceived.iter().map(|it| it.source.0).zip(0..).collect();
        table.by_source.sort_unstable();
        table
    }

    fn settle<'a>(&mut self, destination: MessageEnd<'a>, entries: &[Posting<'a>], accounts: &Accounts<'a>) {
        if entries.is_empty() {
            return;
        }
        let is_known = |source| accounts.peer(destination.comm, source).is_some();
        let mut inbox = fill_inbox(entries, is_known);
        let overdrawn = inbox.queues.iter().filter(|(_, queue)| queue.is_overdrawn);
        let senders = overdrawn.filter_map(|(source, _)| accounts.peer(destination.comm, *source));
        self.overdrawn.extend(senders.map(|sender| (sender.id(), destination.id())));
        let receives = entries.iter().filter_map(|it| if let Posting::Receiving(it) = it { Some(*it) } else { None });
        let receives =
            receives.filter(|it| !it.is_cancelled && pattern_of(&it.call.transfer).source.is_none_or(is_known));
        let is_exact = self.post_receives(destination, &receives.collect::<Vec<_>>(), &mut inbox);
        if !is_exact {
            self.guessed.insert((destination.at.position, destination.comm.id));
        }

        let sends = entries.iter().filter_map(|entry| match entry {
            Posting::Sending(source, send) => Some((*source, tag_of(send.call.sent_half())?, send)),
            _ => None,
        });
        // A message that was withdrawn is still counted, and may be the one that is left over.
        let withdrawn: FxHashSet<_> =
            sends.clone().filter(|(.., send)| send.is_cancelled).map(|(source, ..)| source).collect();
        for (source, tag, send) in sends.clone() {
            let is_left_over =
                inbox.is_left_over(source, tag, send.sending) && (send.is_cancelled || !withdrawn.contains(&source));
            self.match_states[send.index as usize].send =
                Some(if is_left_over { MatchState::Unmatched } else { MatchState::Unsure });
        }
        inbox.close();
        // Only as many of the latest sends can be unmatched as there are unreceived messages.
        let mut later: BTreeMap<(CommRank, i32), i64> = BTreeMap::new();
        for (source, tag, send) in sends.rev() {
            let (waiting, match_state) =
                (inbox.most_waiting(source, tag), &mut self.match_states[send.index as usize].send);
            let is_early =
                waiting == 0 || *later.entry((source, tag)).and_modify(|it| *it += 1).or_default() >= waiting;
            if is_early && *match_state == Some(MatchState::Unsure) {
                *match_state = Some(MatchState::Matched);
            }
        }
        self.list_unreceived(destination, &inbox, accounts);
    }

    /// Returns whether it is known which receive took which message.
    fn post_receives(&mut self, destination: MessageEnd, receives: &[Pending], inbox: &mut Inbox) -> bool {
        // The books order neither threads nor the starts of persistent requests.
        let is_alone = destination.at.books().threads.len() == 1;
        let is_ordered =
            receives.len() <= 1 || is_alone && !receives.iter().any(|it| it.call.function.spec().persistent);
        let had_any: Vec<bool> = receives.iter().map(|it| inbox.has_any(pattern_of(&it.call.transfer))).collect();
        let mut has_wildcard = false;
        for (receive, had_any) in receives.iter().zip(had_any) {
            let pattern = pattern_of(&receive.call.transfer);
            has_wildcard |= pattern.source.is_none() || pattern.tag.is_none();
            let is_last = is_alone && matches!(receive.sending, Sending::Blocking { .. });
            let match_state = if had_any { inbox.post(pattern, is_last) } else { MatchState::Unmatched };
            let is_shaky = match_state == MatchState::Unmatched && had_any && !(is_ordered && inbox.guesses.is_empty());
            self.match_states[receive.index as usize].receive =
                Some(if is_shaky { MatchState::Unsure } else { match_state });
        }
        inbox.guesses.is_empty() && (is_ordered || !has_wildcard)
    }

    fn list_unreceived<'a>(&mut self, destination: MessageEnd<'a>, inbox: &Inbox<'a>, accounts: &Accounts<'a>) {
        for (rank, queue) in inbox.queues.iter().filter(|(_, queue)| !queue.waiting.is_empty()) {
            let Some(source) = accounts.peer(destination.comm, *rank) else { continue };
            let batches =
                queue.waiting.keys().flat_map(|tag| queue.batches(*tag).into_iter().map(|batch| (*tag, batch)));
            self.unreceived.extend(batches.map(|(tag, batch)| StoredMessage {
                serial: batch.serial,
                source: source.id(),
                destination: destination.id(),
                tag,
                sent_by: batch.call.map(|call| Call { transfer: *call.sent_half(), second: None, ..*call }),
                messages: batch.messages as u64,
                certain: inbox.is_certain(*rank, tag),
            }));
        }
    }
}

fn fill_inbox<'a>(entries: &[Posting<'a>], is_known: impl Fn(CommRank) -> bool) -> Inbox<'a> {
    let mut ledgers: BTreeMap<CommRank, Ledger> = BTreeMap::new();
    let mut doubts = BTreeSet::new();
    for entry in entries {
        match *entry {
            Posting::Sent(source, channel) => ledgers.entry(source).or_default().sent.push(channel),
            Posting::Sending(source, Pending { call, sending: Sending::Blocking { .. }, .. }) => {
                ledgers.entry(source).or_default().being_sent.push(call)
            }
            Posting::Sending(source, Pending { call, .. }) => {
                ledgers.entry(source).or_default().requested.extend(tag_of(call.sent_half()))
            }
            Posting::Received(channel) => {
                let tag = if let Tags::One { tag: Tag::Value(tag), .. } = channel.tags { Some(tag) } else { None };
                let source = if let Peer::Rank(source) = channel.peer { Some(source) } else { None };
                match (channel.direction, source) {
                    (Direction::Received, Some(source)) => ledgers.entry(source).or_default().received.push(channel),
                    _ => _ = doubts.insert(Pattern { source, tag }),
                }
            }
            // No count has it in it.
            Posting::Receiving(Pending { is_recovered: true, .. }) => {}
            Posting::Receiving(receive) => {
                doubts.extend(receive.is_cancelled.then(|| pattern_of(&receive.call.transfer)));
                if let Pattern { source: Some(source), tag: Some(tag) } = pattern_of(&receive.call.transfer) {
                    ledgers.entry(source).or_default().posted.push(tag);
                }
            }
        }
    }
    let queues = ledgers.into_iter().filter(|(source, _)| is_known(*source)).map(|(source, it)| (source, it.queue()));
    Inbox::new(queues.filter(|(_, queue)| !queue.waiting.is_empty() || queue.is_overdrawn).collect(), doubts)
}
