//! `mpitask traffic`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use mpitask_analysis::traffic::Traffic;
use mpitask_client::{JobSource, Purpose, files};
use mpitask_protocol::level::Level;
use mpitask_report::views::traffic::{Tables, caveats};
use mpitask_report::{congestion, json, ranges};

use super::{conclude, selected_jobs, selection};
use crate::{cli, note};

pub fn show(source: &mut dyn JobSource, options: &cli::Traffic, out: &mut impl Write) -> Result<u8> {
    let (scope, paths) = (&options.scope, options.schedule.as_deref().zip(options.order.as_deref()));
    if let Some((schedule, order)) = paths {
        ensure!(files::check(schedule)? != files::check(order)?, "--schedule and --order need a file each");
    }
    let (snapshot, _) = source.read(Purpose::Show(Level::Traffic))?;
    (!scope.json).then(|| crate::ended::introduce(&snapshot));
    let system = snapshot.system();
    let jobs = &system.jobs;
    let selection = selection(&snapshot, jobs, scope);
    let shown = selected_jobs(jobs, &selection);
    let selected: BTreeSet<_> = selection.processes.iter().map(|(job, at)| (job.id, at.rank())).collect();
    let tables = shown.iter().map(|job| {
        let mut traffic = Traffic::of(job);
        traffic.narrow(|rank| selected.contains(&(job.id, rank)));
        Tables::new(&system, job, traffic)
    });
    let tables: Vec<Tables> = tables.collect();

    if let Some((schedule, order)) = paths {
        write_files(&tables, schedule, order)?;
    }
    if scope.json {
        json::print(&snapshot.silent, tables.iter().map(json::job_with_traffic), out)?;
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
        caveats(traffic, job).iter().for_each(|caveat| note(format_args!("job {}: {caveat}", job.id)));
    }
    Ok(conclude(&snapshot, &selection, &shown))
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
    for (path, text) in [(order, congestion::order(job)), (schedule, congestion::schedule(job, traffic))] {
        files::replace(path, |mut file| Ok(file.write_all(text.as_bytes())?))?;
    }
    if hosts.len() == 1 {
        note("the schedule has no flow, since the job is on one host");
    }
    Ok(())
}
