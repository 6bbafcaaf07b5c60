//! The messages to one member of a communicator, and which of them its posted receives take.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Queue, Sending};
use super::posting::RelativeSender;
use super::state::MatchState;

/// Among more envelopes than this, a wildcard is not matched with one, which keeps the work linear.
const MOST_CANDIDATES: usize = 256;

/// What a receive accepts; `None` is a wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub source: Option<RelativeSender>,
    pub tag: Option<i32>,
}

/// A source, and a tag if it is known.
type Envelope = (RelativeSender, Option<i32>);

impl Pattern {
    pub fn may_accept(self, (source, tag): Envelope) -> bool {
        self.source.is_none_or(|wanted| wanted == source) && self.tag.zip(tag).is_none_or(|(wanted, tag)| wanted == tag)
    }

    /// The patterns that accept a message.
    fn all_of(source: RelativeSender, tag: i32) -> [Self; 4] {
        [(Some(source), Some(tag)), (Some(source), None), (None, Some(tag)), (None, None)]
            .map(|(source, tag)| Self { source, tag })
    }
}

pub struct Inbox<'a> {
    pub queues: BTreeMap<RelativeSender, Queue<'a>>,
    /// The receives of each pattern that have taken one of several messages, and how many there were.
    undecided: BTreeMap<Pattern, (i64, i64)>,
    doubts: BTreeSet<Pattern>,
    /// How many wildcards of each pattern were given the oldest message, though a later receive may have overtaken them.
    pub guesses: BTreeMap<Pattern, i64>,
}

fn total(candidates: &[(Envelope, i64)]) -> i64 {
    candidates.iter().fold(0, |sum, (_, messages)| sum.saturating_add(*messages))
}

impl<'a> Inbox<'a> {
    pub fn new(queues: BTreeMap<RelativeSender, Queue<'a>>, doubts: BTreeSet<Pattern>) -> Self {
        Self { queues, undecided: BTreeMap::new(), doubts, guesses: BTreeMap::new() }
    }

    pub fn has_any(&self, pattern: Pattern) -> bool {
        self.each_candidate(pattern).next().is_some()
    }

    fn each_candidate(&self, pattern: Pattern) -> impl Iterator<Item = (Envelope, i64)> {
        let sources =
            pattern.source.map_or(RelativeSender(i32::MIN)..=RelativeSender(i32::MAX), |source| source..=source);
        self.queues.range(sources).flat_map(move |(source, queue)| {
            queue.acceptable(pattern.tag).map(|(tag, messages)| ((*source, *tag), *messages))
        })
    }

    fn candidates(&self, pattern: Pattern) -> Vec<(Envelope, i64)> {
        self.each_candidate(pattern).collect()
    }

    /// Receives are posted in their order. `is_last` says that no receive has been posted after this one.
    pub fn post(&mut self, pattern: Pattern, is_last: bool) -> MatchState {
        if let Some((receives, messages)) = self.undecided.get_mut(&pattern) {
            *receives += 1;
            return if receives > messages { MatchState::Unmatched } else { MatchState::Unsure };
        }
        let candidates = self.candidates(pattern);
        if candidates.is_empty() {
            return MatchState::Unmatched;
        }
        let Some(envelope @ (source, tag)) = self.first_to_match(pattern, &candidates) else {
            self.undecided.insert(pattern, (1, total(&candidates)));
            return MatchState::Unsure;
        };
        let is_certain = self.is_certain(source, tag);
        let Some(queue) = self.queues.get_mut(&source) else { return MatchState::Unsure };
        if !is_last && candidates.iter().any(|(other, _)| *other != envelope && !queue.is_untouched(other.1)) {
            *self.guesses.entry(pattern).or_default() += 1;
        }
        if queue.take(tag) && is_certain { MatchState::Matched } else { MatchState::Unsure }
    }

    /// Whether no receive can have taken the message of an unfinished send. Ask before [`Self::close`].
    pub fn is_left_over(&self, source: RelativeSender, tag: i32, send: Sending) -> bool {
        let patterns = Pattern::all_of(source, tag);
        let undecided = patterns.iter().filter_map(|pattern| Some(self.undecided.get(pattern)?.0));
        let takers: i64 =
            undecided.chain(patterns.iter().filter_map(|pattern| self.guesses.get(pattern).copied())).sum();
        let is_left = |queue: &Queue| {
            queue.waiting.get(&Some(tag)).is_some_and(|waiting| queue.most_sent_after(tag, send) < waiting - takers)
        };
        self.queues.get(&source).is_some_and(is_left) && !patterns.iter().any(|it| self.doubts.contains(it))
    }

    /// MPI orders the messages of one sender, and no others.
    fn first_to_match(&self, pattern: Pattern, candidates: &[(Envelope, i64)]) -> Option<Envelope> {
        let ((source, _), _) = candidates.first().filter(|_| candidates.len() <= MOST_CANDIDATES)?;
        if let [(only @ (_, tag), _)] = candidates {
            return Some(*only).filter(|_| tag.is_some() || pattern.tag.is_none());
        }
        let queue = self.queues.get(source).filter(|_| candidates.iter().all(|((other, _), _)| other == source))?;
        let heads =
            candidates.iter().filter_map(|(envelope, _)| Some((*queue.batches(envelope.1).first()?, *envelope)));
        let (earliest, envelope) = heads.min_by_key(|(batch, _)| (batch.serial, batch.is_whole_run))?;
        (earliest.is_whole_run && queue.has_one_sender()).then_some(envelope)
    }

    /// After the last receive: those that could take any of some messages, and are enough, take them all.
    pub fn close(&mut self) {
        let mut undecided: Vec<_> = std::mem::take(&mut self.undecided).into_iter().collect();
        undecided.sort_by_key(|(pattern, _)| (pattern.source.is_none(), pattern.tag.is_none()));
        for (pattern, (receives, _)) in undecided {
            let candidates = self.candidates(pattern);
            if total(&candidates) > receives
                || pattern.tag.is_some() && candidates.iter().any(|((_, tag), _)| tag.is_none())
            {
                self.doubts.insert(pattern);
                continue;
            }
            for ((source, tag), _) in candidates {
                self.queues.get_mut(&source).map(|queue| queue.waiting.remove(&tag));
            }
        }
    }

    pub fn is_certain(&self, source: RelativeSender, tag: Option<i32>) -> bool {
        let is_open = |pattern: &Pattern| self.doubts.contains(pattern) || self.undecided.contains_key(pattern);
        match tag {
            Some(tag) => !Pattern::all_of(source, tag).iter().any(is_open),
            None => !self.doubts.iter().chain(self.undecided.keys()).any(|pattern| pattern.may_accept((source, tag))),
        }
    }

    pub fn most_waiting(&self, source: RelativeSender, tag: i32) -> i64 {
        total(&self.candidates(Pattern { source: Some(source), tag: Some(tag) }))
    }
}
