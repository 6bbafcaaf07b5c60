//! Lets a thread notice each instant of a profile, and leave its [`PastState`], with few readings of the clock.
//!
//! Each beginning and end of a call is an *event*. Near an instant all events are timed. Before that, the thread skips half of the calls
//! that it expects until then. If it misses an instant in this way, the daemon goes by what it finds a little later.
//!
//! Timing slows a burst of quick calls severalfold, so more instants would fall into it. Each timed event therefore puts the instant
//! off by the time that it took.

use std::time::Duration;

use mpitask_protocol::ticks::{self, QUICK_POLL, TICK, WAKING_DELAY};

use crate::past_states::PastState;
use crate::threads::ThreadSlot;

const SHORTEST_SKIP: u64 = 64;
/// So a thread that slows down is soon timed again.
const LONGEST_SKIP: u64 = 1024;
/// The nanoseconds that must pass for each event of a repeated poll that is timed. Then timing takes under 1% of the time.
const EVENT_PRICE: u64 = QUICK_POLL.as_nanos() as u64 / 2;
const MOST_CREDIT: u64 = 128 * EVENT_PRICE;
/// The state must be there before the daemon looks.
const LONGEST_DELAY: u64 = WAKING_DELAY.as_nanos() as u64 * 3 / 4;

/// A time in nanoseconds, with the thread's highest serial number then.
#[derive(Clone, Copy, Default)]
struct Reading {
    time: u64,
    serial: u64,
}

impl Reading {
    fn nanoseconds_per_call(self, earlier: Self) -> u64 {
        self.time.saturating_sub(earlier.time) / self.serial.saturating_sub(earlier.serial).max(1)
    }
}

/// How many calls before an instant are all timed.
///
/// A step with a longer burst of calls is missed always in the same part, which would skew the shares. So the window widens. If the
/// widest is too narrow, it closes, and all samples are again taken alike.
#[derive(Clone, Copy, Default)]
struct Window {
    stage: usize,
    /// Grows with each miss, and shrinks with each instant.
    debt: u64,
    instants_in_stage: u64,
}

impl Window {
    /// The calls of each stage, and the misses in a row that end it.
    const STAGES: [(u64, u64); 4] = [(128, 2), (512, 2), (2048, 8), (0, u64::MAX)];
    /// One miss in so many instants is borne.
    const MISS: u64 = 24;
    /// The stage before is tried again after so many instants.
    const PATIENCE: u64 = 1024;

    fn calls(self) -> u64 {
        Self::STAGES.get(self.stage).map_or(0, |(calls, _)| *calls)
    }

    fn count_instant(&mut self, is_missed: bool) {
        self.debt = self.debt.saturating_sub(1) + if is_missed { Self::MISS } else { 0 };
        self.instants_in_stage += 1;
        if Self::STAGES.get(self.stage).is_some_and(|(_, misses)| self.debt.div_ceil(Self::MISS) >= *misses) {
            *self = Self { stage: self.stage + 1, ..Self::default() };
        } else if self.instants_in_stage > Self::PATIENCE {
            *self = Self { stage: self.stage.saturating_sub(1), ..Self::default() };
        }
    }
}

/// All zeros is a thread that has had no event.
#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    /// The nanoseconds that it takes to time an event.
    own_time: u64,
    instant: u64,
    /// By which the instant has been put off.
    delay: u64,
    window: Window,
    /// Of the latest event that was timed.
    latest: Reading,
    /// Whether no call has been skipped since.
    is_running: bool,
    /// Whether repeated polls are being skipped, and if so the loop's failures when that began.
    skips_polls: bool,
    failures_before: u64,
    /// When the last instant was found passed, and when the timing of all events began.
    tick_start: Reading,
    run_start: Reading,
    nanoseconds_per_call: u64,
    /// Of the latest call.
    events_in_call: u64,
    /// The nanoseconds that have passed and not been spent on [`EVENT_PRICE`].
    credit: u64,
}

impl Stopwatch {
    pub fn new(own_time: u64) -> Self {
        Self { own_time, ..Self::default() }
    }

    pub fn knows_own_time(&self) -> bool {
        self.own_time > 0
    }

    /// Whether the failure of a poll with this count is an event, whatever its serial number. The loop may have slowed down.
    #[inline(always)]
    pub fn wants_failure(failures: u64) -> bool {
        failures.is_multiple_of(LONGEST_SKIP)
    }

