//! What a rank was doing at the instant of one sample.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Origin;
use mpitask_shm::{Mapping, Pulse, RawCall, ThreadReader};

use super::polls::PollingLoops;
use super::timer::Tick;

/// How much of a thread's liveliness outlasts a sample.
const MEMORY: f32 = 0.99;
/// After so many more calls, the ring still has those that made a wait's requests.
const FEW_CALLS: u64 = 4;
/// A search stays so near the latest call, since the thread is overwriting the far end of its ring.
const RING_REACH: u64 = 60;

pub struct Sight<'a> {
    pub region: &'a Mapping,
    pub thread: ThreadReader<'a>,
    pub pulse: Pulse,
    /// The call that the thread is in or after, unless it was overwritten as it was read.
    pub call: Option<RawCall>,
    pub is_in_mpi: bool,
    /// Of the thread when the daemon looked, which may be some calls later.
    pub present: (Pulse, Option<RawCall>),
    /// By all threads, since the process started.
    pub calls_made: u64,
}

impl Sight<'_> {
    /// The serial number of the sampled call. If a quick loop has overwritten that since, the latest of its like.
    pub fn serial_in_ring(&self) -> Option<u64> {
        let (own, latest) = (self.call.as_ref().map(origin)?, self.present.0.serial);
        let is_recent = latest.saturating_sub(self.pulse.serial) <= FEW_CALLS;
        is_recent.then_some(self.pulse.serial).or_else(|| latest_of(own, self.thread, latest))
    }
}

/// The calls up to serial number `last` that are still in the ring, each with its number.
pub fn recent_calls(thread: ThreadReader, last: u64) -> impl DoubleEndedIterator<Item = (u64, RawCall)> {
    (last.saturating_sub(RING_REACH)..=last).filter_map(move |serial| Some((serial, thread.call(serial)?)))
}

/// The highest serial number up to `last` of a call from `wanted`.
pub fn latest_of(wanted: Origin, thread: ThreadReader, last: u64) -> Option<u64> {
    recent_calls(thread, last).rfind(|(_, call)| origin(call) == wanted).map(|(serial, _)| serial)
}

pub fn origin(call: &RawCall) -> Origin {
    Origin { function: call.function, site: Site(call.site as u64) }
}

/// Follows the thread that has lately made calls most often. Another may wait in one call for the whole job, at no cost.
#[derive(Default)]
pub struct Observer {
    /// By slot: the thread's latest serial number, and how many recent samples found that changed.
    liveliness: Vec<(u64, f32)>,
    slot: usize,
    /// At the latest sample.
    pulse: Pulse,
    loops: PollingLoops,
}

impl Observer {
    pub fn tid(&self) -> u32 {
        self.pulse.tid
    }

    pub fn thread<'a>(&self, region: &'a Mapping) -> Option<ThreadReader<'a>> {
        region.threads().nth(self.slot)
    }

    pub fn look<'a>(&mut self, pid: u32, region: &'a Mapping, tick: Tick) -> Option<Sight<'a>> {
        let (mut liveliest, mut most, mut calls_made) = (None, -1.0, 0u64);
        for (slot, thread) in region.threads().enumerate() {
            self.liveliness.resize(self.liveliness.len().max(slot + 1), (0, 0.0));
            let (pulse, (serial, liveliness)) = (thread.pulse(), &mut self.liveliness[slot]);
            let has_moved = std::mem::replace(serial, pulse.serial) != pulse.serial;
            *liveliness = *liveliness * MEMORY + f32::from(has_moved);
            calls_made = calls_made.wrapping_add(pulse.serial);
            if pulse.tid != 0 && pulse.serial > 0 && *liveliness > most {
                // Read at once, while the entry is still in the ring.
                (liveliest, most) = (Some((slot, thread, pulse, thread.call(pulse.serial))), *liveliness);
            }
        }
        let (slot, thread, pulse, call) = liveliest?;
        self.slot = slot;
        let has_moved = std::mem::replace(&mut self.pulse, pulse) != pulse;
        let polls_in_vain = call.is_some_and(|call| self.loops.is_waiting(pid, pulse, origin(&call), tick));
        let is_in_mpi = pulse.inside || polls_in_vain;
        let mut sight = Sight { region, thread, pulse, call, is_in_mpi, present: (pulse, call), calls_made };
        // After the pulse, since the thread leaves its state before it moves on.
        if has_moved
            && let Some(past) = thread.state_at(tick.instant)
            && let Some(is_in_mpi) = self.loops.was_in_mpi(&past, origin(&past.call), pulse)
        {
            sight = Sight { pulse: past.pulse, call: Some(past.call), is_in_mpi, ..sight };
        }
        match (sight.call.map(|call| call.function.spec().kind), sight.pulse.inside) {
            (Some(Kind::Init | Kind::SessionInit), true) | (Some(Kind::Finalize), false) => None,
            _ => Some(sight),
        }
    }
}
