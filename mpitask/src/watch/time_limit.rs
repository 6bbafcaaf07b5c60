//! Learns from Slurm when a job's time limit is near.

use std::collections::BTreeMap;
use std::env;
use std::time::{Instant, UNIX_EPOCH};

use mpitask_client::TimeLeft;

/// A limit is near from so many seconds before it. A short limit is near when half of its time has passed.
const NOTICE: f64 = 60.0;
/// A limit can be changed while the job runs, so Slurm is asked again after so many seconds at most.
const LONGEST_TRUST: f64 = 600.0;
/// After Slurm has not answered, the pause in seconds doubles from this.
const FIRST_RETRY: f64 = 10.0;

/// The limit of one Slurm job. Times are seconds since `TimeLimits::started`.
#[derive(Default)]
struct Limit {
    next_question: f64,
    near_from: Option<f64>,
    failures: i32,
    is_told: bool,
}

pub struct TimeLimits {
    started: Instant,
    by_job: BTreeMap<u32, Limit>,
}

impl Limit {
    /// True once each time that the limit comes near. Slurm is asked only when the last answer is old or has run out.
    fn has_come_near(&mut self, now: f64, ask: impl FnOnce() -> Option<TimeLeft>) -> bool {
        if now < self.next_question {
            return false;
        }
        let answer = ask();
        self.failures = if answer.is_some() { 0 } else { self.failures + 1 };
        if let Some(TimeLeft { left, limit }) = answer {
            self.near_from = Some(now + left - NOTICE.min(limit / 2.0));
        }
        let trust = if answer.is_some() { LONGEST_TRUST } else { FIRST_RETRY * 2f64.powi(self.failures - 1) };
        let ahead = self.near_from.filter(|from| *from > now);
        self.next_question = (now + trust.min(LONGEST_TRUST)).min(ahead.unwrap_or(f64::INFINITY));
        let is_near = self.near_from.is_some() && ahead.is_none();
        !std::mem::replace(&mut self.is_told, is_near) && is_near
    }
}

impl TimeLimits {
    pub fn new() -> Self {
        Self { started: Instant::now(), by_job: BTreeMap::new() }
    }

    pub fn has_come_near(&mut self, slurm_job: u32, ask_slurm: impl FnOnce() -> Option<TimeLeft>) -> bool {
        let (now, limit) = (self.started.elapsed().as_secs_f64(), self.by_job.entry(slurm_job).or_default());
        limit.has_come_near(now, || ask_slurm().or_else(|| from_environment(slurm_job)))
    }
}

/// For where there is no `squeue`, as in a container. Newer releases of Slurm set these variables, and never update them.
fn from_environment(slurm_job: u32) -> Option<TimeLeft> {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    number("SLURM_JOB_ID").filter(|own| *own == u64::from(slurm_job))?;
    let end = number("SLURM_JOB_END_TIME")? as f64;
    let limit = number("SLURM_JOB_START_TIME").map_or(f64::INFINITY, |start| end - start as f64);
    Some(TimeLeft { left: end - UNIX_EPOCH.elapsed().ok()?.as_secs_f64(), limit })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which the limit comes near, and the number of questions, if Slurm's limit is `limit(now)`.
    fn run(seconds: u32, limit: impl Fn(f64) -> Option<f64>) -> (Vec<u32>, usize) {
        let (mut state, mut questions) = (Limit::default(), 0);
        let is_near = |second: &u32| {
            let now = f64::from(*second);
            state.has_come_near(now, || {
                questions += 1;
                limit(now).map(|limit| TimeLeft { left: limit - now, limit })
            })
        };
        ((0..seconds).filter(is_near).collect(), questions)
    }

    #[test]
    fn a_limit_comes_near_once_and_slurm_is_seldom_asked() {
        assert_eq!(run(3600, |_| Some(3600.0)), (vec![3540], 7));
        assert_eq!(run(60, |_| Some(60.0)), (vec![30], 2));
        assert_eq!(run(3600, |_| Some(f64::INFINITY)), (vec![], 6));
        assert_eq!(run(3600, |_| None), (vec![], 11));
    }

    #[test]
    fn a_changed_limit_counts_and_so_does_the_last_answer_of_a_slurm_that_is_down() {
        assert_eq!(run(7200, |now| Some(if now < 3500.0 { 3600.0 } else { 7200.0 })).0, [7140]);
        assert_eq!(run(1800, |now| Some(if now < 100.0 { 3600.0 } else { 1800.0 })).0, [1740]);
        assert_eq!(run(3600, |now| (now < 100.0).then_some(3600.0)).0, [3540]);
    }
}
