//! Tells a loop that waits by polling from one that works between its polls.
//!
//! One wait is often shorter than the time between two samples, so this learns what each poll in the program is used for.

use std::time::Instant;

use mpitask_host::threads;
use mpitask_protocol::snapshot::Origin;
use mpitask_protocol::vitals::ThreadState;
use mpitask_shm::Pulse;

use super::timer::Tick;
use crate::clock::Clock;

/// Little work fits between polls that come so often. A loop in Python is still faster.
const POLLS_PER_SECOND: f64 = 100_000.0;
/// `/proc` is asked whether the thread sleeps between polls at each of so many samples, then at every second, and so on.
const FIRST_CHECKS: u32 = 16;
const MOST_POLLS: usize = 32;
/// In seconds of CPU time: a poll and a nap may cost so much, and the rest of a round is work.
const ROUND_OVERHEAD: f64 = 100e-6;

struct KnownPoll {
    origin: Origin,
    is_tight: bool,
    /// The samples in a loop of this poll, and those of them inside the call.
    samples: u32,
    inside: u32,
    checks: u32,
    asleep: u32,
    /// The seconds of work and of sleep between pairs of samples in one run of the loop.
    worked: f64,
    slept: f64,
    /// The part of a sample that work has earned and not yet been given.
    owed: f64,
}

impl KnownPoll {
    /// Gives work its share of the samples in a loop that naps. The thread's state cannot tell, since one that has woken and has no
    /// CPU looks like one that runs.
    fn is_turn_of_work(&mut self) -> bool {
        let worked = self.worked.max(0.0);
        self.owed += worked / (worked + self.slept).max(f64::MIN_POSITIVE);
        let is_due = self.owed >= 1.0;
        self.owed = self.owed.fract();
        is_due
    }
}

/// The seconds that a thread has run, and has waited for a CPU.
#[derive(Clone, Copy)]
struct CpuReading {
    at: Instant,
    ran: f64,
    queued: f64,
}

impl CpuReading {
    fn of(pid: u32, tid: u32) -> Option<Self> {
        let (times, at) = (threads::scheduling(pid, tid)?, Instant::now());
        Some(Self { at, ran: times.sum_exec_runtime as f64 / 1e9, queued: times.run_delay as f64 / 1e9 })
    }
}

#[derive(Default)]
pub struct PollingLoops {
    known: Vec<KnownPoll>,
    /// At the latest sample in any loop.
    last: Pulse,
    /// Of that sample, if the loop naps and was checked.
    last_reading: Option<CpuReading>,
    clock: Clock,
}

impl PollingLoops {
    /// Whether the thread, whose latest call is `origin`, is polling or sleeping in a loop that waits.
    pub fn is_waiting(&mut self, pid: u32, pulse: Pulse, origin: Origin, tick: Tick) -> bool {
        let Some(streak) = pulse.streak else { return false };
        let last = std::mem::replace(&mut self.last, pulse);
        let is_same_loop = last.tid == pulse.tid && last.streak.is_some_and(|it| it.first == streak.first);
        let new_failures = pulse.failures.saturating_sub(if is_same_loop { last.failures } else { 0 });
        let goes_on = self.clock.observe(pulse, tick.now).polling;
        let is_repeated = pulse.failures > streak.length.into();

        let earlier = self.last_reading.take().filter(|_| is_same_loop);

        let (poll, mut reading) = (self.poll(origin), None);
        if let Some((then, now)) = earlier.and_then(|then| Some((then, CpuReading::of(pid, pulse.tid)?))) {
            let (ran, rounds) = (now.ran - then.ran, new_failures as f64 / f64::from(streak.length).max(1.0));
            poll.worked += ran - rounds * ROUND_OVERHEAD;
            poll.slept += (now.at - then.at).as_secs_f64() - ran - (now.queued - then.queued);
        }
        if is_repeated && new_failures > 0 {
            poll.samples = poll.samples.saturating_add(1);
            poll.inside = poll.inside.saturating_add(pulse.inside.into());
            poll.is_tight |= new_failures as f64 >= POLLS_PER_SECOND * tick.seconds.max(0.001);
            let is_due = poll.samples.is_multiple_of((poll.samples / FIRST_CHECKS + 1).next_power_of_two());
            if is_due && !poll.is_tight && !pulse.inside {
                let state = threads::status(pid, pulse.tid).map(|status| status.state);
                poll.checks += 1;
                poll.asleep += u32::from(state == Some(ThreadState::Sleeping));
                reading = (poll.asleep > 0).then(|| CpuReading::of(pid, pulse.tid)).flatten();
            }
        }
        let spins = poll.is_tight || poll.inside > poll.samples / 2;
        // On a crowded CPU, a thread that naps is mostly found waiting for its turn.
        let naps = poll.asleep > poll.checks / 8;
        let is_waiting = spins && is_repeated && new_failures > 0
            || naps && (goes_on || new_failures > 0) && !poll.is_turn_of_work();
        self.last_reading = reading;
        is_waiting
    }

    fn poll(&mut self, origin: Origin) -> &mut KnownPoll {
        let position = self.known.iter().position(|poll| poll.origin == origin).unwrap_or_else(|| {
            self.known.drain(..self.known.len().saturating_sub(MOST_POLLS - 1));
            self.known.push(KnownPoll {
                origin,
                is_tight: false,
                samples: 0,
                inside: 0,
                checks: 0,
                asleep: 0,
                worked: 0.0,
                slept: 0.0,
                owed: 0.0,
            });
            self.known.len() - 1
        });
        &mut self.known[position]
    }
}
