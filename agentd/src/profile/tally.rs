//! Adds up one rank's samples, in bounded memory.

use std::num::NonZeroU8;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::profile::{Glimpse, Partners, Profile, SampledCall};
use mpitask_protocol::snapshot::Origin;
use mpitask_protocol::ticks::Series;
use mpitask_shm::{RawCall, ThreadReader};

use super::sight::{Sight, latest_of, origin};
use super::timer::Tick;
use super::usage::UsageReading;
use super::{links, partners};

const TIMELINE_BLOCKS: usize = 64;
const MOST_NEXT_CALLS: usize = 4;
/// Searching the ring costs more than the rest of a sample. It is done at each of a call's first few, and then at one in so many.
const SAMPLES_PER_SEARCH: u64 = 16;

#[derive(Default)]
pub struct Tally {
    /// All but the timeline.
    counts: Profile,
    /// For each call: its origin, which each sample searches for, and its samples plus those of the calls whose place it has taken.
    /// The lightest makes way for a new one.
    weights: Vec<(Origin, u64)>,
    /// In each block: all samples, and those at work.
    timeline: Series<[u32; 2]>,
    first_calls_made: u64,
    stretch: Option<OpenStretch>,
    pub first_usage: Option<UsageReading>,
}

/// A time outside MPI whose end has not been seen yet.
struct OpenStretch {
    /// Of the call before it.
    position: usize,
    tid: u32,
    serial: u64,
    samples: u64,
}

fn is_search_due(samples: u64) -> bool {
    samples <= SAMPLES_PER_SEARCH || samples.is_multiple_of(SAMPLES_PER_SEARCH)
}

/// Of an address, only the offset in its page is the same on all ranks.
fn collective_hash(call: &RawCall) -> Option<NonZeroU8> {
    let hash = ((call.detail >> 8) + (call.site as u64 & 0xfff)) % 255 + 1;
    NonZeroU8::new(hash as u8).filter(|_| call.function.spec().is_collective())
}

/// The call that has lately followed `call`.
fn usual_next(call: Origin, thread: ThreadReader) -> Option<RawCall> {
    thread.call(latest_of(call, thread, thread.pulse().serial.checked_sub(1)?)? + 1)
}

impl Tally {
    pub fn samples(&self) -> u64 {
        self.counts.samples
    }

    pub fn count(&mut self, sight: &Sight, abi: Abi, world_size: u32, tick: Tick) {
        if self.samples() == 0 {
            (self.first_calls_made, self.counts.instants.level) = (sight.calls_made, tick.level);
        }
        let is_in_file = sight.is_in_mpi && sight.call.is_some_and(|call| call.function.spec().uses_file_alone());
        let is_working = !sight.is_in_mpi || is_in_file;
        let counts = &mut self.counts;
        counts.samples += 1;
        counts.seconds += tick.seconds;
        counts.in_mpi += u64::from(sight.is_in_mpi);
        counts.in_files += u64::from(is_in_file);
        counts.calls_made = sight.calls_made.saturating_sub(self.first_calls_made);
        let sum = |a: [u32; 2], b: [u32; 2]| [a[0].saturating_add(b[0]), a[1].saturating_add(b[1])];
        self.timeline.add_to_sum(tick.number, TIMELINE_BLOCKS, [1, is_working.into()], sum);

        self.end_stretch(sight);
        let call = sight.call.map(|call| self.count_call(&call, sight, abi) as u8);
        let glimpse = Glimpse { is_working, call, collective: sight.call.as_ref().and_then(collective_hash) };
        let most = Profile::instants_to_keep(world_size);
        let Profile { instants, links, samples, .. } = &mut self.counts;
        links::discover(links, sight, *samples, instants.level);
        if instants.add_instant(tick.number, most, glimpse.pack()) {
            links::count(links, sight, tick.number, most);
        }
    }

    /// Gives the call's position.
    fn count_call(&mut self, call: &RawCall, sight: &Sight, abi: Abi) -> usize {
        let (position, serial) = (self.position(origin(call)), sight.pulse.serial);
        let sampled = &mut self.counts.calls[position];
        self.weights[position].1 += 1;
        if sight.is_in_mpi {
            sampled.inside += 1;
            if is_search_due(sampled.inside)
                && let Some(serial) = sight.serial_in_ring()
            {
                sampled.partners = partners::of_current(call, serial, sight.thread, abi).and(sampled.partners.clone());
            }
        } else {
            sampled.after += 1;
            self.stretch.get_or_insert(OpenStretch { position, tid: sight.pulse.tid, serial, samples: 0 }).samples += 1;
        }
        position
    }

    fn end_stretch(&mut self, Sight { thread, pulse, is_in_mpi, .. }: &Sight) {
        let is_over = |it: &mut OpenStretch| *is_in_mpi || (it.tid, it.serial) != (pulse.tid, pulse.serial);
        let Some(stretch) = self.stretch.take_if(is_over).filter(|stretch| stretch.tid == pulse.tid) else { return };
        let before = &mut self.counts.calls[stretch.position];
        // A quick loop has overwritten the call since the last sample.
        let usual =
            || (before.next.is_empty() || is_search_due(before.after)).then(|| usual_next(before.origin, *thread))?;
        let Some(next) = thread.call(stretch.serial + 1).or_else(usual).as_ref().map(origin) else { return };
        match before.next.iter_mut().find(|(known, _)| *known == next) {
            Some((_, samples)) => *samples += stretch.samples,
            None => {
                before.next.sort_by_key(|(_, samples)| std::cmp::Reverse(*samples));
                before.next.truncate(MOST_NEXT_CALLS - 1);
                before.next.push((next, stretch.samples));
            }
        }
    }

    fn position(&mut self, origin: Origin) -> usize {
        let Profile { calls, instants, .. } = &mut self.counts;
        if let Some(position) = self.weights.iter().position(|(known, _)| *known == origin) {
            return position;
        }
        let new = SampledCall::new(origin, Partners::Nobody);
        if calls.len() < Glimpse::CALLS {
            calls.push(new);
            self.weights.push((origin, 0));
            return calls.len() - 1;
        }
        let lightest = (0..calls.len()).min_by_key(|position| self.weights[*position].1).unwrap_or(0);
        (calls[lightest], self.weights[lightest].0) = (new, origin);
        self.stretch = None;
        for word in &mut instants.values {
            if let Some(glimpse) = Glimpse::unpack(*word).filter(|glimpse| glimpse.call == Some(lightest as u8)) {
                *word = Glimpse { call: None, ..glimpse }.pack();
            }
        }
        lightest
    }

    pub fn profile(&self) -> Profile {
        let percent = |[all, working]: &[u32; 2]| match *all {
            0 => 0,
            all => (f64::from(*working) * 100.0 / f64::from(all)).round() as u8 + 1,
        };
        let Series { level, first, ref values } = self.timeline;
        Profile {
            timeline: Series { level, first, values: values.iter().map(percent).collect() },
            ..self.counts.clone()
        }
    }
}
