//! `mpitask jobs`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use mpitask_analysis::describe::columns::{self, Row};
use mpitask_analysis::text::{duration, join, printable};
use mpitask_analysis::{Job, ranges};
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    id: String,
    /// Its executables, joined by commas.
    name: String,
    size: Option<u32>,
    /// How many of its processes are listed.
    monitored: usize,
    nodes: BTreeSet<u32>,
    hosts: BTreeSet<String>,
    /// Seconds since 1970.
    started: f64,
    library: String,
    /// The job that it descends from, if it was spawned.
    spawned_by: Option<String>,
}

pub fn summary(job: &Job) -> Summary {
    let identities = || job.processes.iter().map(|at| &at.process.identity);
    Summary {
        id: job.id.to_string(),
        spawned_by: job.ancestor.map(|ancestor| ancestor.to_string()),
        name: job.name(),
        size: job.size(),
        monitored: job.processes.len(),
        nodes: job.processes.iter().map(|at| at.gps.node.0).collect(),
        hosts: job.processes.iter().map(|at| at.host.to_owned()).collect(),
        started: identities().map(|identity| identity.started).fold(f64::INFINITY, f64::min),
        library: join(identities().map(|identity| &identity.library).collect::<BTreeSet<_>>(), ", "),
    }
}

/// `now` is in seconds since 1970.
pub fn print(jobs: &[&Job], now: f64, out: &mut impl Write) -> io::Result<()> {
    let row = |job: &&Job| {
        let Summary { id, name, size, monitored, nodes, hosts, started, library, spawned_by } = summary(job);
        let name = spawned_by.map_or(name.clone(), |ancestor| format!("{name} (spawned by {ancestor})"));
        let ranks = match size {
            Some(size) if size as usize > monitored => format!("{monitored} of {size}"),
            _ => monitored.to_string(),
        };
        let nodes = format!("n{}", ranges::list(&ranges::fold(nodes)));
        let cells = [id, name, ranks, nodes, join(hosts, ","), duration((now - started).max(0.0)), library];
        Row::from(cells.map(|cell| printable(&cell)).to_vec())
    };
    let titles = [("JOB", 9), ("NAME", 16), ("RANKS", 7), ("NODES", 6), ("HOSTS", 8), ("TIME", 7), ("MPI", 0)];
    columns::print(&titles, &jobs.iter().map(row).collect::<Vec<_>>(), out)
}
