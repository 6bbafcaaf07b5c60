//! Ranks keep no times of their calls. Durations come from noticing when their counters change.

use std::time::{Duration, Instant};

use mpitask_shm::{Pulse, Timing};

/// A loop of polls has ended once it has been silent for this long, and for twice its last pause.
const SHORTEST_SILENCE: Duration = Duration::from_millis(500);
/// A thread that polls less often than this is doing something else.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// A longer gap between two samples means that the daemon was frozen along with its job.
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// How many samples the share of time inside a call is averaged over.
const MEMORY: f32 = 64.0;

/// Time that stands still while the job is suspended.
pub struct JobTime {
    read: Instant,
    now: Instant,
}

impl JobTime {
    pub fn new(start: Instant) -> Self {
        Self { read: start, now: start }
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn advance(&mut self, real: Instant, is_suspended: bool) -> Instant {
        let passed = real - std::mem::replace(&mut self.read, real);
        self.now += if is_suspended { Duration::ZERO } else { passed.min(LONGEST_TICK) };
        self.now
    }
}

/// Follows one thread.
#[derive(Default)]
pub struct Clock(Option<Seen>);

struct Seen {
    pulse: Pulse,
    since: Instant,
    /// When the thread's count of failed polls last grew, and how long it had stood still before.
    failed: Option<(Instant, Duration)>,
    samples: f32,
    inside: f32,
}

/// Equal for as long as a thread stays in one call, outside MPI, or in one loop of polls.
fn activity(pulse: Pulse) -> (u32, u64, bool) {
    pulse.streak.map_or((pulse.tid, pulse.serial, pulse.inside), |streak| (pulse.tid, streak.first, true))
}

impl Clock {
    /// When the thread was last seen to begin or end a call, or a loop of polls.
    pub fn since(&self) -> Option<Instant> {
        self.0.as_ref().map(|seen| seen.since)
    }

    pub fn observe(&mut self, pulse: Pulse, now: Instant) -> Timing {
        let (since, failed) = match &self.0 {
            None => (now, None),
            Some(seen) if activity(seen.pulse) != activity(pulse) => (now, Some((now, Duration::ZERO))),
            Some(seen) if seen.pulse.failures == pulse.failures => (seen.since, seen.failed),
            Some(seen) => (seen.since, Some((now, seen.failed.map_or(Duration::ZERO, |(before, _)| now - before)))),
        };
        let going_on = self.0.as_ref().filter(|seen| activity(seen.pulse) == activity(pulse));
        let (samples, inside) = going_on.map_or((1.0, 0.0), |seen| (MEMORY.min(seen.samples + 1.0), seen.inside));
        let inside = inside + (f32::from(pulse.inside) - inside) / samples;
        self.0 = Some(Seen { pulse, since, failed, samples, inside });
        let is_recent =
            |(at, pause): (Instant, Duration)| now - at < (pause * 2).clamp(SHORTEST_SILENCE, LONGEST_SILENCE);
        let polling = pulse.failures > 1 && failed.is_some_and(is_recent);
        let from = failed.filter(|_| pulse.streak.is_some() && !polling).map_or(since, |(last_poll, _)| last_poll);
        Timing { seconds: (now - from).as_secs_f64(), polling, inside }
    }
}

#[cfg(test)]
mod tests {
    use mpitask_shm::Streak;

    use super::*;

    fn timings(samples: impl IntoIterator<Item = (u64, Pulse)>) -> Vec<(f64, bool)> {
        let (mut clock, start) = (Clock::default(), Instant::now());
        let observe = |(tenths, pulse)| clock.observe(pulse, start + Duration::from_millis(tenths * 100));
        samples.into_iter().map(observe).map(|timing| (timing.seconds, timing.polling)).collect()
    }

    fn call(serial: u64) -> Pulse {
        Pulse { tid: 1, serial, inside: true, ..Pulse::default() }
    }

    fn polls(failures: u64) -> Pulse {
        Pulse { streak: Some(Streak { first: 5, length: 1, more: false }), failures, inside: false, ..call(5) }
    }

    #[test]
    fn time_in_a_call_counts_from_when_it_was_first_seen() {
        let seen = timings([(0, call(1)), (10, call(2)), (40, call(2))]);
        assert_eq!(seen, [(0.0, false), (0.0, false), (3.0, false)]);
    }

    #[test]
    fn polling_ends_when_the_polls_do() {
        let seen = timings([(0, call(4)), (1, polls(9)), (2, polls(99)), (22, polls(99))]);
        assert_eq!(seen[1..], [(0.0, true), (0.1, true), (2.0, false)]);
    }

    #[test]
    fn a_loop_that_sleeps_a_second_is_still_polling() {
        let seen = timings((0..50).map(|tenths| (tenths, polls(1 + tenths / 10))));
        assert!(seen[20..].iter().all(|(_, polling)| *polling));
    }

    #[test]
    fn suspended_and_frozen_time_does_not_count() {
        let start = Instant::now();
        let mut time = JobTime::new(start);
        let ticks = [(1, false), (2, true), (3, true), (3600, false), (3601, false)];
        let seen = ticks.map(|(real, is_suspended)| time.advance(start + Duration::from_secs(real), is_suspended));
        assert_eq!(seen.map(|now| (now - start).as_secs()), [1, 1, 1, 2, 3]);
    }

    #[test]
    fn one_failed_poll_is_no_loop() {
        assert_eq!(timings([(0, call(4)), (1, polls(1))])[1], (0.0, false));
    }
}
