//! Matches a job's sends with its receives: which messages nobody has asked for, and which requests have
//! found their partner.
//!
//! Ranks are read one after another, so the answer is exact only for ranks that stand still.

mod accounts;
mod inbox;
mod ledger;

use std::collections::BTreeMap;

use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommId, CommRank, Peer, Tag};
use mpitask_protocol::snapshot::{Books, Call, Loss, Transfer};
use rustc_hash::FxHashSet;

use self::accounts::{Accounts, Entry, Pending};
use self::inbox::{Inbox, Pattern};
pub(crate) use self::ledger::tag_of;
use self::ledger::{Ledger, Sending};
use crate::job::Located;

/// One end of a message.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub at: Located<'a>,
    pub comm: &'a Communicator,
}

/// Equal messages that are sent, and that no receive has taken.
pub struct Unreceived<'a> {
    pub source: End<'a>,
    pub destination: End<'a>,
    /// `None` if it is no longer known.
    pub tag: Option<i32>,
    /// Likewise.
    pub sent_by: Option<Call>,
    pub messages: u64,
    /// False if a wildcard or an abandoned receive may have taken some.
    pub certain: bool,
    serial: u64,
}

/// Whether one half of an unfinished call has met its partner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Unmatched,
    /// It depends on what a wildcard took, or on the order of threads.
    Unsure,
    Matched,
}

/// `None` for a half that the call lacks, or whose partner's books are not to be had.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fates {
    pub send: Option<Fate>,
    pub receive: Option<Fate>,
}

impl Fates {
    pub fn is_matched(self) -> bool {
        self.send.or(self.receive).is_some() && self.send.into_iter().chain(self.receive).all(|it| it == Fate::Matched)
    }
}

#[derive(Default)]
pub struct Matching<'a> {
    /// By destination, source and, as far as it is known, the order of sending.
    pub unreceived: Vec<Unreceived<'a>>,
    /// Each sender and receiver between which more was received than sent.
    pub overdrawn: Vec<(End<'a>, End<'a>)>,
    /// For each process, those of its requests and then those of its threads.
    fates: Vec<Fates>,
    firsts: Vec<u32>,
    /// The source of each unreceived message, and its position, sorted.
    by_source: Vec<(usize, usize)>,
    /// Where other messages than those listed may be the unreceived ones.
    guessed: FxHashSet<(usize, CommId)>,
}

/// Counts that are known to be short would show messages that were received long ago.
pub(crate) fn has_complete_counts(books: &Books) -> bool {
    ![Loss::Messages, Loss::Threads, Loss::Damage, Loss::Unread].iter().any(|loss| books.losses.contains_key(loss))
}

fn pattern_of(transfer: &Transfer) -> Pattern {
    Pattern {
        source: if let Some(Peer::Rank(rank)) = transfer.peer { Some(rank) } else { None },
        tag: tag_of(transfer),
    }
}

impl<'a> Matching<'a> {
    pub fn of(processes: &[Located<'a>]) -> Self {
        let mut matching = Self::default();
        let complete = || processes.iter().copied().filter(|at| has_complete_counts(at.books()));
        let mut accounts = Accounts::open(complete());
        for books in processes.iter().map(Located::books) {
            matching.firsts.push(matching.fates.len() as u32);
            matching.fates.resize(matching.fates.len() + books.requests.len() + books.threads.len(), Fates::default());
        }
        complete().for_each(|at| accounts.enter(at, matching.firsts[at.position]));
        for (position, entries) in std::mem::take(&mut accounts.entries).into_iter().enumerate() {
            matching.settle(accounts.ends[position], &entries, &accounts);
        }
        matching.unreceived.sort_by_key(|it| (it.destination.at.position, it.source.at.position, it.serial));
        matching.by_source = matching.unreceived.iter().map(|it| it.source.at.position).zip(0..).collect();
        matching.by_source.sort_unstable();
        matching
    }

    pub fn of_request(&self, at: Located, position: usize) -> Fates {
        self.fates.get(self.firsts[at.position] as usize + position).copied().unwrap_or_default()
    }

    /// Those of the blocking call of the thread at `position` in the books.
    pub fn of_thread(&self, at: Located, position: usize) -> Fates {
        self.of_request(at, at.books().requests.len() + position)
    }

    pub fn unreceived_by(&self, at: Located) -> &[Unreceived<'a>] {
        let before = |position| self.unreceived.partition_point(|message| message.destination.at.position < position);
        &self.unreceived[before(at.position)..before(at.position + 1)]
    }

    pub fn unreceived_from(&self, at: Located) -> impl Iterator<Item = &Unreceived<'a>> + use<'_, 'a> {
        let before = |position| self.by_source.partition_point(|(source, _)| *source < position);
        self.by_source[before(at.position)..before(at.position + 1)]
            .iter()
            .map(|(_, position)| &self.unreceived[*position])
    }

    /// Whether a probe would find a message.
    pub fn of_probe(&self, at: Located, comm: &Communicator, probe: &Transfer) -> Fate {
        let pattern = pattern_of(probe);
        let is_found =
            |it: &Unreceived| it.source.comm.id == comm.id && pattern.may_accept((it.source.comm.rank, it.tag));
        let may_find = self.guessed.contains(&(at.position, comm.id)) || self.unreceived_by(at).iter().any(is_found);
        if may_find { Fate::Unsure } else { Fate::Unmatched }
    }

