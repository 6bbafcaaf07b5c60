//! `mpitask watch`. Ending a healthy job is the worst that it can do; next comes failing while the job
//! runs, since a batch script would then end and take the job with it.

mod alarm;
mod children;
mod ending;
mod facts;
mod launcher;
mod lookout;
mod policy;
mod relay;
mod signalled;
mod silence;
mod time_limit;
mod unrest;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use mpitask_statedir::StateDirectory;
use mpitask_statedir::watched::WatchedJobs;
use mpitask_protocol::environment;
use mpitask_protocol::wire::Query;
use nix::sys::signal::Signal;

use self::children::Children;
use self::lookout::{Lookout, Outcome};
use crate::cli::Watch;
use crate::gather::Cluster;
use crate::{DONE, HUNG, note};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A pause is this many times as long as the look before it took, so that a large job is asked seldom.
const PAUSE_PER_LOOK: u32 = 20;

pub fn run(directory: &StateDirectory, options: &Watch) -> Result<u8> {
    options.save.iter().try_for_each(|path| crate::saved::check(path))?;
    let mut cluster = Cluster::new(directory.clone(), options.job.clone(), options.via.clone())?;
    if options.command.is_empty() {
        cluster.connect()?;
    }
    if let Some(wanted) = &options.job {
        cluster.gather(Query::default(), &|_| true)?.insist_on(wanted)?;
    }
    let has_command = !options.command.is_empty();
    let mut children = Children::new(has_command)?;
    let roll = has_command.then(|| WatchedJobs::open(directory).ok()).flatten();
    if has_command {
        let variables: Vec<_> = roll.iter().map(|roll| (environment::WATCH, roll.name.clone())).collect();
        children.start_command(&options.command, &variables)?;
    }

    let mut lookout = Lookout::new(cluster, options, roll);
    let mut trouble = Trouble::default();
    let (mut pause, started) = (if has_command { SHORTEST_PAUSE } else { Duration::ZERO }, Instant::now());
    loop {
        if children.pause(pause) {
            trouble.shield(|| lookout.report_termination(&mut children));
            children.relay.lock().release();
            if !has_command {
                return Ok(128 + Signal::SIGTERM as u8);
            }
        }
        if let Some(status) = children.status {
            trouble.shield(|| lookout.conclude(&mut children));
            return Ok(if lookout.has_ended_a_job { HUNG } else { status });
        }
        match trouble.shield(|| lookout.look(&mut children)) {
            _ if has_command => {}
            _ if lookout.has_ended_a_job => return Ok(HUNG),
            Some(Outcome::LeftHanging) => return Ok(HUNG),
            Some(Outcome::AllEnded) => return Ok(if lookout.has_reported_a_hang { HUNG } else { DONE }),
            _ => {}
        }
        if started.elapsed().as_secs_f64() >= options.stall.max(FIRST_RANK_TIME) {
            lookout.remark_on_absence();
        }
        pause = (lookout.effort * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }
}

/// Seconds that a launcher may take to start a rank, however short the stall time.
const FIRST_RANK_TIME: f64 = 10.0;

/// Our own failures, each told once and survived.
#[derive(Default)]
struct Trouble(Option<String>);

impl Trouble {
    fn shield<T>(&mut self, step: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err(anyhow!("an internal error")));
        let tell = |error: anyhow::Error| {
            let text = format!("cannot look at the job, which is left alone: {error:#}");
            if self.0.replace(text.clone()) != Some(text.clone()) {
                note(text);
            }
        };
        outcome.map_err(tell).ok()
    }
}
