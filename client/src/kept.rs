//! Gets the picture that the user has asked for: of the live jobs, a saved file, or a crash.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpitask_analysis::text::printable;
use mpitask_protocol::saved::Node;
use mpitask_protocol::snapshot::{Liveness, Process, Thread};
use mpitask_protocol::wire::Query;
use mpitask_statedir::kept;

use crate::cli::Origin;
use crate::gather::Cluster;
use crate::picture::{Picture, is_named};
use crate::symbols::Symbols;

impl Picture {
    /// `look` gives that of the live jobs.
    pub fn obtain(
        origin: &Origin,
        cluster: &mut Cluster,
        look: impl FnOnce(&mut Cluster) -> Result<Self>,
    ) -> Result<(Self, Symbols)> {
        let (mut picture, symbols) = match &origin.from {
            Some(path) => crate::saved::read(path)?,
            None if origin.last => (Self::of_last_crash(cluster, origin.job.as_deref())?, Symbols::of_this_machine()),
            None => (cluster.connect().and_then(|()| look(cluster))?, Symbols::of_this_machine()),
        };
        if let Some(wanted) = &origin.job {
            picture.insist_on(wanted)?;
        }
        Ok((picture, symbols))
    }

    fn of_last_crash(cluster: &mut Cluster, wanted: Option<&str>) -> Result<Self> {
        await_daemons_of_ended_jobs(cluster)?;
        let mut kept = kept::jobs(&cluster.directory)?.into_iter();
        let Some(wanted) = wanted else {
            let none = || {
                format!(
                    "no job under {} has crashed; leave out --last for live jobs",
                    cluster.directory.path().display()
                )
            };
            return Self::of_crash(&kept.next().with_context(none)?.1);
        };
        let named = kept.find_map(|(job, folder)| match Self::of_crash(&folder) {
            crash if job.to_string() == wanted => Some(crash),
            crash => crash.ok().filter(|crash| is_named(job, crash.slurm_id(job), wanted)).map(Ok),
        });
        named
            .with_context(|| format!("no crash of job '{}' is kept; leave out --job for the last", printable(wanted)))?
    }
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
    while cluster.gather(Query { history: true, ..Query::default() }, &|_| true)?.nodes.iter().any(has_ended)
        && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
