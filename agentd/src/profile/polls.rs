//! Tells a loop that waits by polling from one that works between its polls.
//!
//! One wait is often shorter than the time between two samples, so this learns what each poll in the program is used for.

use std::time::Instant;

use mpitask_host::threads;
use mpitask_protocol::snapshot::Origin;
use mpitask_protocol::ticks::QUICK_POLL;
use mpitask_protocol::vitals::ThreadState;
use mpitask_shm::{PastState, Pulse, Streak};

use super::timer::Tick;
use crate::clock::Clock;

/// `/proc` is asked whether the thread sleeps between polls at each of so many samples, then at every second, and so on.
const FIRST_CHECKS: u32 = 16;
const MOST_POLLS: usize = 32;
/// In seconds of CPU time: a poll and a nap may cost so much, and the rest of a round is work.
const ROUND_OVERHEAD: f64 = 100e-6;
/// In seconds. The kernel books a wait for a CPU only when it ends, so the sleep between two readings may be off by so much.
const SLEEP_ERROR: f64 = 0.002;
/// Any thread gets its CPU anew once or twice between two samples, so fewer rounds than this tell nothing.
const FEWEST_ROUNDS: f64 = 3.0;
/// How many times a poll's rounds are compared with the thread's turns on a CPU.
const COMPARISONS: u32 = 8;
/// That takes a reading before the loop begins. So each of a poll's first samples is followed by some readings, in a loop or not.
const SAMPLES_WITH_READINGS: u32 = 64;
const READINGS: u32 = 25;

fn are_quick(polls: u64, seconds: f64) -> bool {
    polls as f64 * QUICK_POLL.as_secs_f64() >= seconds
}

/// What has been learnt about the loops of one poll.
#[derive(Default)]
struct KnownPoll {
    is_tight: bool,
    /// The samples in a loop of this poll, and those of them inside the call.
    samples: u32,
    inside: u32,
    checks: u32,
    asleep: u32,
    /// How often its rounds have been compared with the thread's turns on a CPU, and how often each round had a turn of its own.
    compared: u32,
    woken_each_round: u32,
    /// The seconds of work and of sleep between pairs of samples in one run of the loop.
    worked: f64,
    slept: f64,
    /// The part of a sample that work has earned and not yet been given.
    owed: f64,
}

impl KnownPoll {
    fn spins(&self) -> bool {
        self.is_tight || self.inside > self.samples / 2
    }

    /// A thread that has woken and has no CPU looks like one that runs, and the daemon itself may be on its CPU. So one that naps
    /// may never be found asleep.
    fn naps(&self) -> bool {
        self.asleep > self.checks / 8 || self.woken_each_round > (self.compared / 2).max(1)
    }

    /// Learns from the time between two samples, in which the loop has made so many `rounds`.
    fn learn(&mut self, span: CpuSpan, rounds: f64, is_all_in_loop: bool) {
        let worked = span.ran - rounds * ROUND_OVERHEAD;
        if is_all_in_loop {
            self.worked += worked;
            self.slept += span.slept;
        }
        if rounds >= FEWEST_ROUNDS && self.compared < COMPARISONS {
            self.compared += 1;
            // Otherwise the loop may have worked, and the turns may be from sleeps before it.
            let is_loops_own = is_all_in_loop || worked <= 0.0;
            self.woken_each_round += u32::from(is_loops_own && span.turns as f64 >= rounds.floor());
        }
    }

    /// Gives work its share of the samples in a loop that naps.
    fn is_turn_of_work(&mut self) -> bool {
        let worked = self.worked.max(0.0);
        self.owed += worked / (worked + self.slept.max(SLEEP_ERROR));
        let is_due = self.owed >= 1.0;
        self.owed = self.owed.fract();
        is_due
    }
}

/// The seconds that a thread has run and has waited for a CPU, and how often it has got one.
#[derive(Clone, Copy)]
struct CpuReading {
    tid: u32,
    at: Instant,
    ran: f64,
    queued: f64,
    turns: u64,
}

/// What a thread has done between two readings.
#[derive(Clone, Copy)]
struct CpuSpan {
    ran: f64,
    slept: f64,
    turns: u64,
}

impl CpuReading {
    fn of(pid: u32, tid: u32) -> Option<Self> {
        let (times, at) = (threads::scheduling(pid, tid)?, Instant::now());
        let [ran, queued] = [times.sum_exec_runtime, times.run_delay].map(|nanoseconds| nanoseconds as f64 / 1e9);
        Some(Self { tid, at, ran, queued, turns: times.pcount })
    }

    fn since(self, then: Self) -> CpuSpan {
        let ran = self.ran - then.ran;
        let slept = (self.at - then.at).as_secs_f64() - ran - (self.queued - then.queued);
        CpuSpan { ran, slept, turns: self.turns.saturating_sub(then.turns) }
    }
}

#[derive(Default)]
pub struct PollingLoops {
    known: Vec<(Origin, KnownPoll)>,
    /// At the latest sample in any loop.
    last: Pulse,
    /// Of the latest sample, if the next may learn from it.
    last_reading: Option<CpuReading>,
    readings_left: u32,
    clock: Clock,
}

