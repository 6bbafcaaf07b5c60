//! What a view is made from: the live jobs, a saved file, or what was kept of a crash.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mpitask_agentd::directory::{Entry, Place, StateDirectory};
use mpitask_agentd::postmortem;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::{Circumstances, Diagnosis, diagnose};
use mpitask_analysis::{Job, Node};
use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::saved::Silent;
use mpitask_protocol::snapshot::{Liveness, NodeSnapshot, Process, Thread};
use mpitask_protocol::wire::Query;

use crate::cli::Origin;
use crate::gather::gather;
use crate::symbols::Symbols;

pub struct Picture {
    pub this_host: String,
    pub nodes: Vec<Node>,
    pub silent: Vec<Silent>,
    /// Jobs with no daemon on this host.
    pub elsewhere: Vec<Entry>,
    pub is_live: bool,
}

impl Picture {
    /// The one that the user asked for. `look` gives that of the live jobs.
    pub fn obtain(
        directory: &StateDirectory,
        origin: &Origin,
        look: impl FnOnce() -> Result<Self>,
    ) -> Result<(Self, Symbols)> {
        let (mut picture, symbols) = match &origin.from {
            Some(path) => crate::saved::read(path)?,
            None if origin.last => (Self::of_last_crash(directory, origin.job.as_deref())?, Symbols::of_this_machine()),
            None => (look()?, Symbols::of_this_machine()),
        };
        if let Some(wanted) = &origin.job {
            picture.insist_on(wanted)?;
        }
        Ok((picture, symbols))
    }

    fn of_last_crash(directory: &StateDirectory, wanted: Option<&str>) -> Result<Self> {
        await_daemons_of_ended_jobs(directory)?;
        let mut kept = postmortem::jobs(directory)?.into_iter();
        match (kept.find(|(job, _)| wanted.is_none_or(|wanted| job.to_string() == wanted)), wanted) {
            (Some((_, folder)), _) => Self::of_crash(&folder),
            (None, Some(wanted)) => {
                bail!("no crash of job '{}' is kept; leave out --job for the last", printable(wanted))
            }
            (None, None) => {
                bail!("no job under {} has crashed; leave out --last for live jobs", directory.path().display())
            }
        }
    }

    pub fn of_crash(folder: &Path) -> Result<Self> {
        let mut snapshots = postmortem::read(folder)
            .with_context(|| format!("cannot read {}; remove it to get at earlier crashes", folder.display()))?;
        snapshots.sort_by_key(|snapshot| snapshot.processes.iter().map(|process| process.identity.rank).min());
        let node = |(id, snapshot): (u32, NodeSnapshot)| Node { id: NodeId(id), snapshot };
        let nodes = (0..).zip(snapshots).map(node).collect();
        Ok(Self { this_host: Place::here()?.host, nodes, silent: Vec::new(), elsewhere: Vec::new(), is_live: false })
    }

    pub fn retain(&mut self, is_wanted: impl Fn(JobId) -> bool) {
        self.nodes.retain(|node| is_wanted(node.snapshot.job));
        self.silent.retain(|silent| is_wanted(silent.job));
        self.elsewhere.retain(|entry| is_wanted(entry.job));
    }

    /// Keeps only the job that `--job` names, which must be there.
    pub fn insist_on(&mut self, wanted: &str) -> Result<()> {
        self.retain(|job| job.to_string() == wanted);
        match self.elsewhere.first() {
            _ if !self.job_ids().is_empty() => Ok(()),
            Some(entry) => {
                bail!("job {} is not on this host; run mpitask on {}", entry.job, printable(&entry.place.host))
            }
            None => bail!("there is no job '{}'; `mpitask jobs` lists them", printable(wanted)),
        }
    }

    pub fn job_ids(&self) -> BTreeSet<JobId> {
        self.nodes.iter().map(|node| node.snapshot.job).chain(self.silent.iter().map(|silent| silent.job)).collect()
    }

    /// Seconds since 1970.
    pub fn taken(&self) -> f64 {
        self.nodes.iter().map(|node| node.snapshot.taken).fold(0.0, f64::max)
    }

    pub fn diagnose<'a>(&self, job: &'a Job<'a>, stall: f64) -> Diagnosis<'a> {
        diagnose(job, Circumstances { stall, is_partial: self.silent.iter().any(|silent| silent.job == job.id) })
    }
}

/// A launcher may return a moment before the daemon has saved the crash.
fn await_daemons_of_ended_jobs(directory: &StateDirectory) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(1);
    let is_ending = |process: &Process| {
        let is_giving_up = |thread: &Thread| thread.raising || thread.abort().is_some();
        process.liveness == Liveness::Exited && !process.identity.finalized
            || process.books.threads.iter().any(is_giving_up)
    };
    let has_ended = |node: &Node| node.snapshot.processes.iter().any(is_ending);
    while gather(directory, Query { history: true, ..Query::default() })?.nodes.iter().any(has_ended)
        && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
