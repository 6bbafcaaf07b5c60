//! Counts a rank's messages with each peer that it trades large ones with, at the instants that are kept.
//!
//! Only a large message keeps a call waiting after the peer has done its part. The counts of both ends tell when that is so.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::{CommRank, ObjectId};
use mpitask_protocol::profile::{Link, Tallies};
use mpitask_protocol::ticks::Series;
use mpitask_shm::{RawCall, RawTransfer};

use super::sight::Sight;

const LARGE_BYTES: u64 = 64 << 10;
/// As many as a cell has neighbours in three dimensions.
const MOST_LINKS: usize = 26;
const RING_REACH: u64 = 56;
/// The ring is searched at the first samples whose number is a power of two, and then at one in so many.
const SAMPLES_PER_SEARCH: u64 = 512;

/// Adds the peers of the large messages among the latest calls.
pub fn discover(links: &mut Vec<Link>, sight: &Sight, samples: u64, level: u8) {
    if !samples.is_power_of_two() && !samples.is_multiple_of(SAMPLES_PER_SEARCH) {
        return;
    }
    let latest = sight.pulse.serial;
    let calls = (latest.saturating_sub(RING_REACH)..=latest).filter_map(|serial| sight.thread.call(serial));
    for call in calls.filter(|call| matches!(call.function.spec().kind, Kind::Send | Kind::Recv | Kind::Sendrecv)) {
        let is_large = |it: &RawTransfer| it.peer >= 0 && sight.region.bytes_of(it) >= LARGE_BYTES;
        for transfer in [call.transfer].into_iter().chain(call.second).filter(is_large) {
            let (comm, peer) = (ObjectId(call.comm.0), CommRank(transfer.peer as u32));
            if links.len() < MOST_LINKS && !links.iter().any(|link| (link.comm, link.peer) == (comm, peer)) {
                links.push(Link { comm, peer, tallies: Series { level, ..Series::default() } });
            }
        }
    }
}

/// What the books count only when `call` returns, if at all: its peer, and the sends and receives.
fn uncounted(call: &RawCall) -> Option<(i32, [u64; 2])> {
    match call.function.spec().kind {
        Kind::Send => Some((call.transfer.peer, [1, 0])),
        Kind::Sendrecv => Some((call.second?.peer, [1, 0])),
        Kind::Recv if call.transfer.tag < 0 => Some((call.transfer.peer, [0, 1])),
        Kind::Probe => Some((call.transfer.peer, [0, 1])),
        _ => None,
    }
}

pub fn count(links: &mut [Link], sight: &Sight, tick: u64, most: usize) {
    if links.is_empty() {
        return;
    }
    let in_progress = sight.call.filter(|_| sight.pulse.inside).and_then(|call| Some((call.comm, uncounted(&call)?)));
    let in_progress = in_progress.map(|(comm, (peer, more))| (comm, CommRank(peer as u32), more));
    let mut sums = [[0u64; 2]; MOST_LINKS];
    for (comm, peer, more) in sight.region.message_counts().chain(in_progress) {
        if let Some(position) = links.iter().position(|link| (link.comm.0, link.peer) == (comm.0, peer)) {
            sums[position] = [0, 1].map(|side| sums[position][side].wrapping_add(more[side]));
        }
    }
    for (link, [sent, received]) in links.iter_mut().zip(sums) {
        link.tallies.add_instant(tick, most, Tallies::of(sent, received).pack());
    }
}
