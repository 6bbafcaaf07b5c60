//! `mpitask jobs`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, System};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;
use serde::Serialize;

use crate::columns::{self, Row};
use crate::labels::JobLabels;
use crate::ranges;
use crate::text::{duration, join};

#[derive(Serialize)]
pub struct JobSummary {
    pub(super) id: String,
    /// The job's executables, joined by commas.
    pub(super) name: String,
    pub(super) size: Option<u32>,
    /// How many of the job's processes are listed.
    monitored: usize,
    nodes: BTreeSet<u32>,
    hosts: BTreeSet<String>,
    /// Seconds since 1970.
    started: f64,
    /// Likewise, when the job was read, and when its last rank was seen to end.
    pub(super) taken: f64,
    pub(super) ended: Option<f64>,
    library: String,
    /// The job that a spawned world descends from.
    spawned_by: Option<String>,
    /// Such as `4242.0`.
    pub(super) slurm: Option<String>,
}

pub fn summary(job: &Job) -> JobSummary {
    let identities = || job.processes.iter().map(|at| &at.process.identity);
    JobSummary {
        id: job.id.to_string(),
        spawned_by: job.ancestor.map(|ancestor| ancestor.to_string()),
        name: job.executables(),
        slurm: identities().next().and_then(|identity| identity.slurm).map(|id| id.to_string()),
        size: job.size(),
        monitored: job.processes.iter().filter(|at| !at.process.is_unmonitored()).count(),
        nodes: job.processes.iter().map(|at| at.gps().node.0).collect(),
        hosts: job.processes.iter().map(|at| at.host().to_owned()).collect(),
        started: identities().map(|identity| identity.started).fold(f64::INFINITY, f64::min),
        taken: job.taken,
        ended: job.ended_at().filter(|_| job.has_ended()),
        library: join(identities().map(|identity| &identity.library).collect::<BTreeSet<_>>(), ", "),
    }
}

/// Lists `jobs`, and those of `system` that were not heard from.
pub fn print<'a>(
    system: &System<'a>,
    jobs: &[&Job<'a>],
    slurm_id: impl Fn(JobId) -> Option<SlurmId>,
    out: &mut impl Write,
) -> io::Result<()> {
    let row = |job: &Job| {
        let JobSummary { id, name, size, monitored, mut nodes, mut hosts, started, library, spawned_by, .. } =
            summary(job);
        for silent in system.silent_of(job.id) {
            nodes.insert(silent.node.0);
            hosts.insert(silent.host.clone());
        }
        let name = spawned_by.map_or(name.clone(), |ancestor| format!("{name} (spawned by {ancestor})"));
        let ranks = match size {
            Some(size) if size as usize > monitored => format!("{monitored} of {size}"),
            _ => monitored.to_string(),
        };
        let [name, ranks, time] = if monitored == 0 {
            ["?", "?", "?"].map(str::to_owned)
        } else {
            [name, ranks, duration((system.taken - started).max(0.0))]
        };
        let (nodes, hosts) =
            (format!("n{}", ranges::list(&ranges::fold(nodes))), ranges::hosts(hosts.iter().map(String::as_str)));
        let cells =
            [id, name, ranks, nodes, hosts, time, library].into_iter().chain(slurm_id(job.id).map(|it| it.to_string()));
        Row::from(cells.map(|cell| printable(&cell)).collect::<Vec<_>>())
    };
    let rows: Vec<Row> = jobs.iter().copied().chain(&system.unheard).map(row).collect();
    let mut titles = vec![("JOB", 9), ("NAME", 16), ("RANKS", 7), ("NODES", 6), ("HOSTS", 8), ("TIME", 7), ("MPI", 0)];
    titles.extend(rows.iter().any(|row| row.cells.len() > titles.len()).then_some(("SLURM", 0)));
    columns::print(&titles, &rows, out)
}
