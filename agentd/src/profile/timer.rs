//! Wakes the daemon just after each instant to sample. tokio's timers are rounded to milliseconds, with which a loop could keep in step.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant, UNIX_EPOCH};

use mpitask_protocol::ticks;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::system;

/// A node with more ranks samples every second tick, with twice as many every fourth, and so on.
/// Cache misses are most of a sample's cost, and preloading does not lessen them.
const RANKS_AT_FULL_RATE: usize = 64;
/// A longer gap means that the daemon was frozen along with its job.
const LONGEST_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Tick {
    pub number: u64,
    /// Of the blocks of which one tick is sampled.
    pub level: u8,
    /// In nanoseconds since 1970.
    pub instant: u64,
    pub now: Instant,
    /// Since the last sample.
    pub seconds: f64,
}

/// Calls `sample` for good. That gives the number of ranks on the node.
pub async fn run(mut sample: impl FnMut(Tick) -> usize) -> io::Result<()> {
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
    let expiry = system::when_readable(timer.as_fd())?;
    // Or it would often run only when a rank yields its CPU, which is in MPI.
    system::wake_promptly();
    let mut last = Tick { number: 0, level: 0, instant: 0, now: Instant::now(), seconds: 0.0 };
    let mut level = 0;
    loop {
        let wall = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(ticks::WAKING_DELAY);
        let (number, moment) = ticks::next_sample(level, wall);
        timer.set(Expiration::OneShot((moment - wall).into()), TimerSetTimeFlags::empty())?;
        expiry.readable().await?.clear_ready();
        // The wall clock may have been set back.
        if number != last.number {
            let now = Instant::now();
            let seconds = (now - last.now).min(LONGEST_GAP).as_secs_f64();
            last = Tick { number, level, instant: moment.as_nanos() as u64, now, seconds };
            level = sample(last).div_ceil(RANKS_AT_FULL_RATE).next_power_of_two().ilog2() as u8;
        }
    }
}
