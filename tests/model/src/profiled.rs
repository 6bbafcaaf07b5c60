//! Running jobs of any size, with the profiles that their daemons would have.
//!
//! In each step all ranks work, exchange with their neighbours, and wait in an Allreduce until the step's end.

use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

use mpitask_protocol::ids::{CommRank, RelativeRank};
use mpitask_protocol::profile::{Glimpse, Partners, Profile, SampledCall, Usage};
use mpitask_protocol::snapshot::{Motion, Node, Origin, Process, Transfer};
use mpitask_protocol::ticks::{self, Series};

use crate::calls::{WORLD, call, call_on, doubles, summing};
use crate::cluster;
use crate::recorder::Recorder;
use crate::synthetic::Ranks;

pub const EXCHANGE_LINE: u32 = 10;
pub const SUM_LINE: u32 = 11;
const START: Duration = Duration::from_secs(1_800_000_000);
/// The share of a step that the exchange takes.
const EXCHANGE: f64 = 0.02;
const TIMELINE_BLOCKS: usize = 64;

/// One sample's step, and the share of that which has passed.
#[derive(Clone, Copy, Default)]
struct Moment {
    step: u64,
    passed: f64,
}

/// `work` gives the share of a step that a rank works for, by the rank and the step.
pub fn stepping(size: u32, seconds: f64, step_seconds: f64, work: impl Fn(u32, u64) -> f64) -> Vec<Node> {
    cluster::nodes((0..size).map(stepping_ranks(size, seconds, step_seconds, work)), seconds)
}

fn stepping_ranks(
    size: u32,
    seconds: f64,
    step_seconds: f64,
    work: impl Fn(u32, u64) -> f64,
) -> impl Fn(u32) -> Process {
    let (mut moments, mut now) = (Vec::new(), START);
    // These hold one more than the position of a moment, and of the last moment of a block.
    let (mut instants, mut blocks) = (Series::<usize>::default(), Series::<usize>::default());
    while (now - START).as_secs_f64() < seconds {
        let tick;
        (tick, now) = ticks::next_sample(0, now);
        let steps = (now - START).as_secs_f64() / step_seconds;
        moments.push(Moment { step: steps as u64, passed: steps.fract() });
        instants.add_instant(tick, Profile::instants_to_keep(size).min(64), moments.len());
        blocks.add_to_sum(tick, TIMELINE_BLOCKS, moments.len(), usize::max);
    }
    move |rank| {
        let mut recorder = Recorder::new("stencil", rank, size);
        recorder.make(call_on("Sendrecv", EXCHANGE_LINE.into(), WORLD, Transfer::default()));
        recorder.make(summing(call_on("Allreduce", SUM_LINE.into(), WORLD, doubles(1))));
        let glimpses: Vec<Glimpse> = moments.iter().map(|moment| glimpse(*moment, work(rank, moment.step))).collect();
        let profile =
            Profile { seconds, calls_made: (2.0 * seconds / step_seconds) as u64, ..counts(&glimpses, rank, size) };
        recorder.process.books.profile = Some(Box::new(Profile {
            instants: mapped(&instants, |after| after.checked_sub(1).map_or(0, |position| glimpses[position].pack())),
            timeline: timeline(&blocks, &glimpses),
            usage: Some(Usage { seconds, user: seconds, ..Usage::default() }),
            ..profile
        }));
        recorder.process.vitals.resident_bytes = Some((200 << 20) + u64::from(rank % 16) * (10 << 20));
        recorder.process.motion = Some(Motion { moved: true, ..Motion::default() }.into());
        recorder.process
    }
}

fn glimpse(Moment { step, passed }: Moment, work: f64) -> Glimpse {
    let sum = |step: u64| NonZeroU8::new((step % 255) as u8 + 1);
    match passed - work {
        ..0.0 => Glimpse { is_working: true, call: Some(1), collective: sum(step) },
        ..EXCHANGE => Glimpse { is_working: false, call: Some(0), collective: None },
        _ => Glimpse { is_working: false, call: Some(1), collective: sum(step + 1) },
    }
}

fn counts(glimpses: &[Glimpse], rank: u32, size: u32) -> Profile {
    let origin = |name, line: u32| {
        let call = call(name, line.into());
        Origin { function: call.function, site: call.site }
    };
    let (exchange, sum) = (origin("Sendrecv", EXCHANGE_LINE), origin("Allreduce", SUM_LINE));
    let inside = |call| glimpses.iter().filter(|it| !it.is_working && it.call == Some(call)).count() as u64;
    let (samples, inside) = (glimpses.len() as u64, [0, 1].map(inside));
    let after = samples - inside[0] - inside[1];
    let neighbours = [rank + size - 1, rank + 1].map(|it| RelativeRank::new(CommRank(it % size), 0));
    let mut calls = vec![
        SampledCall { inside: inside[0], ..SampledCall::new(exchange, Partners::Peers(WORLD, neighbours[..].into())) },
        SampledCall { inside: inside[1], after, ..SampledCall::new(sum, Partners::Members(WORLD)) },
    ];
    calls[1].next.push((exchange, after));
    let lately_in_mpi = 1.0 - after as f32 / samples as f32;
    Profile { samples, in_mpi: samples - after, lately_in_mpi, calls, ..Profile::default() }
}

fn mapped<T>(positions: &Series<usize>, value: impl FnMut(usize) -> T) -> Series<T> {
    Series {
        level: positions.level,
        first: positions.first,
        values: positions.values.iter().copied().map(value).collect(),
    }
}

fn timeline(blocks: &Series<usize>, glimpses: &[Glimpse]) -> Series<u8> {
    let mut start = 0;
    mapped(blocks, |end| {
        let block = &glimpses[std::mem::replace(&mut start, end)..end];
        let working = block.iter().filter(|glimpse| glimpse.is_working).count();
        (working as f64 * 100.0 / block.len() as f64).round() as u8 + 1
    })
}

/// The [`crate::synthetic::culprit`] works 1.3 times as long as the others, for 30 s.
pub fn one_slow_rank(size: u32) -> Vec<Node> {
    cluster::nodes((0..size).map(&*one_slow_rank_ranks(size)), 30.0)
}

/// As [`one_slow_rank`], for a job that is too large to be held whole.
pub fn one_slow_rank_ranks(size: u32) -> Ranks {
    let work = move |rank, _| if rank == crate::synthetic::culprit(size) { 0.96 } else { 0.96 / 1.3 };
    Arc::new(stepping_ranks(size, 30.0, 0.037, work))
}