    /// Takes an event that `slot` does not show yet. `serial` is the thread's highest, and `now` is since 1970.
    ///
    /// Gives the lowest serial number whose events are wanted. If that is the next, the success of a poll is wanted too.
    pub fn note(&mut self, slot: &ThreadSlot, serial: u64, now: Duration) -> u64 {
        let reading = Reading { time: now.as_nanos() as u64, serial };
        self.delay = if self.is_running { (self.delay + self.own_time).min(LONGEST_DELAY) } else { 0 };
        if reading.time >= self.instant + self.delay {
            self.end_tick(slot, reading.time);
            self.begin_tick(reading);
        } else if self.instant.saturating_sub(reading.time) > 2 * TICK.as_nanos() as u64 {
            // The wall clock has been set back.
            self.begin_tick(reading);
        } else if !self.is_running {
            self.run_start = reading;
        } else if serial.saturating_sub(self.run_start.serial) > 2 * self.window.calls() {
            // Calls come much faster than expected.
            self.nanoseconds_per_call = reading.nanoseconds_per_call(self.run_start);
            self.run_start = reading;
        }
        self.count_event(slot, reading);

        let (left, pace) = (self.instant + self.delay - reading.time, self.nanoseconds_per_call.max(1));
        self.is_running = left <= pace.saturating_mul(self.window.calls());
        if self.skips_polls {
            self.failures_before = slot.pulse().failures;
        }
        match (self.is_running, self.skips_polls) {
            (false, _) => serial.saturating_add((left / pace / 2).clamp(SHORTEST_SKIP, LONGEST_SKIP)),
            (true, false) => 0,
            (true, true) => serial.saturating_add(1),
        }
    }

    /// The polls that have not been timed since the latest event.
    fn skipped_polls(&self, slot: &ThreadSlot) -> u64 {
        let pulse = self.skips_polls.then(|| slot.pulse()).filter(|pulse| pulse.streak.is_some());
        pulse.map_or(0, |pulse| pulse.failures.saturating_sub(self.failures_before).max(1))
    }

    fn count_event(&mut self, slot: &ThreadSlot, reading: Reading) {
        self.events_in_call = if reading.serial == self.latest.serial { self.events_in_call + 1 } else { 1 };
        let is_repeat = self.events_in_call > 2;
        // Skipped polls are paid for too, so a loop that spins stays skipped.
        let price = (2 * self.skipped_polls(slot) + u64::from(is_repeat)).saturating_mul(EVENT_PRICE);
        let left = (self.credit + reading.time.saturating_sub(self.latest.time)).checked_sub(price);
        self.credit = left.unwrap_or(0).min(MOST_CREDIT);
        (self.latest, self.skips_polls) = (reading, is_repeat && left.is_none());
    }

    fn begin_tick(&mut self, reading: Reading) {
        self.instant = ticks::next_sample(0, Duration::from_nanos(reading.time)).1.as_nanos() as u64;
        self.nanoseconds_per_call = reading.nanoseconds_per_call(self.tick_start);
        (self.tick_start, self.run_start, self.delay) = (reading, reading, 0);
    }

    fn end_tick(&mut self, slot: &ThreadSlot, now: u64) {
        if self.is_running {
            self.leave_state(slot, now);
        }
        // A miss does no harm if the daemon has found the thread still in that state.
        let is_recent = now - self.instant < WAKING_DELAY.as_nanos() as u64 * 3 / 2;
        self.window.count_instant(!self.is_running && is_recent);
    }