    fn settle(&mut self, destination: End<'a>, entries: &[Entry<'a>], accounts: &Accounts<'a>) {
        if entries.is_empty() {
            return;
        }
        let is_known = |source| accounts.peer(destination.comm, source).is_some();
        let mut inbox = fill_inbox(entries, is_known);
        let overdrawn = inbox.queues.iter().filter(|(_, queue)| queue.is_overdrawn);
        let senders = overdrawn.filter_map(|(source, _)| accounts.peer(destination.comm, *source));
        self.overdrawn.extend(senders.map(|sender| (sender, destination)));
        let receives = entries.iter().filter_map(|it| if let Entry::Receiving(it) = it { Some(*it) } else { None });
        let receives =
            receives.filter(|it| !it.is_cancelled && pattern_of(&it.call.transfer).source.is_none_or(is_known));
        let is_exact = self.post_receives(destination, &receives.collect::<Vec<_>>(), &mut inbox);
        if !is_exact {
            self.guessed.insert((destination.at.position, destination.comm.id));
        }

        let sends = entries.iter().filter_map(|entry| match entry {
            Entry::Sending(source, send) => Some((*source, tag_of(send.call.sent_half())?, send)),
            _ => None,
        });
        // A message that was withdrawn is still counted, and may be the one that is left over.
        let withdrawn: FxHashSet<_> =
            sends.clone().filter(|(.., send)| send.is_cancelled).map(|(source, ..)| source).collect();
        for (source, tag, send) in sends.clone() {
            let is_left_over =
                inbox.is_left_over(source, tag, send.sending) && (send.is_cancelled || !withdrawn.contains(&source));
            self.fates[send.index as usize].send = Some(if is_left_over { Fate::Unmatched } else { Fate::Unsure });
        }
        inbox.close();
        // Only as many of the latest sends can be unmatched as there are unreceived messages.
        let mut later: BTreeMap<(CommRank, i32), i64> = BTreeMap::new();
        for (source, tag, send) in sends.rev() {
            let (waiting, fate) = (inbox.most_waiting(source, tag), &mut self.fates[send.index as usize].send);
            let is_early =
                waiting == 0 || *later.entry((source, tag)).and_modify(|it| *it += 1).or_default() >= waiting;
            if is_early && *fate == Some(Fate::Unsure) {
                *fate = Some(Fate::Matched);
            }
        }
        self.list_unreceived(destination, &inbox, accounts);
    }

    /// Says whether it is known which receive took which message.
    fn post_receives(&mut self, destination: End, receives: &[Pending], inbox: &mut Inbox) -> bool {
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
            let fate = if had_any { inbox.post(pattern, is_last) } else { Fate::Unmatched };
            let is_shaky = fate == Fate::Unmatched && had_any && !(is_ordered && inbox.guesses.is_empty());
            self.fates[receive.index as usize].receive = Some(if is_shaky { Fate::Unsure } else { fate });
        }
        inbox.guesses.is_empty() && (is_ordered || !has_wildcard)
    }

    fn list_unreceived(&mut self, destination: End<'a>, inbox: &Inbox<'a>, accounts: &Accounts<'a>) {
        for (rank, queue) in inbox.queues.iter().filter(|(_, queue)| !queue.waiting.is_empty()) {
            let Some(source) = accounts.peer(destination.comm, *rank) else { continue };
            let batches =
                queue.waiting.keys().flat_map(|tag| queue.batches(*tag).into_iter().map(|batch| (*tag, batch)));
            self.unreceived.extend(batches.map(|(tag, batch)| Unreceived {
                serial: batch.serial,
                source,
                destination,
                tag,
                sent_by: batch.call.map(|call| Call { transfer: *call.sent_half(), second: None, ..*call }),
                messages: batch.messages as u64,
                certain: inbox.is_certain(*rank, tag),
            }));
        }
    }
}

fn fill_inbox<'a>(entries: &[Entry<'a>], is_known: impl Fn(CommRank) -> bool) -> Inbox<'a> {
    let mut ledgers: BTreeMap<CommRank, Ledger> = BTreeMap::new();
    let mut doubts = Vec::new();
    for entry in entries {
        match *entry {
            Entry::Sent(source, channel) => ledgers.entry(source).or_default().sent.push(channel),
            Entry::Sending(source, Pending { call, sending: Sending::Blocking { .. }, .. }) => {
                ledgers.entry(source).or_default().being_sent.push(call)
            }
            Entry::Sending(..) => {}
            Entry::Received(channel) => {
                let tag = if let Tags::One { tag: Tag::Value(tag), .. } = channel.tags { Some(tag) } else { None };
                let source = if let Peer::Rank(source) = channel.peer { Some(source) } else { None };
                match (channel.direction, source) {
                    (Direction::Received, Some(source)) => ledgers.entry(source).or_default().received.push(channel),
                    _ => doubts.push(Pattern { source, tag }),
                }
            }
            Entry::Receiving(receive) => {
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
