//! The counts of a rank's latest collectives that take one for each member.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use mpitask_protocol::ids::ObjectId;
use mpitask_protocol::member_counts::{AmountRun, Amounts, MemberCounts};

use crate::call::RawId;
use crate::region::Region;
use crate::slots::{COUNT_RECORD_WORDS, COUNT_RECORDS};

/// The communicator with the number of runs in each direction, the collective's number, and the two item sizes.
const HEADER: usize = 4;
const RUNS: usize = COUNT_RECORD_WORDS - HEADER;
/// A run has its bytes in these bits, and its members above them.
const BYTE_BITS: u32 = 40;
const MOST_BYTES: u64 = (1 << BYTE_BITS) - 1;

/// What a rank sends in a collective, or what it receives.
pub struct Side<I> {
    pub item_size: u64,
    /// Numbers of consecutive members, each with their bytes. `None` ends the list.
    pub amounts: I,
    /// The program has given an array, and not one count.
    pub is_array: bool,
}

/// Says how many of `words` it has filled.
fn write_runs(words: &[AtomicU64], amounts: impl Iterator<Item = (u32, u64)>) -> usize {
    let (mut used, mut current) = (0usize, (0u64, u64::MAX));
    for (members, bytes) in amounts.filter(|(members, _)| *members > 0) {
        let (members, bytes) = (u64::from(members), bytes.min(MOST_BYTES));
        if bytes == current.1 {
            current.0 += members;
        } else if used < words.len() {
            (used, current) = (used + 1, (members, bytes));
        } else {
            break;
        }
        words[used - 1].store(current.0 << BYTE_BITS | current.1, Relaxed);
    }
    used
}

impl Region {
    pub fn note_counts(
        &self,
        comm: RawId,
        number: u64,
        sent: Side<impl Iterator<Item = (u32, u64)>>,
        received: Side<impl Iterator<Item = (u32, u64)>>,
    ) {
        let stamp = self.member_counts.written.fetch_add(1, Relaxed).wrapping_add(1);
        self.member_counts.records[stamp as usize % COUNT_RECORDS].write(stamp, |words| {
            // One count makes at most three runs: none, some, and none again.
            let room = if received.is_array { RUNS / 2 } else { RUNS - 3 };
            let sent_runs = write_runs(&words[HEADER..HEADER + room], sent.amounts);
            let received_runs = write_runs(&words[HEADER + sent_runs..], received.amounts);
            let first = (received_runs as u64) << 48 | (sent_runs as u64) << 32 | u64::from(comm.0);
            let header = [first, number, sent.item_size, received.item_size];
            words.iter().zip(header).for_each(|(word, value)| word.store(value, Relaxed));
        });
    }

    /// The newest first, for as long as they are together no longer than one may be: each rank may have a count for each other.
    pub(crate) fn read_member_counts(&self) -> Vec<MemberCounts> {
        let read = |_, words: [u64; COUNT_RECORD_WORDS]| {
            let ([first, number, sent_size, received_size], runs) = words.split_first_chunk::<HEADER>()?;
            let (sent, rest) = runs.split_at_checked(usize::from((first >> 32) as u16))?;
            let run = |word: &u64| AmountRun { members: (word >> BYTE_BITS) as u32, bytes: word & MOST_BYTES };
            let amounts =
                |item_size: &u64, runs: &[u64]| Amounts { item_size: *item_size, runs: runs.iter().map(run).collect() };
            Some(MemberCounts {
                comm: ObjectId(*first as u32),
                number: *number,
                sent: amounts(sent_size, sent),
                received: amounts(received_size, rest.get(..(first >> 48) as usize)?),
            })
        };
        let (newest, mut total) = (self.member_counts.written.load(Acquire), 0);
        let records = (1..=newest).rev().take(COUNT_RECORDS);
        let records =
            records.filter_map(|stamp| self.member_counts.records[stamp as usize % COUNT_RECORDS].read(read)?);
        let fits = |counts: &MemberCounts| {
            total += counts.sent.runs.len() + counts.received.runs.len();
            total <= RUNS
        };
        records.take_while(fits).collect()
    }
}
