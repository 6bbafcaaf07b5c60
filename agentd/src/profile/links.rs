//! Counts a rank's messages with each peer that it trades large ones with, at the instants that are kept.
//!
//! Only a large message keeps a call waiting after the peer has done its part. The counts of both ends tell when that is so.

use mpitask_protocol::calls::{Kind, Role, Spec};
use mpitask_protocol::ids::{CommRank, ObjectId};
use mpitask_protocol::profile::{Link, Tallies};
use mpitask_protocol::ticks::Series;
use mpitask_shm::{RawCall, RawId, RawTransfer};

use super::sight::{Sight, recent_calls};

const LARGE_BYTES: u64 = 64 << 10;
/// As many as a cell has neighbours in three dimensions.
const MOST_LINKS: usize = 26;
/// The ring is searched at the first samples whose number is a power of two, and then at one in so many.
const SAMPLES_PER_SEARCH: u64 = 512;

/// Adds the peers of the large messages among the latest calls.
pub fn discover(links: &mut Vec<Link>, sight: &Sight, samples: u64, level: u8) {
    if !samples.is_power_of_two() && !samples.is_multiple_of(SAMPLES_PER_SEARCH) {
        return;
    }
    let calls = recent_calls(sight.thread, sight.present.0.serial).map(|(_, call)| call);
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
        _ => None,
    }
}

/// The messages that `call` posts, each as its peer, and the sends and receives. `None` if the call does not tell.
fn posted(call: &RawCall) -> Option<[(i32, [u64; 2]); 2]> {
    let (spec, peer) = (call.function.spec(), call.transfer.peer);
    match spec.kind {
        Kind::Start => None,
        _ if spec.persistent => Some(Default::default()),
        Kind::Probe if spec.has(Role::Message) => None,
        Kind::Recv | Kind::Sendrecv if peer < 0 || call.transfer.tag < 0 => None,
        Kind::Send => Some([(peer, [1, 0]), Default::default()]),
        Kind::Recv | Kind::Sendrecv => {
            Some([(peer, [0, 1]), call.second.map_or(Default::default(), |it| (it.peer, [1, 0]))])
        }
        _ => Some(Default::default()),
    }
}

/// The counts at the sample's instant, for each link. `None` if the calls since then cannot be taken off.
fn counts_at_instant(links: &[Link], sight: &Sight) -> Option<[[u64; 2]; MOST_LINKS]> {
    let mut sums = [[0u64; 2]; MOST_LINKS];
    let mut add = |comm: RawId, peer: CommRank, more: [u64; 2]| {
        if let Some(position) = links.iter().position(|link| (link.comm.0, link.peer) == (comm.0, peer)) {
            sums[position] = [0, 1].map(|side| sums[position][side].wrapping_add(more[side]));
        }
    };
    let (pulse, call) = sight.present;
    for serial in sight.pulse.serial..pulse.serial {
        let later = sight.thread.call(serial + 1)?;
        posted(&later)?
            .into_iter()
            .for_each(|(peer, more)| add(later.comm, CommRank(peer as u32), more.map(u64::wrapping_neg)));
    }
    if let Some(call) = call.filter(|_| pulse.inside)
        && let Some((peer, more)) = uncounted(&call)
    {
        add(call.comm, CommRank(peer as u32), more);
    }
    // A probe waits as a receive does. One that takes its message has been counted if it has returned.
    let has_returned = (pulse.serial, pulse.inside) != (sight.pulse.serial, true);
    let is_uncounted = |spec: &Spec| spec.kind == Kind::Probe && !(has_returned && spec.has(Role::Message));
    if let Some(probe) = sight.call.filter(|call| sight.pulse.inside && is_uncounted(call.function.spec())) {
        add(probe.comm, CommRank(probe.transfer.peer as u32), [0, 1]);
    }
    sight.region.message_counts().for_each(|(comm, peer, more)| add(comm, peer, more));
    Some(sums)
}

pub fn count(links: &mut [Link], sight: &Sight, tick: u64, most: usize) {
    if links.is_empty() {
        return;
    }
    let sums = counts_at_instant(links, sight);
    for (link, [sent, received]) in links.iter_mut().zip(sums.into_iter().flatten()) {
        link.tallies.add_instant(tick, most, Tallies::of(sent, received).pack());
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::calls::Function;
    use mpitask_protocol::channel::Direction;
    use mpitask_shm::{ChannelId, Mapping, create_region};

    use super::*;

    const COMM: RawId = RawId(1 << 16);
    const PEER: i32 = 3;
    const ANY_TAG: i32 = -1;

    /// The sends and receives with `PEER` inside the first of `calls`, each with its peer and tag. The daemon finds the thread
    /// inside the last, with `booked` messages.
    fn counts(calls: &[(&str, i32, i32)], booked: [i64; 2]) -> Option<[u64; 2]> {
        let (region, file) = create_region("test", None).unwrap();
        let mapping = Mapping::open(&file.try_clone_to_owned().unwrap().into()).unwrap();
        let ((index, slot), thread) = (region.claim_thread(1).unwrap(), mapping.threads().next().unwrap());
        let transfer = |peer, tag| RawTransfer { peer, tag, ..RawTransfer::ABSENT };
        let make = |(&(name, peer, tag), serial)| {
            let (function, transfer) = (Function::named(name).unwrap(), transfer(peer, tag));
            slot.write(serial, &RawCall { function, site: 1, comm: COMM, transfer, second: None, detail: 0 });
            slot.enter(serial);
            (thread.pulse(), thread.call(serial))
        };
        let states: Vec<_> = calls.iter().zip(1..).map(make).collect();
        for (direction, messages) in [Direction::Sent, Direction::Received].into_iter().zip(booked) {
            region.count(ChannelId::new(index, direction, COMM, &transfer(PEER, 0)), messages);
        }
        let ((pulse, call), present) = (states[0], states[states.len() - 1]);
        let sight = Sight { region: &mapping, thread, pulse, call, is_in_mpi: true, present, calls_made: 0 };
        let link = Link { comm: ObjectId(COMM.0), peer: CommRank(PEER as u32), tallies: Series::default() };
        Some(counts_at_instant(&[link], &sight)?[0])
    }

    #[test]
    fn the_call_in_progress_counts_once() {
        assert_eq!(counts(&[("MPI_Send", PEER, 0)], [4, 9]), Some([5, 9]));
        assert_eq!(counts(&[("MPI_Recv", PEER, 0)], [4, 9]), Some([4, 9]));
        assert_eq!(counts(&[("MPI_Recv", PEER, ANY_TAG)], [4, 9]), Some([4, 10]));
        assert_eq!(counts(&[("MPI_Probe", PEER, 0)], [4, 9]), Some([4, 10]));
    }

    #[test]
    fn calls_after_the_instant_do_not() {
        let calls = [("MPI_Send", PEER, 0), ("MPI_Irecv", PEER, 0), ("MPI_Isend", PEER + 1, 0), ("MPI_Send", PEER, 0)];
        assert_eq!(counts(&calls, [5, 10]), Some([5, 9]));
    }

    #[test]
    fn nothing_is_counted_if_one_of_them_hides_its_peer() {
        for later in [("MPI_Recv", -1, 0), ("MPI_Start", PEER, 0)] {
            assert_eq!(counts(&[("MPI_Send", PEER, 0), later], [5, 9]), None);
        }
    }
}
