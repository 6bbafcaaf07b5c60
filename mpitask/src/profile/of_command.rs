//! `mpitask profile -- CMD`. As with `watch`, no failure of ours may end the command or change its status.
//!
//! A daemon leaves its profile as it ends, and a node of a job that dies is kept. Against a kill that allows neither, the jobs are also
//! asked now and then.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_client::{Cluster, ClusterSnapshot, Symbols};
use mpitask_protocol::environment;
use mpitask_protocol::level::Level;
use mpitask_statedir::kept;
use mpitask_statedir::watched::WatchedJobs;

use crate::children::Children;
use crate::cli::Profile;
use crate::note;
use crate::own_failures::OwnFailures;
use crate::remembered::{Remembered, pause_after};

/// How long daemons may take to leave, once the command has ended.
const DAEMONS_TIME: Duration = Duration::from_secs(1);
/// So long after a SIGTERM, the report no longer waits for the command: a SIGKILL may follow.
const TERMINATION_TIME: Duration = Duration::from_secs(3);

struct OwnJobs {
    cluster: Cluster,
    roll: WatchedJobs,
    remembered: Remembered,
}

impl OwnJobs {
    fn open(cluster: Cluster) -> Result<Self> {
        let roll = WatchedJobs::open(&cluster.directory)?;
        roll.ask_for_last_answers()?;
        Ok(Self { cluster, roll, remembered: Remembered::default() })
    }

    fn gather(&mut self, level: Level) -> Result<ClusterSnapshot> {
        let jobs = self.roll.jobs();
        self.cluster.gather(level, &|job| jobs.contains(&job))
    }

    fn look(&mut self) -> Result<()> {
        let nodes = self.gather(Level::Profile)?.nodes;
        self.remembered.add(nodes.into_iter().map(|node| node.snapshot));
        Ok(())
    }

    fn report(&mut self, options: &Profile, children: &mut Children) -> Result<()> {
        let deadline = Instant::now() + DAEMONS_TIME;
        while children.status.is_some() && Instant::now() < deadline && !self.gather(Level::Calls)?.nodes.is_empty() {
            children.sleep(Duration::from_millis(10));
        }
        let ClusterSnapshot { this_host, mut nodes, .. } = self.gather(Level::Profile)?;
        self.remembered.add(self.roll.last_answers());
        let folders = self.roll.jobs().into_iter().map(|job| kept::folder(&self.cluster.directory, job));
        self.remembered.add(folders.flat_map(|folder| kept::read(&folder)).flatten());
        self.remembered.complete(&mut nodes, &[]);
        let snapshot = ClusterSnapshot { this_host, nodes, ..ClusterSnapshot::default() };
        super::show(&snapshot, &Symbols::of_this_machine(), options, &mut io::BufWriter::new(io::stderr())).map(drop)
    }
}

pub fn run(cluster: impl FnOnce() -> Result<Cluster>, options: &Profile) -> Result<u8> {
    let mut children = Children::new(true)?;
    let own = cluster().and_then(OwnJobs::open);
    let mut own = own.inspect_err(|error| note(format_args!("there will be no profile: {error:#}"))).ok();
    let variables: Vec<_> = own.iter().map(|own| (environment::WATCH, own.roll.name.clone())).collect();
    children.start_command(&options.command, &variables)?;

    let (mut failures, mut pause) = (OwnFailures::default(), pause_after(Duration::ZERO));
    loop {
        let is_terminated = children.pause(pause);
        let asked = Instant::now();
        own.iter_mut().for_each(|own| _ = failures.survive(|| own.look()));
        pause = pause_after(asked.elapsed());
        if is_terminated {
            children.relay.lock().release();
            children.pause(TERMINATION_TIME);
        }
        // With these statuses, the command could not be run at all.
        let has_failed_to_start =
            matches!(children.status, Some(126 | 127)) && own.iter().all(|it| it.roll.jobs().is_empty());
        let status = children.status;
        if (is_terminated || status.is_some()) && !has_failed_to_start {
            own.iter_mut().for_each(|own| _ = failures.survive(|| own.report(options, &mut children)));
        }
        if let Some(status) = status {
            return Ok(status);
        }
    }
}
