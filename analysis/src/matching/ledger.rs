//! The messages from one process to another on one communicator: from both sides' counts, how many of
//! each tag are unreceived, and what they are.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use mpitask_protocol::channel::{Channel, SendRun, TagSums, Tags, bucket_of};
use mpitask_protocol::ids::Tag;
use mpitask_protocol::snapshot::{Call, Transfer};

#[derive(Default)]
pub struct Ledger<'a> {
    pub sent: Vec<&'a Channel>,
    pub received: Vec<&'a Channel>,
    /// Blocking sends, which are counted only when they return.
    pub being_sent: Vec<&'a Call>,
    /// The tags of receives that were counted when posted, and are not complete.
    pub posted: Vec<i32>,
    /// The tags of nonblocking sends that are not complete.
    pub requested: Vec<i32>,
}

/// What tells where an unfinished send stands among the messages of its envelope.
#[derive(Clone, Copy)]
pub enum Sending {
    Request { ordinal: u32 },
    Blocking { slot: u8 },
}

pub fn tag_of(transfer: &Transfer) -> Option<i32> {
    if let Some(Tag::Value(tag)) = transfer.tag { Some(tag) } else { None }
}

/// One side's channels, by what they count.
#[derive(Default)]
struct ChannelCounts<'a> {
    single: BTreeMap<i32, Vec<(&'a Channel, i64)>>,
    buckets: BTreeMap<u8, Vec<(&'a Channel, TagSums)>>,
}

impl<'a> ChannelCounts<'a> {
    fn new(channels: &[&'a Channel]) -> Self {
        let mut side = Self::default();
        for channel in channels {
            match channel.tags {
                Tags::One { tag: Tag::Value(tag), messages } => {
                    side.single.entry(tag).or_default().push((channel, messages))
                }
                Tags::Bucket { bucket, sums } => side.buckets.entry(bucket).or_default().push((channel, sums)),
                Tags::One { .. } => {}
            }
        }
        side
    }

    fn singles(&self, tag: i32) -> &[(&'a Channel, i64)] {
        self.single.get(&tag).map_or(&[], Vec::as_slice)
    }

    /// The buckets that may hold `tag`: those of threads that do not count it singly.
    fn hiding(&self, tag: i32) -> impl Iterator<Item = (&'a Channel, TagSums)> {
        let buckets = self.buckets.get(&bucket_of(tag)).into_iter().flatten().copied();
        buckets.filter(move |(bucket, _)| self.singles(tag).iter().all(|(single, _)| single.thread != bucket.thread))
    }
}

/// The unreceived messages of a [`Ledger`].
pub struct Queue<'a> {
    /// How many there are of each tag; under `None`, of tags that are no longer known.
    pub waiting: BTreeMap<Option<i32>, i64>,
    /// A bit for each bucket that has messages whose tags are no longer known.
    blurred_buckets: u64,
    /// More of some tag were received than sent.
    pub is_overdrawn: bool,
    sent: ChannelCounts<'a>,
    senders: usize,
    being_sent: Vec<&'a Call>,
}

impl<'a> Ledger<'a> {
    /// As if none of the posted receives had taken a message yet.
    pub fn queue(self) -> Queue<'a> {
        let (sent, received) = (ChannelCounts::new(&self.sent), ChannelCounts::new(&self.received));
        let mut balance: BTreeMap<i32, i64> = BTreeMap::new();
        let mut blurred: BTreeMap<u8, TagSums> = BTreeMap::new();
        for (side, sign) in [(&sent, 1), (&received, -1)] {
            for (tag, channels) in &side.single {
                let sum = balance.entry(*tag).or_default();
                channels.iter().for_each(|(_, messages)| *sum = sum.wrapping_add(messages.wrapping_mul(sign)));
            }
            for (bucket, channels) in &side.buckets {
                channels.iter().for_each(|(_, sums)| blurred.entry(*bucket).or_default().add(*sums, sign));
            }
        }
        for tag in self.being_sent.iter().filter_map(|call| tag_of(call.sent_half())).chain(self.posted.iter().copied())
        {
            let sum = balance.entry(tag).or_default();
            *sum = sum.wrapping_add(1);
        }

        let senders = self.sent.iter().map(|channel| channel.thread).collect::<BTreeSet<_>>().len();
        let mut queue = Queue {
            waiting: BTreeMap::new(),
            blurred_buckets: 0,
            is_overdrawn: false,
            sent,
            senders,
            being_sent: self.being_sent,
        };
        let is_hidden = |queue: &Queue, tag| queue.sent.hiding(tag).chain(received.hiding(tag)).next().is_some();
        for (tag, messages) in balance {
            if is_hidden(&queue, tag) {
                blurred.entry(bucket_of(tag)).or_default().add(TagSums::of(tag), messages);
            } else {
                queue.add(Some(tag), messages);
            }
        }
        queue.is_overdrawn |= blurred.values().any(|sums| sums.messages() < 0);
        blurred.retain(|_, sums| sums.messages() > 0);
        let by_bucket = |tags: Vec<i32>| {
            tags.into_iter()
                .filter(|tag| !blurred.is_empty() && is_hidden(&queue, *tag))
                .into_group_map_by(|tag| bucket_of(*tag))
        };
        let unfinished = [self.posted, self.requested].map(by_bucket);
        for (bucket, sums) in blurred {
            let guesses = unfinished.iter().filter_map(|tags| tags.get(&bucket)).map(Vec::as_slice);
            let tags = [&[][..]].into_iter().chain(guesses).find_map(|guess| corrected(guess, sums));
            match tags.or_else(|| corrected(&queue.latest_tags(bucket, sums)?, sums)) {
                Some(tags) => tags.into_iter().for_each(|(tag, messages)| queue.add(Some(tag), messages)),
                None => {
                    queue.add(None, sums.messages());
                    queue.blurred_buckets |= 1u64.checked_shl(bucket.into()).unwrap_or(u64::MAX);
                }
            }
        }
        queue
    }
}

/// How many messages of each tag have these `sums`, if they are those of `guess` but for some of one tag.
fn corrected(guess: &[i32], mut sums: TagSums) -> Option<BTreeMap<i32, i64>> {
    guess.iter().for_each(|tag| sums.add(TagSums::of(*tag), -1));
    let correction = if sums == TagSums::default() { None } else { Some((sums.only_tag()?, sums.messages())) };
    let mut tags = BTreeMap::new();
    for (tag, messages) in guess.iter().map(|tag| (*tag, 1)).chain(correction) {
        tags.entry(tag).and_modify(|sum: &mut i64| *sum = sum.saturating_add(messages)).or_insert(messages);
    }
    tags.values().all(|messages| *messages >= 0).then_some(tags)
}

impl<'a> Queue<'a> {
    /// The messages that a receive of `tag` may take, by their tags. `None` is a wildcard, and a tag that is not known.
    pub fn acceptable(&self, tag: Option<i32>) -> impl Iterator<Item = (&Option<i32>, &i64)> {
        let tags = tag.map_or(Some(i32::MIN)..=Some(i32::MAX), |tag| Some(tag)..=Some(tag));
        let may_be_blurred = tag.is_none_or(|tag| self.blurred_buckets >> bucket_of(tag) & 1 == 1);
        self.waiting.range(tags).chain(self.waiting.get_key_value(&None).filter(|_| may_be_blurred))
    }

    fn add(&mut self, tag: Option<i32>, messages: i64) {
        self.is_overdrawn |= messages < 0;
        if messages > 0 {
            let waiting = self.waiting.entry(tag).or_default();
            *waiting = waiting.saturating_add(messages);
        }
    }

    /// The tags of the latest sends in `bucket`, if those have exactly the sums of the unreceived.
    fn latest_tags(&self, bucket: u8, sums: TagSums) -> Option<Vec<i32>> {
        let logged = self.sent.buckets.get(&bucket)?.iter().flat_map(|(channel, _)| &channel.runs).map(|run| &run.call);
        let tags = logged.chain(self.being_sent.iter().copied()).rev().filter_map(|call| tag_of(call.sent_half()));
        let latest: Vec<i32> = tags.filter(|tag| bucket_of(*tag) == bucket).take(sums.messages() as usize).collect();
        let mut theirs = TagSums::default();
        latest.iter().for_each(|tag| theirs.add(TagSums::of(*tag), 1));
        (theirs == sums).then_some(latest)
    }

    /// Whether one thread sent them all, so that their serial numbers give their order.
    pub fn has_one_sender(&self) -> bool {
        self.senders <= 1
    }

    /// Each thread's count that may include messages of `tag`.
    fn counts(&self, tag: i32) -> impl Iterator<Item = (&'a Channel, i64)> {
        let hiding = self.sent.hiding(tag).map(|(channel, sums)| (channel, sums.messages()));
        self.sent.singles(tag).iter().copied().chain(hiding)
    }

    /// The most messages of `tag` that can have been sent after that of an unfinished send.
    pub fn most_sent_after(&self, tag: i32, send: Sending) -> i64 {
        let blocking = self.being_sent.iter().filter(|call| tag_of(call.sent_half()) == Some(tag)).count() as i64;
        let others = |slot| self.counts(tag).filter(move |(channel, _)| Some(channel.thread) != slot);
        let sum = |slot| others(slot).fold(blocking - 1, |sum, (_, messages)| sum.saturating_add(messages));
        match (send, self.counts(tag).next(), self.counts(tag).count()) {
            (Sending::Request { ordinal }, Some((_, messages)), 1) => {
                i64::from((messages as u32).wrapping_sub(ordinal)) + blocking
            }
            (Sending::Request { .. }, ..) => sum(None),
            (Sending::Blocking { slot }, ..) => sum(Some(slot)),
        }
    }

    /// Whether no message of `tag` has ever been received.
    pub fn is_untouched(&self, tag: Option<i32>) -> bool {
        let sent = |tag| self.most_sent_after(tag, Sending::Request { ordinal: 0 });
        tag.is_some_and(|known| self.counts(known).count() <= 1 && self.waiting.get(&tag) >= Some(&sent(known)))
    }

    /// Takes the earliest message of `tag`, if there is one.
    pub fn take(&mut self, tag: Option<i32>) -> bool {
        let Some(waiting) = self.waiting.get_mut(&tag) else { return false };
        *waiting -= 1;
        if *waiting == 0 {
            self.waiting.remove(&tag);
        }
        true
    }

    /// What is known of the unreceived messages of `tag`, oldest first. Messages with one envelope do not
    /// overtake each other, so they are the last that were sent.
    pub fn batches(&self, tag: Option<i32>) -> Vec<Batch<'a>> {
        let mut left = self.waiting.get(&tag).copied().unwrap_or(0);
        let mut batches = Vec::new();
        for run in tag.map(|tag| self.latest_runs(tag)).unwrap_or_default() {
            let messages = run.messages.min(left);
            if messages > 0 {
                batches.push(Batch { messages, is_whole_run: run.is_whole_run && messages == run.messages, ..run });
                left -= messages;
            }
        }
        batches.extend((left > 0).then_some(Batch { call: None, messages: left, serial: 0, is_whole_run: false }));
        batches.reverse();
        batches
    }

    /// Newest first, as far back as there is no gap.
    fn latest_runs(&self, tag: i32) -> Vec<Batch<'a>> {
        let has_tag = |call: &&Call| tag_of(call.sent_half()) == Some(tag);
        let blocking = |call| Batch { call: Some(call), messages: 1, serial: u64::MAX, is_whole_run: true };
        let mut runs: Vec<Batch> = self.being_sent.iter().copied().filter(has_tag).map(blocking).collect();

        let channels: Vec<_> = self.counts(tag).collect();
        let mut logged = Vec::new();
        for (channel, messages) in &channels {
            let mut end = *messages;
            let follows = |run: &&SendRun| std::mem::replace(&mut end, run.first) == run.first.wrapping_add(run.length);
            let unbroken = channel.runs.iter().rev().filter(|run| run.length > 0).take_while(follows);
            let batch = |run: &'a SendRun| Batch {
                call: Some(&run.call),
                messages: run.length,
                serial: run.serial,
                is_whole_run: true,
            };
            logged.extend(unbroken.filter(|run| has_tag(&&run.call)).map(batch));
            // Which of several threads sent last is unknown, unless it makes no difference.
            let is_uniform =
                || logged.iter().all(|run| run.call.map(|it| it.transfer) == logged[0].call.map(|it| it.transfer));
            if channels.len() > 1 && (end != 0 || !is_uniform()) {
                return runs;
            }
        }
        runs.extend(logged.into_iter().map(|run| Batch { is_whole_run: channels.len() == 1, ..run }));
        runs
    }
}

/// Consecutive messages with the same arguments.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// `None` if the sender no longer remembers it.
    pub call: Option<&'a Call>,
    pub messages: i64,
    /// The sender's serial number at the first of them if `is_whole_run`, and otherwise an earlier one.
    pub serial: u64,
    pub is_whole_run: bool,
}
