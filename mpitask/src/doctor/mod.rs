//! `mpitask doctor`: a job of two ranks, in the user's own state directory, and what it shows of the site.

mod checks;
mod testimony;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use mpitask_statedir::{HostId, StateDirectory};
use mpitask_analysis::describe::wrapped;
use mpitask_analysis::text::{join, printable};
use mpitask_analysis::{Job, Node};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::Process;
use mpitask_protocol::wire::Query;

use self::checks::Outcome;
use self::testimony::{SCRIPT, Testimony};
use crate::cli::Doctor;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::symbols::Symbols;
use crate::trial::{self, LAUNCH_TIME, Mpi, RunningJob, wait_until};
use crate::{DONE, FAILED};

const CHECKS: [&str; 8] = ["directory", "compiler", "launcher", "sharing", "shim", "daemons", "library", "ptrace"];
/// For daemons to be listed, which NFS may hide for a while; and for the job to end.
const SHORT_PATIENCE: Duration = Duration::from_secs(10);
const MARGIN: usize = 16;

/// Prints each of [`CHECKS`] in turn.
struct Chart<'o, W> {
    out: &'o mut W,
    done: usize,
    has_failed: bool,
}

impl<W: Write> Chart<'_, W> {
    /// Says whether it has not failed.
    fn add(&mut self, outcome: Outcome) -> Result<bool> {
        let (word, text, fix) = match outcome {
            Outcome::Passed(text) => ("ok", text, None),
            Outcome::Failed(text, fix) => ("FAIL", text, Some(format!("Fix: {fix}"))),
            Outcome::Unchecked(text) => ("-", format!("not checked: {text}"), None),
        };
        let lines = text.lines().chain(fix.as_deref()).flat_map(|line| wrapped(&printable(line), 80 - MARGIN, 0));
        writeln!(self.out, "{word:<5} {:<9} {}", CHECKS[self.done], join(lines, &format!("\n{:MARGIN$}", "")))?;
        (self.done, self.has_failed) = (self.done + 1, self.has_failed || fix.is_some());
        self.out.flush()?;
        Ok(fix.is_none())
    }
}

pub fn examine(directory: StateDirectory, options: &Doctor, out: &mut impl Write) -> Result<u8> {
    trial::defer_interrupts()?;
    let mut chart = Chart { out, done: 0, has_failed: false };
    if chart.add(checks::private_directory(&directory))? {
        examine_job(&directory, options, &mut chart)?;
    }
    if chart.done < CHECKS.len() {
        writeln!(chart.out, "Not checked because of that: {}.", CHECKS[chart.done..].join(", "))?;
    }
    Ok(if chart.has_failed { FAILED } else { DONE })
}

/// A job that ends in good order leaves no report of a crash, which would displace one of the user's.
struct Probe {
    job: RunningJob,
    /// The ranks go on once this file is not empty.
    signal: PathBuf,
}

impl Drop for Probe {
    fn drop(&mut self) {
        if fs::write(&self.signal, "go").is_ok() {
            self.job.await_end(SHORT_PATIENCE);
        }
    }
}

/// Leaves the probe in `folder` as `name`.
fn build(options: &Doctor, folder: &Path, name: &str) -> Result<Result<Mpi, Outcome>> {
    let mpi = match Mpi::find(options.launcher.first().map(AsRef::as_ref)) {
        Ok(mpi) => mpi,
        Err(error) => return Ok(Err(checks::failure(error))),
    };
    if let Err(error) = mpi.compile(folder, "probe", include_str!("probe.c")) {
        trial::heed_interrupts()?;
        return Ok(Err(Outcome::Failed(
            format!("{error:#}"),
            "load the module of the compiler that it needs".to_owned(),
        )));
    }
    fs::rename(folder.join("probe"), folder.join(name))?;
    Ok(Ok(mpi))
}

fn examine_job(directory: &StateDirectory, options: &Doctor, chart: &mut Chart<impl Write>) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(directory.path())?;
    // By its name, the job is told from others that start meanwhile.
    let name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mpi = match build(options, folder.path(), &name)? {
        Ok(mpi) => mpi,
        Err(failure) => return chart.add(failure).map(drop),
    };
    chart.add(Outcome::Passed(format!("{} builds a program", mpi.compiler)))?;

    let mut command = options.launcher.first().map_or_else(|| mpi.launch(2), Command::new);
    command.args(options.launcher.iter().skip(1));
    let launcher = join([command.get_program()].into_iter().chain(command.get_args()).map(OsStr::display), " ");
    command.args(["/bin/sh", "-c", SCRIPT]).arg(std::env::current_exe()?).arg(folder.path().join(&name));
    let earlier: BTreeSet<JobId> = directory.daemons()?.iter().map(|entry| entry.job).collect();
    let signal = folder.path().join(format!("{name}.go"));
    fs::write(&signal, "")?;
    let mut probe = match RunningJob::start(&mut command, folder.path()) {
        Ok(job) => Probe { job, signal },
        Err(error) => {
            return chart
                .add(Outcome::Failed(format!("{error:#}"), "give a launcher that is on the PATH".to_owned()))
                .map(drop);
        }
    };
    let job = &mut probe.job;
    let is_timely = wait_until(LAUNCH_TIME, || Ok(job.has_ended()? || Testimony::read(&job.output()).is_complete()))?;
    let testimony = Testimony::read(&job.output());
    let is_running = chart.add(checks::launch(&testimony, &launcher, is_timely))?
        && chart.add(checks::shared_directory(&testimony, directory, &HostId::here()?.name))?
        && chart.add(checks::shim(&testimony))?;
    if !is_running {
        return Ok(());
    }
    let (mut cluster, ranks) = (Cluster::new(directory.clone(), None, options.via.clone())?, testimony.ranks.len());
    if let Err(error) = cluster.connect() {
        return chart.add(Outcome::Failed(format!("{error:#}"), "give another --via, or none".to_owned())).map(drop);
    }
    let mut picture = await_ranks(&mut cluster, job, ranks, &name, &earlier)?;
    if chart.add(checks::daemons(&picture, ranks))? {
        cluster.trace(&mut picture, |_| true);
        if let Some(job) = Job::all(&picture.nodes).first() {
            chart.add(checks::library(job, &Symbols::of_this_machine()))?;
            chart.add(checks::ptrace(job))?;
        }
    }
    Ok(())
}

fn await_ranks(
    cluster: &mut Cluster,
    job: &mut RunningJob,
    ranks: usize,
    name: &str,
    earlier: &BTreeSet<JobId>,
) -> Result<Picture> {
    let is_waiting = |process: &Process| {
        process.identity.abi.is_none() || process.books.threads.iter().any(|it| it.is_in_mpi() && it.seconds > 0.0)
    };
    let mut picture = Picture::default();
    wait_until(SHORT_PATIENCE, || {
        picture = cluster.gather(Query { modules: true, ..Query::default() }, &|job| !earlier.contains(&job))?;
        // A job that no node of has answered has no name, and so may be ours.
        let is_other = |node: &&Node| node.snapshot.processes.iter().all(|process| process.identity.name != name);
        let others: Vec<JobId> = picture.nodes.iter().filter(is_other).map(|node| node.snapshot.job).collect();
        picture.retain(|job| !others.contains(&job));
        let is_settled = picture.processes().count() >= ranks && picture.processes().any(is_waiting);
        Ok(job.has_ended()? || is_settled || !picture.silent.is_empty())
    })?;
    Ok(picture)
}
