//! Samples where each rank's time goes. The rank is never paused for this.

mod links;
mod partners;
mod polls;
mod repetition;
mod sight;
mod tally;
pub mod timer;
mod usage;

use std::time::{Duration, Instant};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::Kind;
use mpitask_protocol::profile::Profile;
use mpitask_protocol::wire::ProfileWindow;
use mpitask_shm::Mapping;

use self::repetition::Repeats;
use self::sight::Observer;
pub use self::sight::Sight;
use self::tally::Tally;
pub use self::timer::Tick;
use self::usage::UsageReading;

/// In seconds: the time that `lately_in_mpi` is mostly about.
const LATELY: f64 = 10.0;
/// `/proc` is read so seldom unasked, for the sake of a rank that ends without notice.
const USAGE_PERIOD: Duration = Duration::from_secs(2);
const MOST_WINDOWS: usize = 8;
/// In seconds: how long a window is kept after it has closed.
const WINDOW_GRACE: f64 = 60.0;

/// Follows one rank.
#[derive(Default)]
pub struct Profiler {
    observer: Observer,
    whole: Tally,
    windows: Vec<OpenWindow>,
    repeats: Repeats,
    lately_in_mpi: f64,
    usage: Option<UsageReading>,
    is_finalizing: bool,
}

struct OpenWindow {
    id: u64,
    /// Negative once it has closed.
    seconds_left: f64,
    tally: Tally,
}

impl Profiler {
    /// `None` before `MPI_Init` has returned, and after `MPI_Finalize` has.
    pub fn look<'a>(&mut self, pid: u32, region: &'a Mapping, tick: Tick) -> Option<Sight<'a>> {
        self.observer.look(pid, region, tick)
    }

    pub fn has_begun(&self) -> bool {
        self.whole.samples() > 0
    }

    pub fn count(&mut self, pid: u32, sight: &Sight, abi: Abi, world_size: u32, tick: Tick) {
        let is_finalizing = sight.call.is_some_and(|call| call.function.spec().kind == Kind::Finalize);
        let is_last_chance = is_finalizing && !std::mem::replace(&mut self.is_finalizing, true);
        if is_last_chance || !self.has_begun() || self.windows.iter().any(|window| window.tally.samples() == 0) {
            self.read_usage(pid);
        }
        self.windows.retain(|window| window.seconds_left > -WINDOW_GRACE);
        self.windows.iter_mut().for_each(|window| window.seconds_left -= tick.seconds);
        let open = self.windows.iter_mut().filter(|window| window.seconds_left + tick.seconds > 0.0);
        for tally in open.map(|window| &mut window.tally).chain([&mut self.whole]) {
            tally.first_usage = tally.first_usage.or(self.usage);
            tally.count(sight, abi, world_size, tick);
        }
        self.repeats.follow(sight, tick);
        let weight = (tick.seconds / LATELY).max(1.0 / self.whole.samples() as f64);
        self.lately_in_mpi += (f64::from(u8::from(sight.is_in_mpi)) - self.lately_in_mpi) * weight;
    }

    /// What costs too much for each sample.
    pub fn look_closer(&mut self, pid: u32, region: &Mapping) {
        if self.has_begun() {
            self.observer.thread(region).into_iter().for_each(|thread| self.repeats.search(thread));
            if self.usage.is_none_or(|usage| usage.at.elapsed() > USAGE_PERIOD) {
                self.read_usage(pid);
            }
        }
    }

    fn read_usage(&mut self, pid: u32) {
        self.usage = UsageReading::of(pid, self.observer.tid(), Instant::now()).or(self.usage);
    }

    /// Since the job began, or in `window`, which opens when it is first asked for. `None` until there is a sample.
    pub fn profile(&mut self, window: Option<ProfileWindow>) -> Option<Profile> {
        let tally = match window {
            None => &self.whole,
            Some(ProfileWindow { id, seconds }) => {
                if self.windows.iter().all(|window| window.id != id) {
                    self.windows.drain(..self.windows.len().saturating_sub(MOST_WINDOWS - 1));
                    self.windows.push(OpenWindow { id, seconds_left: seconds.into(), tally: Tally::default() });
                }
                &self.windows.iter().find(|window| window.id == id)?.tally
            }
        };
        (tally.samples() > 0).then(|| Profile {
            lately_in_mpi: self.lately_in_mpi as f32,
            usage: self.usage.zip(tally.first_usage).and_then(|(last, first)| last.since(first)),
            repetition: self.repeats.found().map(Box::new),
            ..tally.profile()
        })
    }
}
