//! `mpitask traffic`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use mpitask_analysis::describe::columns::{self, Row};
use mpitask_analysis::text::{bytes, counted, printable};
use mpitask_analysis::traffic::{self, Flow, Traffic};
use mpitask_analysis::{Job, ranges};
use mpitask_protocol::ids::{NodeId, WorldRank};
use mpitask_protocol::wire::Query;

use super::{conclude, json, selected_jobs, selection};
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::{cli, files, note};

/// Of each table, without `-l`.
const MOST_ROWS: usize = 20;

pub struct Tables<'a> {
    pub job: &'a Job<'a>,
    pub traffic: Traffic,
    pub between_nodes: Vec<Flow<NodeId>>,
    pub hosts: BTreeMap<NodeId, &'a str>,
}

impl<'a> Tables<'a> {
    fn new(job: &'a Job<'a>, traffic: Traffic, picture: &'a Picture) -> Self {
        let silent = || picture.silent.iter().filter(|silent| silent.job == job.id);
        let unheard: BTreeMap<WorldRank, NodeId> =
            silent().flat_map(|silent| silent.ranks.iter().map(|rank| (*rank, silent.node))).collect();
        let hosts = job.processes.iter().map(|at| (at.gps.node, at.host));
        Self {
            between_nodes: traffic
                .between_nodes(|rank| job.gps(rank).map(|it| it.node).or(unheard.get(&rank).copied())),
            hosts: hosts.chain(silent().map(|silent| (silent.node, silent.host.as_str()))).collect(),
            job,
            traffic,
        }
    }

    fn print(&self, names_job: bool, is_whole: bool, out: &mut impl Write) -> io::Result<()> {
        let (total, id) =
            (self.traffic.total(), if names_job { format!(" (job {})", self.job.id) } else { String::new() });
        if self.job.processes.iter().all(|at| at.books().traffic.is_none()) {
            return writeln!(out, "{}{id}: not known", printable(&self.job.name()));
        }
        let messages = counted(total.messages as usize, "message");
        writeln!(out, "{}{id}: {} in {messages}, point to point", printable(&self.job.name()), bytes(total.bytes))?;
        table(["FROM RANK", "TO RANK"], &self.traffic.flows, WorldRank::to_string, is_whole, out)?;
        let node = |node: &NodeId| format!("{node} {}", printable(self.hosts[node]));
        table(["FROM NODE", "TO NODE"], &self.between_nodes, node, is_whole, out)
    }
}

/// The largest flows first.
fn table<End>(
    [from, to]: [&str; 2],
    flows: &[Flow<End>],
    name: impl Fn(&End) -> String,
    is_whole: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    if flows.is_empty() {
        return Ok(());
    }
    let mut flows: Vec<&Flow<End>> = flows.iter().collect();
    flows.sort_by_key(|flow| Reverse(flow.volume));
    let rest = flows.split_off(if is_whole { flows.len() } else { flows.len().min(MOST_ROWS) });
    let row = |Flow { source, destination, volume }: &Flow<End>| {
        let count = if is_whole { volume.bytes.to_string() } else { bytes(volume.bytes) };
        Row::from(vec![name(source), name(destination), volume.messages.to_string(), count])
    };
    writeln!(out)?;
    let titles = [(from, 12), (to, 12), ("MESSAGES", 11), ("BYTES", 0)];
    columns::print(&titles, &flows.into_iter().map(row).collect::<Vec<_>>(), out)?;
    if !rest.is_empty() {
        writeln!(out, "and {}; -l lists all", counted(rest.len(), "smaller flow"))?;
    }
    Ok(())
}

pub fn show(cluster: &mut Cluster, options: &cli::Traffic, out: &mut impl Write) -> Result<u8> {
    let (scope, paths) = (&options.scope, options.schedule.as_deref().zip(options.order.as_deref()));
    if let Some((schedule, order)) = paths {
        ensure!(files::check(schedule)? != files::check(order)?, "--schedule and --order need a file each");
    }
    let look = |cluster: &mut Cluster| cluster.gather(Query { traffic: true, ..Query::default() }, &|_| true);
    let (picture, _) = Picture::obtain(&scope.origin, cluster, look)?;
    let jobs = Job::all(&picture.nodes);
    let selection = selection(&picture, &jobs, scope);
    let shown = selected_jobs(&jobs, &selection);
    let selected: BTreeSet<_> = selection.processes.iter().map(|(job, at)| (job.id, at.rank())).collect();
    let tables = shown.iter().map(|job| {
        let mut traffic = Traffic::of(job);
        traffic.narrow(|rank| selected.contains(&(job.id, rank)));
        Tables::new(job, traffic, &picture)
    });
    let tables: Vec<Tables> = tables.collect();

    if let Some((schedule, order)) = paths {
        write_files(&tables, schedule, order)?;
    }
    if scope.json {
        json::print(&picture.silent, tables.iter().map(json::job_with_traffic), out)?;
    } else if tables.is_empty() {
        note(if jobs.is_empty() { "there is no job; start one with `mpitask run`" } else { "no process is selected" });
    } else {
        for (position, of_job) in tables.iter().enumerate() {
            write!(out, "{}", if position > 0 { "\n" } else { "" })?;
            of_job.print(jobs.len() > 1, options.long, out)?;
        }
    }
    out.flush()?;
    for Tables { job, traffic, .. } in &tables {
        traffic.caveats(job).iter().for_each(|caveat| note(format_args!("job {}: {caveat}", job.id)));
    }
    Ok(conclude(&cluster.directory, &picture, &selection, &shown))
}

fn write_files(tables: &[Tables], schedule: &Path, order: &Path) -> Result<()> {
    let Tables { job, traffic, hosts, .. } = match tables {
        [only] => only,
        [] => bail!("there is no job to write a schedule for"),
        _ => bail!("a schedule is of one job; choose it with --job, from those that `mpitask jobs` lists"),
    };
    let missing = job.missing_ranks();
    ensure!(
        missing.is_empty(),
        "nothing is written, since {} did not answer; `mpitask nodes` shows why",
        ranges::ranks(&missing)
    );
    ensure!(
        job.processes.iter().all(|at| at.books().traffic.is_some()),
        "nothing is written, since not all ranks have counted their traffic; start the job with this mpitask"
    );
    for (path, text) in [(order, traffic::order(job)), (schedule, traffic::schedule(job, traffic))] {
        files::replace(path, |mut file| Ok(file.write_all(text.as_bytes())?))?;
    }
    if hosts.len() == 1 {
        note("the schedule has no flow, since the job is on one host");
    }
    Ok(())
}
