//! A surveyor: this binary on one node, which reads the unmonitored jobs there for a client. It writes no file, and leaves when its
//! input ends.

use std::io::{BufRead, Write};

use anyhow::{Context, Result};
use mpitask_protocol::snapshot::{NodeSnapshot, Process};
use mpitask_statedir::{HostId, StateDirectory};

use super::lines::{self, Request};
use super::{Wanted, add, look};
use crate::cluster_snapshot::ClusterSnapshot;

pub const SURVEYOR_SUBCOMMAND: &str = "surveyor";

/// `node` is what the client calls this host. Without it, that is Slurm's name.
pub fn serve_survey(
    directory: &StateDirectory,
    node: Option<String>,
    input: impl BufRead,
    out: &mut impl Write,
) -> Result<()> {
    let usage = "the surveyor starts by itself; see `mpitask --job`";
    let (node, here) = (node.or(std::env::var("SLURMD_NODENAME").ok()).context(usage)?, HostId::here()?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let search = || {
        let mut found = ClusterSnapshot { this_host: here.name.clone(), ..ClusterSnapshot::default() };
        add(&mut found, directory, Wanted::Bare, None);
        found.nodes.into_iter().map(|node| node.snapshot).collect::<Vec<NodeSnapshot>>()
    };
    let mut answer = |jobs| {
        // One write for each line, which is then never torn.
        lines::of_answer(&node, jobs)?.split_inclusive('\n').try_for_each(|line| {
            out.write_all(line.as_bytes())?;
            out.flush()
        })?;
        anyhow::Ok(())
    };
    answer(search())?;
    for line in input.lines() {
        let (Request { ranks, depth }, mut jobs) = (serde_json::from_str(&line?).context(usage)?, search());
        let mut wanted: Vec<&mut Process> = Vec::new();
        for (some, job) in jobs.iter_mut().filter_map(|job| Some((ranks.get(&job.job)?, job))) {
            let is_wanted =
                |it: &&mut Process| some.as_ref().zip(it.identity.rank).is_none_or(|(some, rank)| some.contains(&rank));
            wanted.extend(job.processes.iter_mut().filter(is_wanted));
        }
        runtime.block_on(look::at(&mut wanted, depth));
        answer(jobs)?;
    }
    Ok(())
}
