//! `mpitask watch`. Ending a healthy job is the worst that `watch` can do; next comes failing while the job
//! runs, since a batch script would then end and take the job with it.

mod alarm;
mod ended_jobs;
mod ending;
mod examination;
mod facts;
mod launcher;
mod running_jobs;
mod signalled;
mod silence;
mod time_limit;
mod watchdog;

use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_client::Cluster;
use mpitask_protocol::environment;
use mpitask_protocol::level::Level;
use mpitask_statedir::watched::WatchedJobs;
use mpitask_statedir::{HostId, StateDirectory};
use nix::sys::signal::Signal;

use self::running_jobs::LookOutcome;
use self::watchdog::Watchdog;
use crate::check::Checks;
use crate::children::Children;
use crate::cli::Watch;
use crate::own_failures::OwnFailures;
use crate::{DONE, FAILED, HUNG};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A pause is this many times as long as the look before it took, so that a large job is asked seldom.
const PAUSE_PER_LOOK: u32 = 20;
/// Seconds that a launcher may take to start a rank, however short the stall time.
const FIRST_RANK_TIME: f64 = 10.0;

/// With `checks`, this is `mpitask check`.
pub fn run(directory: &StateDirectory, options: &Watch, checks: Option<Checks>) -> Result<u8> {
    options.save.iter().try_for_each(|path| mpitask_client::saved::check(path))?;
    let mut cluster = Cluster::new(directory.clone(), options.job.clone(), options.via.clone())?;
    if options.command.is_empty() {
        cluster.connect()?;
    }
    if options.job.is_some() {
        cluster.gather(Level::Calls, &|_| true)?.require(options.job.as_deref())?;
    }
    let has_command = !options.command.is_empty();
    let mut children = Children::new(has_command)?;
    let own_jobs = has_command.then(|| WatchedJobs::open(directory).ok()).flatten();
    if has_command {
        let mut variables: Vec<_> = own_jobs.iter().map(|jobs| (environment::WATCH, jobs.name.clone())).collect();
        variables.extend(checks.as_ref().map(|checks| checks.prepare(own_jobs.as_ref())).transpose()?);
        children.start_command(&options.command, &variables)?;
    }

    let mut watchdog = Watchdog::new(cluster, options, own_jobs);
    watchdog.reporter.checks = checks;
    let mut failures = OwnFailures::default();
    let (mut pause, started) = (if has_command { SHORTEST_PAUSE } else { Duration::ZERO }, Instant::now());
    loop {
        if children.pause(pause) {
            failures.survive(|| watchdog.report_termination(&mut children));
            children.relay.lock().release();
            if !has_command {
                return Ok(128 + Signal::SIGTERM as u8);
            }
        }
        if let Some(status) = children.status {
            failures.survive(|| watchdog.conclude(&mut children));
            return Ok(match watchdog.reporter.checks.take().zip(watchdog.own_jobs.as_ref()) {
                Some((checks, own_jobs)) => checks.conclude(own_jobs, HostId::here()?.name, status),
                None if watchdog.has_ended_a_job => HUNG,
                None => status,
            });
        }
        match failures.survive(|| watchdog.look(&mut children)) {
            _ if has_command => {}
            _ if watchdog.has_ended_a_job => return Ok(HUNG),
            Some(LookOutcome::LeftHanging) => return Ok(HUNG),
            Some(LookOutcome::OnlyOtherBuilds) => return Ok(if watchdog.has_reported_a_hang { HUNG } else { FAILED }),
            Some(LookOutcome::AllEnded) => return Ok(if watchdog.has_reported_a_hang { HUNG } else { DONE }),
            _ => {}
        }
        if started.elapsed().as_secs_f64() >= options.stall.max(FIRST_RANK_TIME) {
            watchdog.report_absence();
        }
        pause = (watchdog.effort * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }
}
