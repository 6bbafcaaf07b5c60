//! Reads what daemons have kept of a job that has crashed or was killed.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Liveness, Node, Process, Thread};
use mpitask_statedir::latest::LatestJob;
use mpitask_statedir::{HostId, StateDirectory, kept};

use crate::cluster_snapshot::ClusterSnapshot;
use crate::job_source::{JobSource, Purpose};
use crate::live::cluster::Cluster;
use crate::symbols::Symbols;

/// The kept jobs. As a source, the last of them, or the one that `--job` names.
pub struct KeptJobs {
    /// The job's daemons may still be writing.
    cluster: Cluster,
    /// A job is also written as a precaution, while it runs.
    running: BTreeSet<JobId>,
}

impl KeptJobs {
    pub fn new(directory: StateDirectory, wanted: Option<String>) -> Result<Self> {
        let mut cluster = Cluster::new(directory, wanted, None)?;
        Ok(Self { running: await_daemons_of_ended_jobs(&mut cluster)?, cluster })
    }

    /// The latest first, each read only when its turn comes.
    pub fn all(&self) -> Result<impl Iterator<Item = Result<(ClusterSnapshot, Symbols)>>> {
        let wanted = self.cluster.wanted.as_deref();
        let is_by_id = wanted
            .and_then(|wanted| wanted.parse().ok())
            .filter(|job| kept::has_snapshot(&kept::folder(&self.cluster.directory, *job)));
        let jobs =
            kept::jobs(&self.cluster.directory)?.filter(move |(job, _)| is_by_id.is_none_or(|wanted| wanted == *job));
        Ok(jobs.filter_map(move |(job, folder)| match read_kept(&folder) {
            Ok((snapshot, _)) if wanted.is_some_and(|wanted| !snapshot.is_named(job, wanted)) => None,
            Ok((snapshot, _))
                if self.running.contains(&job) && snapshot.processes().all(|it| it.vitals.ending.is_none()) =>
            {
                None
            }
            Err(_) if wanted.is_some() && is_by_id.is_none() => None,
            read => Some(read),
        }))
    }

    /// A job that was started after `shown`, has ended, and is not kept.
    pub fn later_job(&self, shown: &ClusterSnapshot) -> Option<LatestJob> {
        let directory = &self.cluster.directory;
        let latest = LatestJob::read(directory).filter(|_| self.cluster.wanted.is_none())?;
        let is_later = shown.processes().all(|process| process.identity.started < latest.started);
        let is_kept = kept::has_snapshot(&kept::folder(directory, latest.job));
        (is_later && !is_kept && !self.running.contains(&latest.job)).then_some(latest)
    }
}

impl JobSource for KeptJobs {
    fn read(&mut self, _: Purpose) -> Result<(ClusterSnapshot, Symbols)> {
        let none = || match &self.cluster.wanted {
            Some(wanted) => {
                format!("no job '{}' is kept; `mpitask jobs --ended` lists those that are", printable(wanted))
            }
            None => format!(
                "no job under {} has crashed; leave out --last for live jobs",
                self.cluster.directory.path().display()
            ),
        };
        self.all()?.next().with_context(none)?
    }
}

/// The job that is kept in `folder`, with the source lines that it had. Its nodes are numbered in the order of their ranks.
pub fn read_kept(folder: &Path) -> Result<(ClusterSnapshot, Symbols)> {
    let mut snapshots = kept::read(folder)
        .with_context(|| format!("cannot read {}; remove it to get at earlier crashes", folder.display()))?;
    snapshots.sort_by_key(|snapshot| snapshot.processes.iter().map(|process| process.identity.rank).min());
    // A rank that was alive when its node was last written has ended unseen.
    snapshots.iter_mut().flat_map(|it| &mut it.processes).for_each(|process| process.liveness = Liveness::Exited);
    let nodes = (0..).zip(snapshots).map(|(id, snapshot)| Node { id: NodeId(id), snapshot }).collect();
    let snapshot = ClusterSnapshot { this_host: HostId::here()?.name, nodes, ..ClusterSnapshot::default() };
    Ok((snapshot, Symbols::kept(kept::read_lines(folder))))
}

/// A launcher may return a moment before the daemon has saved the crash. Gives the jobs that still run.
fn await_daemons_of_ended_jobs(cluster: &mut Cluster) -> Result<BTreeSet<JobId>> {
    let deadline = Instant::now() + Duration::from_secs(1);
    let is_ending = |process: &Process| {
        let is_giving_up = |thread: &Thread| thread.raising || thread.abort().is_some();
        process.liveness == Liveness::Exited && !process.identity.finalized
            || process.books.threads.iter().any(is_giving_up)
    };
    loop {
        let live = cluster.gather(Level::History, &|_| true)?;
        if !live.processes().any(is_ending) || Instant::now() >= deadline {
            return Ok(live.nodes.iter().map(|node| node.snapshot.job).collect());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
