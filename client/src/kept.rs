//! Reads what daemons have kept of a job that crashed.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::NodeId;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Liveness, Node, Process, Thread};
use mpitask_statedir::{HostId, StateDirectory, kept};

use crate::cluster_snapshot::ClusterSnapshot;
use crate::job_source::{JobSource, Purpose};
use crate::live::cluster::Cluster;
use crate::symbols::Symbols;

/// The last job that crashed, or the kept job that `--job` names.
pub struct KeptJob {
    /// The job's daemons may still be writing.
    cluster: Cluster,
}

impl KeptJob {
    pub fn new(directory: StateDirectory, wanted: Option<String>) -> Result<Self> {
        Ok(Self { cluster: Cluster::new(directory, wanted, None)? })
    }

    fn find(&self) -> Result<ClusterSnapshot> {
        let directory = &self.cluster.directory;
        let mut kept = kept::jobs(directory)?.into_iter();
        let Some(wanted) = self.cluster.wanted.as_deref() else {
            let none =
                || format!("no job under {} has crashed; leave out --last for live jobs", directory.path().display());
            return read_kept(&kept.next().with_context(none)?.1);
        };
        let named = kept.find_map(|(job, folder)| match read_kept(&folder) {
            crash if job.to_string() == wanted => Some(crash),
            crash => crash.ok().filter(|crash| crash.is_named(job, wanted)).map(Ok),
        });
        named
            .with_context(|| format!("no crash of job '{}' is kept; leave out --job for the last", printable(wanted)))?
    }
}

impl JobSource for KeptJob {
    fn read(&mut self, _: Purpose) -> Result<(ClusterSnapshot, Symbols)> {
        await_daemons_of_ended_jobs(&mut self.cluster)?;
        Ok((self.find()?.narrowed_to(self.cluster.wanted.as_deref())?, Symbols::of_this_machine()))
    }
}

/// The job that is kept in `folder`. Its nodes are numbered in the order of their ranks.
pub fn read_kept(folder: &Path) -> Result<ClusterSnapshot> {
    let mut snapshots = kept::read(folder)
        .with_context(|| format!("cannot read {}; remove it to get at earlier crashes", folder.display()))?;
    snapshots.sort_by_key(|snapshot| snapshot.processes.iter().map(|process| process.identity.rank).min());
    let nodes = (0..).zip(snapshots).map(|(id, snapshot)| Node { id: NodeId(id), snapshot }).collect();
    Ok(ClusterSnapshot { this_host: HostId::here()?.name, nodes, ..ClusterSnapshot::default() })
}

/// A launcher may return a moment before the daemon has saved the crash.
fn await_daemons_of_ended_jobs(cluster: &mut Cluster) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(1);
    let is_ending = |process: &Process| {
        let is_giving_up = |thread: &Thread| thread.raising || thread.abort().is_some();
        process.liveness == Liveness::Exited && !process.identity.finalized
            || process.books.threads.iter().any(is_giving_up)
    };
    let has_ended = |node: &Node| node.snapshot.processes.iter().any(is_ending);
    while cluster.gather(Level::History, &|_| true)?.nodes.iter().any(has_ended) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
