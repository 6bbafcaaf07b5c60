//! Message counts, by thread, communicator, peer and tag.
//!
//! A tag is counted singly while the small table has room. After that it goes to a bucket, whose sums
//! still tell the tags of a few unreceived messages. Once a bucket exists, none of its tags gets a count
//! of its own any more, so a count of its own is always complete.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::channel::{Channel, Direction, SendRun, TagSums, Tags, bucket_of};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{CommRank, ObjectId};
use mpitask_protocol::snapshot::Loss;
use mpitask_protocol::traffic::Volume;

use crate::call::{RawCall, RawId, RawTransfer};
use crate::region::Region;
use crate::slots::{ByteMeter, ChannelSlot, LOGGED_RUNS, SendLog, SingleChannels};
use crate::table::{Slot, Table, add};

/// A channel whose messages vary in size is written at each send, and leaving it out would falsify a total.
const VOLUME_ATTEMPTS: usize = 256;
const DIRECTIONS: [Direction; 3] = [Direction::Sent, Direction::Received, Direction::Doubtful];
/// Set in every key, so that none is 0. In an envelope it only repeats the sign of the peer.
const OCCUPIED: u64 = 1 << 31;
const PRESENT: u64 = 1 << 16;

impl ByteMeter {
    /// The messages after the first `sent` have `bytes` each.
    fn resize(&self, sent: u64, bytes: u64) {
        add(&self.base, sent.wrapping_mul(self.each.load(Relaxed).wrapping_sub(bytes)), false);
        self.each.store(bytes, Relaxed);
    }

    fn read(&self, messages: u64) -> Volume {
        Volume { messages, bytes: self.base.load(Relaxed).wrapping_add(messages.wrapping_mul(self.each.load(Relaxed))) }
    }

    fn clear(&self) {
        self.base.store(0, Relaxed);
        self.each.store(0, Relaxed);
    }
}

impl SingleChannels {
    #[inline(always)]
    fn bounds(&self, id: ChannelId) -> impl Iterator<Item = (&AtomicU32, u32)> {
        self.highest.iter().zip([id.tag() as u32, id.comm().slot().unwrap_or(0) as u32])
    }

    #[inline(always)]
    fn find<'a>(&'a self, region: &'a Region, id: ChannelId) -> Option<&'a ChannelSlot> {
        self.bounds(id).all(|(highest, own)| own <= highest.load(Relaxed)).then(|| find(region, &self.table, id))?
    }

    fn place<'a>(&'a self, region: &'a Region, id: ChannelId) -> Option<&'a ChannelSlot> {
        place(region, &self.table, id)
            .inspect(|_| self.bounds(id).for_each(|(highest, own)| _ = highest.fetch_max(own, Relaxed)))
    }