impl PollingLoops {
    /// Whether the thread, whose latest call is `origin`, is polling or sleeping in a loop that waits.
    pub fn is_waiting(&mut self, pid: u32, pulse: Pulse, origin: Origin, tick: Tick) -> bool {
        let earlier = self.last_reading.take().filter(|reading| reading.tid == pulse.tid);
        let is_waiting = pulse.streak.is_some_and(|streak| self.follow_loop(pid, pulse, streak, origin, earlier, tick));
        if self.readings_left > 0 {
            self.readings_left -= 1;
            self.last_reading = self.last_reading.or_else(|| CpuReading::of(pid, pulse.tid));
        }
        is_waiting
    }

    /// Of a state that the thread has left. `None` if its `present` pulse tells as much.
    pub fn was_in_mpi(&mut self, past: &PastState, origin: Origin, present: Pulse) -> Option<bool> {
        let Some(streak) = past.pulse.streak else { return Some(past.pulse.inside) };
        let poll = self.poll(origin);
        // A nap is told from work by taking turns, and this sample has had its turn.
        if present.streak.is_some_and(|it| it.first == streak.first) && poll.naps() {
            return None;
        }
        let seconds = past.lasted.end.saturating_sub(past.lasted.start) as f64 / 1e9;
        let is_tight = are_quick(past.polls.max(1), seconds);
        let is_waiting = is_tight && past.pulse.repeats_polls() || poll.naps() && !poll.is_turn_of_work();
        Some(is_waiting || if past.polls == 0 { past.pulse.inside } else { poll.spins() })
    }

    fn follow_loop(
        &mut self,
        pid: u32,
        pulse: Pulse,
        streak: Streak,
        origin: Origin,
        earlier: Option<CpuReading>,
        tick: Tick,
    ) -> bool {
        let last = std::mem::replace(&mut self.last, pulse);
        let is_same_loop = last.tid == pulse.tid && last.streak.is_some_and(|it| it.first == streak.first);
        let new_failures = pulse.failures.saturating_sub(if is_same_loop { last.failures } else { 0 });
        let goes_on = self.clock.observe(pulse, tick.now).polling;
        let repeats = pulse.repeats_polls() && new_failures > 0;

        let (poll, mut reading) = (self.poll(origin), None);
        let present = earlier.and_then(|_| CpuReading::of(pid, pulse.tid));
        if let Some(span) = present.zip(earlier).map(|(now, then)| now.since(then)) {
            poll.learn(span, new_failures as f64 / f64::from(streak.length).max(1.0), is_same_loop);
        }
        if repeats {
            poll.samples = poll.samples.saturating_add(1);
            poll.inside = poll.inside.saturating_add(pulse.inside.into());
            // The daemon may have lost its CPU since it woke, and the thread has polled on.
            let seconds = || (tick.seconds + tick.now.elapsed().as_secs_f64()).max(0.001);
            poll.is_tight = poll.is_tight || are_quick(new_failures, seconds());
            let is_due = poll.samples.is_multiple_of((poll.samples / FIRST_CHECKS + 1).next_power_of_two());
            if is_due && !poll.is_tight && !pulse.inside {
                let state = threads::status(pid, pulse.tid).map(|status| status.state);
                poll.checks += 1;
                poll.asleep += u32::from(state == Some(ThreadState::Sleeping));
                reading = (poll.asleep > 0 || poll.naps())
                    .then(|| present.or_else(|| CpuReading::of(pid, pulse.tid)))
                    .flatten();
            }
        }
        let spins = poll.spins();
        let is_waiting = spins && repeats || poll.naps() && (goes_on || new_failures > 0) && !poll.is_turn_of_work();
        let is_in_doubt = !spins && poll.compared < COMPARISONS && poll.asleep * 2 < poll.checks;
        if is_in_doubt && new_failures > 0 && poll.samples <= SAMPLES_WITH_READINGS {
            self.readings_left = READINGS;
        }
        self.last_reading = reading.or(present.filter(|_| self.readings_left > 0));
        is_waiting
    }

    fn poll(&mut self, origin: Origin) -> &mut KnownPoll {
        let position = self.known.iter().position(|(known, _)| *known == origin).unwrap_or_else(|| {
            self.known.drain(..self.known.len().saturating_sub(MOST_POLLS - 1));
            self.known.push((origin, KnownPoll::default()));
            self.known.len() - 1
        });
        &mut self.known[position].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never found asleep. Each span ends in 6 rounds of the loop, and has `ran` seconds and so many turns on a CPU.
    fn with_turns(ran: f64, turns: &[u64]) -> KnownPoll {
        let mut poll = KnownPoll { checks: 16, ..KnownPoll::default() };
        turns.iter().for_each(|turns| poll.learn(CpuSpan { ran, slept: 0.0, turns: *turns }, 6.0, false));
        poll
    }

    #[test]
    fn a_loop_that_is_woken_for_each_round_naps() {
        assert!(with_turns(0.0002, &[7, 6, 2]).naps());
        assert!(!with_turns(0.0002, &[7]).naps() && !with_turns(0.0002, &[1, 0, 7, 2, 6, 1]).naps());
    }

    #[test]
    fn sleeps_before_a_loop_that_works_are_not_its_naps() {
        assert!(!with_turns(0.003, &[10, 10, 10]).naps());
    }

    #[test]
    fn one_short_span_does_not_turn_all_waiting_into_work() {
        let samples_of_work = |ran, slept| {
            let mut poll = KnownPoll::default();
            poll.learn(CpuSpan { ran, slept, turns: 1 }, 0.0, true);
            (0..100).filter(|_| poll.is_turn_of_work()).count()
        };
        assert_eq!(samples_of_work(30e-6, -0.0008), 1);
        assert_eq!(samples_of_work(0.015625, 0.015625), 50);
    }
}
