//! Matches what goes to one member of a communicator.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::ids::Tag;
use mpitask_protocol::snapshot::Call;
use rustc_hash::FxHashSet;

use super::inbox::{Inbox, Pattern};
use super::ledger::{Ledger, Sending, tag_of};
use super::posting::{Pending, Posting, RelativeSender};
use super::state::MatchState;

pub struct Settlement {
    /// For each posting.
    pub states: Vec<Option<MatchState>>,
    /// The senders from which more was received than sent.
    pub overdrawn: Vec<RelativeSender>,
    /// Whether it is known which receive took which message.
    pub is_exact: bool,
}

/// Equal messages from one source that no receive has taken.
pub struct Leftover {
    pub source: RelativeSender,
    pub tag: Option<i32>,
    pub sent_by: Option<Call>,
    pub messages: u64,
    pub certain: bool,
    pub serial: u64,
}

impl Settlement {
    /// `is_alone` says that the member has only one thread. The unreceived messages are added to `leftovers`.
    pub fn of(postings: &[Posting], is_alone: bool, leftovers: &mut Vec<Leftover>) -> Self {
        let (mut inbox, mut states) = (fill_inbox(postings), vec![None; postings.len()]);
        let overdrawn =
            inbox.queues.iter().filter(|(_, queue)| queue.is_overdrawn).map(|(source, _)| *source).collect();
        let is_exact = post_receives(postings, is_alone, &mut inbox, &mut states);
        judge_sends(postings, &mut inbox, &mut states);
        list_unreceived(&inbox, leftovers);
        Self { states, overdrawn, is_exact }
    }
}

fn pattern(source: Option<RelativeSender>, receive: &Pending) -> Pattern {
    Pattern { source, tag: tag_of(&receive.call.transfer) }
}

fn fill_inbox<'a>(postings: &[Posting<'a>]) -> Inbox<'a> {
    let mut ledgers: BTreeMap<RelativeSender, Ledger> = BTreeMap::new();
    let mut doubts = BTreeSet::new();
    for posting in postings {
        match *posting {
            Posting::Sent(source, channel) => ledgers.entry(source).or_default().sent.push(channel),
            Posting::Sending(source, Pending { call, sending: Sending::Blocking { .. }, .. }) => {
                ledgers.entry(source).or_default().being_sent.push(call)
            }
            Posting::Sending(source, Pending { call, .. }) => {
                ledgers.entry(source).or_default().requested.extend(tag_of(call.sent_half()))
            }
            Posting::Received(source, channel) => {
                let tag = if let Tags::One { tag: Tag::Value(tag), .. } = channel.tags { Some(tag) } else { None };
                match (channel.direction, source) {
                    (Direction::Received, Some(source)) => ledgers.entry(source).or_default().received.push(channel),
                    _ => _ = doubts.insert(Pattern { source, tag }),
                }
            }
            // No count has it in it.
            Posting::Receiving(_, Pending { is_recovered: true, .. }) => {}
            Posting::Receiving(source, receive) => {
                doubts.extend(receive.is_cancelled.then(|| pattern(source, &receive)));
                if let Pattern { source: Some(source), tag: Some(tag) } = pattern(source, &receive) {
                    ledgers.entry(source).or_default().posted.push(tag);
                }
            }
        }
    }
    let queues = ledgers.into_iter().map(|(source, ledger)| (source, ledger.queue()));
    Inbox::new(queues.filter(|(_, queue)| !queue.waiting.is_empty() || queue.is_overdrawn).collect(), doubts)
}

/// Returns whether it is known which receive took which message.
fn post_receives(postings: &[Posting], is_alone: bool, inbox: &mut Inbox, states: &mut [Option<MatchState>]) -> bool {
    let receives = postings.iter().enumerate().filter_map(|(index, posting)| match posting {
        Posting::Receiving(source, receive) if !receive.is_cancelled => {
            Some((index, receive, pattern(*source, receive), inbox.has_any(pattern(*source, receive))))
        }
        _ => None,
    });
    let receives: Vec<_> = receives.collect();
    // The books order neither threads nor the starts of persistent requests.
    let is_ordered =
        receives.len() <= 1 || is_alone && !receives.iter().any(|(_, it, ..)| it.call.function.spec().persistent);
    let mut has_wildcard = false;
    for (index, receive, pattern, had_any) in receives {
        has_wildcard |= pattern.source.is_none() || pattern.tag.is_none();
        let is_last = is_alone && matches!(receive.sending, Sending::Blocking { .. });
        let match_state = if had_any { inbox.post(pattern, is_last) } else { MatchState::Unmatched };
        let is_shaky = match_state == MatchState::Unmatched && had_any && !(is_ordered && inbox.guesses.is_empty());
        states[index] = Some(if is_shaky { MatchState::Unsure } else { match_state });
    }
    inbox.guesses.is_empty() && (is_ordered || !has_wildcard)
}

/// Closes the inbox.
fn judge_sends(postings: &[Posting], inbox: &mut Inbox, states: &mut [Option<MatchState>]) {
    let sends = postings.iter().enumerate().filter_map(|(index, posting)| match posting {
        Posting::Sending(source, send) => Some((index, *source, tag_of(send.call.sent_half())?, send)),
        _ => None,
    });
    // A message that was withdrawn is still counted, and may be the one that is left over.
    let withdrawn: FxHashSet<_> =
        sends.clone().filter(|(.., send)| send.is_cancelled).map(|(_, source, ..)| source).collect();
    for (index, source, tag, send) in sends.clone() {
        let is_left_over =
            inbox.is_left_over(source, tag, send.sending) && (send.is_cancelled || !withdrawn.contains(&source));
        states[index] = Some(if is_left_over { MatchState::Unmatched } else { MatchState::Unsure });
    }
    inbox.close();
    // Only as many of the latest sends can be unmatched as there are unreceived messages.
    let mut later: BTreeMap<(RelativeSender, i32), i64> = BTreeMap::new();
    for (index, source, tag, _) in sends.rev() {
        let waiting = inbox.most_waiting(source, tag);
        let is_early = waiting == 0 || *later.entry((source, tag)).and_modify(|it| *it += 1).or_default() >= waiting;
        if is_early && states[index] == Some(MatchState::Unsure) {
            states[index] = Some(MatchState::Matched);
        }
    }
}

fn list_unreceived(inbox: &Inbox, leftovers: &mut Vec<Leftover>) {
    for (source, queue) in &inbox.queues {
        let batches = queue.waiting.keys().flat_map(|tag| queue.batches(*tag).into_iter().map(|batch| (*tag, batch)));
        leftovers.extend(batches.map(|(tag, batch)| Leftover {
            source: *source,
            tag,
            sent_by: batch.call.map(|call| Call { transfer: *call.sent_half(), second: None, ..*call }),
            messages: batch.messages as u64,
            certain: inbox.is_certain(*source, tag),
            serial: batch.serial,
        }));
    }
}