    fn meter(&self, slot: &ChannelSlot) -> &ByteMeter {
        &self.meters[self.table.offset_of(slot) as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelId {
    owner: u64,
    envelope: u64,
}

impl ChannelId {
    #[inline(always)]
    pub fn new(thread: u8, direction: Direction, comm: RawId, transfer: &RawTransfer) -> Self {
        let owner = u64::from(comm.0) << 32 | PRESENT | (direction as u64) << 8 | u64::from(thread);
        Self { owner, envelope: transfer.envelope() }
    }

    #[inline(always)]
    fn key(self) -> u64 {
        (self.envelope ^ Self::spread(self.owner)) | OCCUPIED
    }

    /// Tags and communicators both count up from small numbers, and would otherwise cancel out in a key.
    #[inline(always)]
    fn spread(owner: u64) -> u64 {
        owner.wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    fn of_slot(slot: &ChannelSlot) -> Option<Self> {
        let owner = slot.owner.load(Acquire);
        let envelope = slot.key.load(Relaxed) ^ Self::spread(owner);
        (owner != 0).then_some(Self { owner, envelope: envelope & !OCCUPIED | (envelope << 1 & OCCUPIED) })
    }

    fn comm(self) -> RawId {
        RawId((self.owner >> 32) as u32)
    }

    fn direction(self) -> Option<Direction> {
        DIRECTIONS.get(usize::from((self.owner >> 8) as u8)).copied()
    }

    fn tag(self) -> i32 {
        (self.envelope >> 32) as i32
    }

    fn bucket(self) -> Self {
        Self { envelope: u64::from(bucket_of(self.tag())) << 32 | self.envelope & 0xffff_ffff, ..self }
    }
}

impl ChannelSlot {
    #[inline(always)]
    fn is(&self, id: ChannelId) -> bool {
        self.key.load(Relaxed) == id.key() && self.owner.load(Relaxed) == id.owner
    }

    #[inline(always)]
    fn add(&self, messages: i64) -> u64 {
        let sum = self.messages.load(Relaxed).wrapping_add_signed(messages);
        self.messages.store(sum, Release);
        sum
    }

    #[inline(always)]
    fn continues_run(&self, [origin, count, datatype]: [u64; 3]) -> bool {
        let run = &self.details.words;
        run[0].load(Relaxed) == origin && run[1].load(Relaxed) == count && run[2].load(Relaxed) == datatype
    }

    /// Says how many messages there were before.
    fn add_to_sums(&self, tag: i32, messages: i64, bytes: u64) -> i64 {
        let mut sums = TagSums(std::array::from_fn(|at| self.details.words[at].load(Relaxed) as i64));
        let before = sums.messages();
        sums.add(TagSums::of(tag), messages);
        self.add(1);
        let [count, sum, squares] = sums.0.map(|sum| sum as u64);
        let bytes = self.details.words[3].load(Relaxed).wrapping_add(bytes);
        self.details.write_words(self.messages.load(Relaxed), [count, sum, squares, bytes]);
        before
    }
}

/// The count of one channel, found once for many messages. It is good until its communicator is freed.
#[derive(Clone, Copy)]
pub struct Counter(&'static ChannelSlot);

impl Counter {
    #[inline(always)]
    pub fn add(self, messages: i64) {
        self.0.add(messages);
    }

    /// As [`Region::count_send`], for a send that is like the channel's last. Any other is not counted.
    #[inline(always)]
    pub fn continue_run(self, origin: u64, sent: &RawTransfer) -> Option<u64> {
        self.0.continues_run([origin, sent.count as u64, sent.datatype.0.into()]).then(|| self.0.add(1))
    }
}

fn find<'a, const SLOTS: usize, const FIRST: usize>(
    region: &'a Region,
    table: &'a Table<ChannelSlot, SLOTS, FIRST>,
    id: ChannelId,
) -> Option<&'a ChannelSlot> {
    region.find(table, id.key(), |slot| slot.is(id))
}

fn place<'a, const SLOTS: usize, const FIRST: usize>(
    region: &'a Region,
    table: &'a Table<ChannelSlot, SLOTS, FIRST>,
    id: ChannelId,
) -> Option<&'a ChannelSlot> {
    region.object_slot(id.comm().slot()?)?.has_channels.store(1, Release);
    let (_, slot) = region.place(table, id.key(), |slot| slot.try_claim(id.key(), true))?;
    slot.owner.store(id.owner, Release);
    Some(slot)
}

#[derive(Clone, Copy)]
enum FoundChannel<'a> {
    Single(&'a ChannelSlot),
    Bucket(&'a ChannelSlot),
}

impl SendLog {
    fn push(&self, id: ChannelId, [origin, count, datatype]: [u64; 3], [first, length, serial]: [u64; 3]) {
        let number = self.written.load(Relaxed).wrapping_add(1);
        let objects = datatype << 32 | u64::from(id.comm().0);
        self.runs[number as usize % LOGGED_RUNS]
            .write_words(number, [origin, objects, id.envelope, count, first, length, serial]);
        self.written.store(number, Release);
    }

    /// The words of each run, oldest first.
    fn logged(&self) -> impl Iterator<Item = [u64; 7]> {
        let newest = self.written.load(Acquire);
        (newest.saturating_sub(LOGGED_RUNS as u64 - 1).max(1)..=newest)
            .filter_map(|number| self.runs[number as usize % LOGGED_RUNS].read(|_, words| words))
    }

    /// Each run's call, first message, length and serial.
    fn runs(&self) -> impl Iterator<Item = (RawCall, [u64; 3])> {
        self.logged().filter_map(|[origin, objects, envelope, count, first, length, serial]| {
            Some((
                RawCall::from_parts(origin, RawId(objects as u32), objects >> 32, envelope, count, 0)?,
                [first, length, serial],
            ))
        })
    }
}

impl Region {
    /// `None` before the channel's first message, and if its tag is in a bucket.
    #[inline(always)]
    pub fn counter(&'static self, id: ChannelId) -> Option<Counter> {
        self.singles.find(self, id).map(Counter)
    }

    /// Adds to a count, or takes back.
    #[inline(always)]
    pub fn count(&self, id: ChannelId, messages: i64) {
        let home = self.singles.table.home(id.key());
        if home.is(id) { _ = home.add(messages) } else { self.count_elsewhere(id, messages) }
    }

    #[cold]
    #[inline(never)]
    fn count_elsewhere(&self, id: ChannelId, messages: i64) {
        match self.channel(id) {
            Some(FoundChannel::Single(slot)) => _ = slot.add(messages),
            Some(FoundChannel::Bucket(slot)) => _ = slot.add_to_sums(id.tag(), messages, 0),
            None => {}
        }
    }

    /// Counts a send, with its arguments, and gives the new count.
    #[inline(always)]
    pub fn count_send(&self, id: ChannelId, origin: u64, sent: &RawTransfer, serial: u64) -> u64 {
        let (count, datatype) = (sent.count as u64, u64::from(sent.datatype.0));
        let home = self.singles.table.home(id.key());
        if home.is(id) && home.continues_run([origin, count, datatype]) {
            home.add(1)
        } else {
            self.count_other_send(id, origin, count, datatype, serial)
        }
    }

    #[cold]
    #[inline(never)]
    fn count_other_send(&self, id: ChannelId, origin: u64, count: u64, datatype: u64, serial: u64) -> u64 {
        let (log, shape) = (self.send_logs.get(self.annex(), usize::from(id.owner as u8)), [origin, count, datatype]);
        let bytes = count.wrapping_mul(self.size_of(RawId(datatype as u32)));
        match self.channel(id) {
            Some(FoundChannel::Single(slot)) => {
                if !slot.continues_run(shape) {
                    let sent = slot.messages.load(Relaxed);
                    if let Some((began, [shape @ .., first])) = slot.details.read(|stamp, words| (stamp, words)) {
                        log.inspect(|log| log.push(id, shape, [first, sent.wrapping_sub(first).max(1), began]));
                    }
                    slot.details.clear();
                    self.singles.meter(slot).resize(sent, bytes);
                    slot.details.write_words(serial, [origin, count, datatype, sent]);
                }
                slot.add(1)
            }
            Some(FoundChannel::Bucket(slot)) => {
                let before = slot.add_to_sums(id.tag(), 1, bytes) as u64;
                log.inspect(|log| log.push(id, shape, [before, 0, serial]));
                before.wrapping_add(1)
            }
            None => 0,
        }
    }

    pub(crate) fn bytes_of(&self, transfer: &RawTransfer) -> u64 {
        (transfer.count.max(0) as u64).saturating_mul(self.size_of(transfer.datatype))
    }

    fn size_of(&self, datatype: RawId) -> u64 {
        match (datatype.slot(), datatype.as_type()) {
            (Some(slot), _) => self.object_slot(slot).map_or(0, |it| it.size.load(Relaxed)),
            (_, TypeRef::Predefined(predefined)) => predefined.size().max(0) as u64,
            _ => 0,
        }
    }

    #[inline(always)]
    fn channel(&self, id: ChannelId) -> Option<FoundChannel<'_>> {
        let (singles, buckets) = (&self.singles, &self.buckets);
        // Without a communicator there is nothing to match, and that loss has been counted.
        id.comm().slot()?;
        if let Some(slot) = singles.find(self, id) {
            return Some(FoundChannel::Single(slot));
        }
        find(self, buckets, id.bucket()).map(FoundChannel::Bucket).or_else(|| self.new_channel(id))
    }

    #[cold]
    #[inline(never)]
    fn new_channel(&self, id: ChannelId) -> Option<FoundChannel<'_>> {
        let found = (self.singles.place(self, id).map(FoundChannel::Single))
            .or_else(|| place(self, &self.buckets, id.bucket()).map(FoundChannel::Bucket));
        if found.is_none() {
            self.count_loss(Loss::Messages);
        }
        found
    }