    fn leave_state(&self, slot: &ThreadSlot, now: u64) {
        let (pulse, polls) = (slot.pulse(), self.skipped_polls(slot));
        if let Some(call) = slot.call(pulse.serial) {
            let lasted = self.latest.time.saturating_sub(self.delay)..now - self.delay;
            slot.past_states.add(&PastState { lasted, pulse, call, polls });
        }
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::calls::Function;

    use super::*;
    use crate::{RawCall, RawId, RawTransfer, Streak, create_region};

    const START: u64 = 1_800_000_000_000_000_000;
    const TICKS: u64 = 100;

    /// A thread on a clock of its own, which knows what it was doing at each instant.
    struct Thread {
        slot: &'static ThreadSlot,
        stopwatch: Stopwatch,
        wanted: u64,
        serial: u64,
        now: u64,
        instant: u64,
        readings: u64,
        /// The instant that has passed since the last event, if any, with the serial number and whether it was inside.
        unchecked: Option<(u64, u64, bool)>,
        /// The instants of which it has left the right state, and those that it spent among polls that were skipped.
        right: u64,
        among_polls: u64,
    }

    impl Thread {
        fn new() -> Self {
            let (slot, stopwatch) =
                (create_region("test", None).unwrap().0.claim_thread(1).unwrap().1, Stopwatch::default());
            let [wanted, serial, now, instant, readings, right, among_polls] = [0; 7];
            Self { slot, stopwatch, wanted, serial, now, instant, readings, unchecked: None, right, among_polls }
        }

        fn running(step: impl Fn(&mut Self)) -> Self {
            let mut thread = Self::new();
            thread.set_clock(START);
            while thread.now < START + TICKS * TICK.as_nanos() as u64 {
                step(&mut thread);
            }
            thread
        }

        fn pass(&mut self, nanoseconds: u64) {
            self.now += nanoseconds;
            if self.instant <= self.now {
                let pulse = self.slot.pulse();
                self.unchecked.get_or_insert((self.instant, pulse.serial, pulse.inside));
                self.set_clock(self.now);
            }
        }

        fn set_clock(&mut self, now: u64) {
            (self.now, self.instant) = (now, ticks::next_sample(0, Duration::from_nanos(now)).1.as_nanos() as u64);
        }

        fn event(&mut self, serial: u64) {
            if serial >= self.wanted {
                self.wanted = self.stopwatch.note(self.slot, self.serial, Duration::from_nanos(self.now));
                self.readings += 1;
                let Some((instant, serial, inside)) = self.unchecked.take() else { return };
                let Some(state) = self.slot.past_states.at(instant) else { return };
                assert!(state.pulse.serial == serial && (state.polls > 0 || state.pulse.inside == inside), "{state:?}");
                *if state.polls > 0 { &mut self.among_polls } else { &mut self.right } += 1;
            }
        }

        fn append(&mut self) {
            let (function, transfer) = (Function::named("MPI_Iprobe").unwrap(), RawTransfer::ABSENT);
            self.serial += 1;
            self.slot.write(
                self.serial,
                &RawCall { function, site: 1, comm: RawId::ABSENT, transfer, second: None, detail: 0 },
            );
        }

        fn enter(&mut self, nanoseconds: u64) {
            self.event(self.serial);
            self.slot.enter(self.serial);
            self.pass(nanoseconds);
        }

        fn leave(&mut self, work: u64) {
            self.event(self.serial);
            self.slot.leave(self.serial);
            self.pass(work);
        }

        fn calls(&mut self, count: u64, inside: u64, work: u64) {
            let last = self.serial + count;
            while self.serial < last {
                // Calls that leave no trace are passed over, to keep the tests quick.
                let before_instant = (self.instant - self.now - 1) / (inside + work);
                let unseen = self.wanted.min(last).saturating_sub(self.serial + 2).min(before_instant);
                (self.serial, self.now) = (self.serial + unseen, self.now + unseen * (inside + work));
                self.append();
                self.enter(inside);
                self.leave(work);
            }
        }

        /// `work` is by the number of the round.
        fn polls(&mut self, failures: u64, inside: u64, work: impl Fn(u64) -> u64) {
            self.append();
            self.slot.failures(self.serial).store(0, std::sync::atomic::Ordering::Relaxed);
            self.slot.set_streak(Streak { first: self.serial, length: 1, more: false });
            for round in 0..failures {
                self.enter(inside);
                self.leave(0);
                if Stopwatch::wants_failure(self.slot.count_failure(self.serial)) {
                    self.event(u64::MAX);
                }
                self.pass(work(round));
            }
            self.enter(inside);
            if self.wanted == self.serial + 1 {
                self.event(self.wanted);
            }
            self.slot.set_streak(Streak::default());
            self.leave(work(failures));
        }

        #[track_caller]
        fn assert(&self, least_right: u64, least_among_polls: u64) {
            let Self { right, among_polls, readings, .. } = *self;
            assert!(right >= least_right && among_polls >= least_among_polls, "{right}, {among_polls}");
            assert!(readings <= TICKS * 1024, "{readings}");
        }
    }

    #[test]
    fn steps_of_any_length_are_timed_at_each_instant_for_little() {
        for work in [500, 10_000, 300_000, 2_000_000] {
            Thread::running(|thread| thread.calls(1, work / 3, work)).assert(TICKS - 3, 0);
        }
    }

    #[test]
    fn so_are_bursts_between_stretches_of_work() {
        let halo = |thread: &mut Thread| {
            thread.calls(52, 100, 20);
            thread.calls(1, 50_000, 200_000);
        };
        Thread::running(halo).assert(TICKS - 3, 0);
    }

    fn with_bursts_of(calls: u64) -> Thread {
        Thread::running(|thread| {
            thread.calls(calls, 50, 10);
            thread.calls(1, 100, 500_000);
            thread.calls(1, 500_000, 10);
        })
    }

    #[test]
    fn longer_bursts_widen_the_window() {
        for calls in [256, 1000] {
            let Thread { right, readings, .. } = with_bursts_of(calls);
            assert!(right >= TICKS - 12 && readings < TICKS * 6 * 1024, "{calls}: {right}, {readings}");
        }
    }

    #[test]
    fn and_close_it_if_they_are_too_long_for_any() {
        assert_eq!(with_bursts_of(6000).stopwatch.window.calls(), 0);
    }

    #[test]
    fn a_closed_window_opens_again() {
        let mut window = Window::default();
        (0..12).for_each(|_| window.count_instant(true));
        assert_eq!(window.calls(), 0);
        (0..=Window::PATIENCE).for_each(|_| window.count_instant(false));
        assert_eq!(window.calls(), 2048);
    }

    #[test]
    fn the_time_that_timing_takes_is_left_out() {
        const OWN_TIME: u64 = 50;
        let instant = ticks::next_sample(0, Duration::from_nanos(START)).1.as_nanos() as u64;
        let mut thread = Thread::new();
        let slot = thread.slot;
        thread.stopwatch = Stopwatch { instant, nanoseconds_per_call: 100, ..Stopwatch::new(OWN_TIME) };
        // 100 calls take 2 microseconds, or 12 with the timing. The instant comes 3 after the first.
        let mut now = instant - 3000;
        for _ in 0..100 {
            thread.append();
            for step in [ThreadSlot::enter, ThreadSlot::leave] {
                assert_eq!(thread.stopwatch.note(slot, thread.serial, Duration::from_nanos(now)), 0);
                step(slot, thread.serial);
                now += OWN_TIME + 10;
            }
        }
        thread.stopwatch.note(slot, thread.serial, Duration::from_nanos(now + 5000));
        let pulse = slot.past_states.at(instant).unwrap().pulse;
        assert_eq!((pulse.serial, pulse.inside), (100, false));
    }

    #[test]
    fn a_long_burst_after_a_rest_is_not_all_timed() {
        let step = |thread: &mut Thread| {
            thread.calls(1, 100, 60_000_000);
            thread.calls(100_000, 50, 50);
        };
        Thread::running(step).assert(0, 0);
    }

    #[test]
    fn a_thread_that_slows_down_is_timed_again() {
        let step = |thread: &mut Thread| match thread.serial {
            0 => thread.calls(400_000, 50, 50),
            _ => thread.calls(1, 20_000, 80_000),
        };
        Thread::running(step).assert(TICKS - 10, 0);
    }

    #[test]
    fn a_few_polls_between_work_are_timed_and_a_spinning_loop_is_counted() {
        Thread::running(|thread| thread.polls(5, 1000, |_| 200_000)).assert(TICKS - 3, 0);
        Thread::running(|thread| thread.polls(500, 4000, |_| 100)).assert(0, TICKS - 10);
    }

    /// The daemon would find it inside a poll too often, since that is where it yields its CPU.
    #[test]
    fn a_long_loop_that_works_between_its_polls_is_timed() {
        Thread::running(|thread| thread.polls(1000, 1000, |_| 50_000)).assert(TICKS - 3, 0);
    }

    #[test]
    fn so_is_one_with_several_polls_in_a_round() {
        let work = |round| if round % 4 == 3 { 200_000 } else { 20 };
        Thread::running(|thread| thread.polls(1000, 100, work)).assert(TICKS - 3, 0);
    }

    #[test]
    fn and_one_that_spins_first_or_follows_a_burst() {
        let work = |round| if round < 3000 { 20 } else { 50_000 };
        Thread::running(|thread| thread.polls(43_000, 100, work)).assert(TICKS - 5, 0);
        let step = |thread: &mut Thread| {
            thread.calls(400_000, 50, 50);
            thread.polls(40_000, 100, |_| 50_000);
        };
        Thread::running(step).assert(TICKS - 8, 0);
    }

    #[test]
    fn a_clock_that_is_set_back_is_followed() {
        let step = |thread: &mut Thread| {
            match thread.serial {
                0 => thread.set_clock(START + TICKS * 10_000_000),
                100 => thread.set_clock(START),
                _ => {}
            }
            thread.calls(1, 20_000, 80_000);
        };
        Thread::running(step).assert(TICKS - 5, 0);
    }
}
