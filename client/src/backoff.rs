//! Spaces out what a client that runs for hours would otherwise ask of Slurm or sshd every second.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Backoff(Option<(Instant, Duration)>);

impl Backoff {
    /// Whether it is time for another try, which is then counted.
    pub fn is_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|(last, pause)| last.elapsed() >= pause);
        if is_due {
            self.0 = Some((Instant::now(), self.0.map_or(FIRST, |(_, pause)| LONGEST.min(pause * 2))));
        }
        is_due
    }
}