    fn channel_slots(&self) -> impl Iterator<Item = FoundChannel<'_>> {
        let singles = self.singles.table.occupied(self.annex()).map(FoundChannel::Single);
        singles.chain(self.buckets.occupied(self.annex()).map(FoundChannel::Bucket))
    }

    fn used_send_logs(&self) -> impl Iterator<Item = &SendLog> {
        (0..self.threads().len()).map_while(|thread| self.send_logs.get(self.annex(), thread))
    }

    pub(crate) fn read_channels(&self, abi: Abi) -> Vec<Channel> {
        let run = |call: RawCall, [first, length, serial]: [u64; 3]| SendRun {
            call: call.interpret(abi),
            first: first as i64,
            length: length as i64,
            serial,
        };
        let mut logged: BTreeMap<(bool, ChannelId), Vec<SendRun>> = BTreeMap::new();
        for (thread, log) in (0..=u8::MAX).zip(self.used_send_logs()) {
            for (call, [first, length, serial]) in log.runs() {
                let id = ChannelId::new(thread, Direction::Sent, call.comm, &call.transfer);
                let key = if length == 0 { (true, id.bucket()) } else { (false, id) };
                logged.entry(key).or_default().push(run(call, [first, length.max(1), serial]));
            }
        }
        let read = |found: FoundChannel| {
            let (FoundChannel::Single(slot) | FoundChannel::Bucket(slot)) = found;
            let is_bucket = matches!(found, FoundChannel::Bucket(_));
            let id = ChannelId::of_slot(slot)?;
            let mut runs = logged.remove(&(is_bucket, id)).unwrap_or_default();
            let details = (0..4).find_map(|_| slot.details.read(|stamp, words| (stamp, words)));
            let tags = if is_bucket {
                let (_, [sums @ .., _]) = details?;
                Tags::Bucket { bucket: id.tag() as u8, sums: TagSums(sums.map(|sum| sum as i64)) }
            } else {
                let messages = slot.messages.load(Acquire);
                runs.extend(details.and_then(|(serial, [origin, count, datatype, first])| {
                    let call = RawCall::from_parts(origin, id.comm(), datatype, id.envelope, count, 0)?;
                    Some(run(call, [first, messages.wrapping_sub(first), serial]))
                }));
                Tags::One { tag: abi.tag(id.tag()), messages: messages as i64 }
            };
            let (comm, peer) = (ObjectId(id.comm().0), abi.peer(id.envelope as i32));
            Some(Channel { comm, thread: id.owner as u8, direction: id.direction()?, peer: peer.into(), tags, runs })
        };
        self.channel_slots().filter_map(read).collect()
    }

    /// The communicator, the peer and the volume of each channel of sends.
    pub(crate) fn sent_volumes(&self) -> impl Iterator<Item = (RawId, CommRank, Volume)> {
        self.channel_slots().filter_map(|found| {
            let (FoundChannel::Single(slot) | FoundChannel::Bucket(slot)) = found;
            let id = ChannelId::of_slot(slot).filter(|id| id.direction() == Some(Direction::Sent))?;
            let volume = |_, [messages, .., bytes]: [u64; 4]| match found {
                FoundChannel::Single(_) => self.singles.meter(slot).read(slot.messages.load(Acquire)),
                FoundChannel::Bucket(_) => Volume { messages, bytes },
            };
            let volume = (0..VOLUME_ATTEMPTS).find_map(|_| slot.details.read(volume))?;
            Some((id.comm(), CommRank(id.envelope as u32), volume))
        })
    }

    pub(crate) fn message_counts(&self) -> impl Iterator<Item = (RawId, CommRank, [u64; 2])> {
        self.channel_slots().filter_map(|found| {
            let (id, messages) = match found {
                FoundChannel::Single(slot) => (ChannelId::of_slot(slot)?, slot.messages.load(Acquire)),
                FoundChannel::Bucket(slot) => (ChannelId::of_slot(slot)?, slot.details.words[0].load(Relaxed)),
            };
            let counts = if id.direction()? == Direction::Sent { [messages, 0] } else { [0, messages] };
            Some((id.comm(), CommRank(id.envelope as u32), counts))
        })
    }

    /// The datatypes of the sends that are remembered.
    pub(crate) fn sent_datatypes(&self) -> impl Iterator<Item = RawId> {
        let logged = self.used_send_logs().flat_map(SendLog::logged);
        let current =
            self.singles.table.occupied(self.annex()).map(|slot| RawId(slot.details.words[2].load(Relaxed) as u32));
        current.chain(logged.map(|[_, objects, ..]| RawId((objects >> 32) as u32)))
    }

    pub(crate) fn has_channels(&self, comm: RawId) -> bool {
        comm.slot().and_then(|slot| self.object_slot(slot)).is_some_and(|it| it.has_channels.load(Acquire) != 0)
    }

    /// Makes room for others. No thread may use these communicators any more.
    pub(crate) fn forget_channels(&self, is_gone: impl Fn(RawId) -> bool) {
        for found @ (FoundChannel::Single(slot) | FoundChannel::Bucket(slot)) in self.channel_slots() {
            if ChannelId::of_slot(slot).is_some_and(|id| is_gone(id.comm())) {
                if let FoundChannel::Single(_) = found {
                    self.singles.meter(slot).clear();
                }
                slot.owner.store(0, Relaxed);
                slot.details.write_words(0, [0; 4]);
                slot.messages.store(0, Relaxed);
                slot.key.store(0, Release);
            }
        }
    }
}
