//! `mpitask doctor`: a job of two ranks, in the user's own state directory, and what it shows of the site.

mod checks;
mod probe_output;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use mpitask_analysis::text::printable;
use mpitask_client::{Cluster, ClusterSnapshot, Symbols};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Node, Process};
use mpitask_report::line::wrapped;
use mpitask_report::text::join;
use mpitask_statedir::{HostId, StateDirectory};

use self::checks::CheckResult;
use self::probe_output::{ProbeOutput, SCRIPT};
use crate::cli::Doctor;
use crate::small_job::{self, LAUNCH_TIME, Mpi, RunningJob, wait_until};
use crate::{DONE, FAILED};

const CHECKS: [&str; 8] = ["directory", "compiler", "launcher", "sharing", "shim", "daemons", "library", "ptrace"];
/// How long daemons may take to be listed, since NFS may hide their files for a while, and the job to end.
const SHORT_PATIENCE: Duration = Duration::from_secs(10);
const MARGIN: usize = 16;

/// Prints each of [`CHECKS`] in turn.
struct Checklist<'o, W> {
    out: &'o mut W,
    done: usize,
    has_failed: bool,
}

impl<W: Write> Checklist<'_, W> {
    /// Returns false if the check has failed.
    fn add(&mut self, result: CheckResult) -> Result<bool> {
        let (word, text, fix) = match result {
            CheckResult::Passed(text) => ("ok", text, None),
            CheckResult::Failed(text, fix) => ("FAIL", text, Some(format!("Fix: {fix}"))),
            CheckResult::Unchecked(text) => ("-", format!("not checked: {text}"), None),
        };
        let lines = text.lines().chain(fix.as_deref()).flat_map(|line| wrapped(&printable(line), 80 - MARGIN, 0));
        writeln!(self.out, "{word:<5} {:<9} {}", CHECKS[self.done], join(lines, &format!("\n{:MARGIN$}", "")))?;
        (self.done, self.has_failed) = (self.done + 1, self.has_failed || fix.is_some());
        self.out.flush()?;
        Ok(fix.is_none())
    }
}

pub fn examine(directory: StateDirectory, options: &Doctor, out: &mut impl Write) -> Result<u8> {
    small_job::defer_interrupts()?;
    let mut checklist = Checklist { out, done: 0, has_failed: false };
    if checklist.add(checks::private_directory(&directory))? {
        examine_job(&directory, options, &mut checklist)?;
    }
    if checklist.done < CHECKS.len() {
        writeln!(checklist.out, "Not checked because of that: {}.", CHECKS[checklist.done..].join(", "))?;
    }
    Ok(if checklist.has_failed { FAILED } else { DONE })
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
fn build(options: &Doctor, folder: &Path, name: &str) -> Result<Result<Mpi, CheckResult>> {
    let mpi = match Mpi::find(options.launcher.first().map(AsRef::as_ref)) {
        Ok(mpi) => mpi,
        Err(error) => return Ok(Err(checks::failure(error))),
    };
    if let Err(error) = mpi.compile(folder, "probe", include_str!("probe.c")) {
        small_job::heed_interrupts()?;
        return Ok(Err(CheckResult::Failed(
            format!("{error:#}"),
            "load the module of the compiler that it needs".to_owned(),
        )));
    }
    fs::rename(folder.join("probe"), folder.join(name))?;
    Ok(Ok(mpi))
}

fn examine_job(directory: &StateDirectory, options: &Doctor, checklist: &mut Checklist<impl Write>) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(directory.path())?;
    // By its name, the job is told from others that start meanwhile.
    let name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mpi = match build(options, folder.path(), &name)? {
        Ok(mpi) => mpi,
        Err(failure) => return checklist.add(failure).map(drop),
    };
    checklist.add(CheckResult::Passed(format!("{} builds a program", mpi.compiler)))?;

    let mut command = options.launcher.first().map_or_else(|| mpi.launch(2), Command::new);
    command.args(options.launcher.iter().skip(1));
    let launcher = join([command.get_program()].into_iter().chain(command.get_args()).map(OsStr::display), " ");
    command.args(["/bin/sh", "-c", SCRIPT]).arg(std::env::current_exe()?).arg(folder.path().join(&name));
    let earlier: BTreeSet<JobId> = directory.daemons()?.iter().map(|daemon| daemon.job).collect();
    let signal = folder.path().join(format!("{name}.go"));
    fs::write(&signal, "")?;
    let mut probe = match RunningJob::start(&mut command, folder.path()) {
        Ok(job) => Probe { job, signal },
        Err(error) => {
            return checklist
                .add(CheckResult::Failed(format!("{error:#}"), "give a launcher that is on the PATH".to_owned()))
                .map(drop);
        }
    };
    let job = &mut probe.job;
    let is_timely = wait_until(LAUNCH_TIME, || Ok(job.has_ended()? || ProbeOutput::read(&job.output()).is_complete()))?;
    let printed = ProbeOutput::read(&job.output());
    let is_running = checklist.add(checks::launch(&printed, &launcher, is_timely))?
        && checklist.add(checks::shared_directory(&printed, directory, &HostId::here()?.name))?
        && checklist.add(checks::shim(&printed))?;
    if !is_running {
        return Ok(());
    }
    let (mut cluster, ranks) = (Cluster::new(directory.clone(), None, options.via.clone())?, printed.ranks.len());
    if let Err(error) = cluster.connect() {
        return checklist
            .add(CheckResult::Failed(format!("{error:#}"), "give another --via, or none".to_owned()))
            .map(drop);
    }
    let mut snapshot = await_ranks(&mut cluster, job, ranks, &name, &earlier)?;
    if checklist.add(checks::daemons(&snapshot, ranks))? {
        cluster.trace(&mut snapshot, |_| true);
        if let Some(job) = snapshot.system().jobs.first() {
            checklist.add(checks::library(job, &Symbols::of_this_machine()))?;
            checklist.add(checks::ptrace(job))?;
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
) -> Result<ClusterSnapshot> {
    let is_waiting = |process: &Process| {
        process.identity.abi.is_none() || process.books.threads.iter().any(|it| it.is_in_mpi() && it.seconds > 0.0)
    };
    let mut snapshot = ClusterSnapshot::default();
    wait_until(SHORT_PATIENCE, || {
        snapshot = cluster.gather(Level::Sites, &|job| !earlier.contains(&job))?;
        // A job that no node of has answered has no name, and so may be ours.
        let is_other = |node: &&Node| node.snapshot.processes.iter().all(|process| process.identity.name != name);
        let others: Vec<JobId> = snapshot.nodes.iter().filter(is_other).map(|node| node.snapshot.job).collect();
        snapshot.retain(|job| !others.contains(&job));
        let is_settled = snapshot.processes().count() >= ranks && snapshot.processes().any(is_waiting);
        Ok(job.has_ended()? || is_settled || !snapshot.silent.is_empty())
    })?;
    Ok(snapshot)
}
