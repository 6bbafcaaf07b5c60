//! `mpitask doctor`: a job of two ranks, in the user's own state directory, and what it shows of the site.

mod checks;
mod testimony;

use std::ffi::OsString;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use mpitask_agentd::directory::{Place, StateDirectory};
use mpitask_analysis::Job;
use mpitask_analysis::describe::wrapped;
use mpitask_analysis::text::{join, printable};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Activity, Process};
use mpitask_protocol::wire::Query;

use self::checks::Outcome;
use self::testimony::{SCRIPT, Testimony};
use crate::cli::Doctor;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::symbols::Symbols;
use crate::trial::{self, Mpi, PATIENCE, RunningJob, wait_until};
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

fn examine_job(directory: &StateDirectory, options: &Doctor, chart: &mut Chart<impl Write>) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(directory.path())?;
    // By its name, the job is told from the user's others.
    let name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mpi = match Mpi::find(!options.launcher.is_empty())
        .and_then(|mpi| mpi.compile(folder.path(), "probe", include_str!("probe.c")).map(|()| mpi))
    {
        Ok(mpi) => mpi,
        Err(error) => return chart.add(checks::failure(error)).map(drop),
    };
    chart.add(Outcome::Passed(format!("{} builds a program", mpi.compiler)))?;
    std::fs::rename(folder.path().join("probe"), folder.path().join(&name))?;
    let signal = folder.path().join(format!("{name}.go"));
    std::fs::write(&signal, "")?;

    let usual = [mpi.launcher, "-n", "2"].map(OsString::from);
    let launcher = if options.launcher.is_empty() { &usual[..] } else { &options.launcher };
    let mut command = Command::new(&launcher[0]);
    command
        .args(&launcher[1..])
        .args(["/bin/sh", "-c", SCRIPT])
        .arg(std::env::current_exe()?)
        .arg(folder.path().join(&name));
    let mut cluster = Cluster::new(directory.clone(), None, options.via.clone())?;
    let mut job = match RunningJob::start(&mut command, folder.path()) {
        Ok(job) => job,
        Err(error) => {
            return chart
                .add(Outcome::Failed(format!("{error:#}"), "give a launcher that is on the PATH".to_owned()))
                .map(drop);
        }
    };
    wait_until(PATIENCE, || Ok(job.has_ended()? || Testimony::read(&job.output()).is_complete()))?;
    let testimony = Testimony::read(&job.output());
    let is_running = chart.add(checks::launch(&testimony, &join(launcher.iter().map(|word| word.display()), " ")))?
        && chart.add(checks::shared_directory(&testimony, directory, &Place::here()?.host))?
        && chart.add(checks::shim(&testimony))?;
    if is_running {
        examine_ranks(&mut cluster, &mut job, &name, testimony.ranks.len(), chart)?;
    }
    // A job that ends in good order leaves no report of a crash, which would displace one of the user's.
    std::fs::write(&signal, "go")?;
    wait_until(SHORT_PATIENCE, || job.has_ended()).map(drop)
}

fn examine_ranks(
    cluster: &mut Cluster,
    running: &mut RunningJob,
    name: &str,
    ranks: usize,
    chart: &mut Chart<impl Write>,
) -> Result<()> {
    let mut picture = Picture::default();
    wait_until(SHORT_PATIENCE, || {
        picture = cluster.gather(Query { modules: true, ..Query::default() }, &|_| true)?;
        keep_job(&mut picture, name);
        let processes = || picture.nodes.iter().flat_map(|node| &node.snapshot.processes);
        let is_waiting = |process: &Process| {
            let mut threads = process.books.threads.iter();
            process.identity.abi.is_none() || threads.any(|it| it.activity != Activity::Outside && it.seconds > 0.0)
        };
        Ok(running.has_ended()?
            || !picture.silent.is_empty()
            || processes().count() >= ranks && processes().any(is_waiting))
    })?;
    if chart.add(checks::daemons(&picture, &cluster.directory, ranks))? {
        cluster.trace(&mut picture, |_| true);
        if let Some(job) = Job::all(&picture.nodes).first() {
            chart.add(checks::library(job, &Symbols::of_this_machine()))?;
            chart.add(checks::ptrace(job))?;
        }
    }
    Ok(())
}

/// A job that no node of has answered has no name, and so may be ours until ours is found.
fn keep_job(picture: &mut Picture, name: &str) {
    let is_ours = |processes: &[Process]| processes.iter().any(|process| process.identity.name == name);
    let ours = picture.nodes.iter().find(|node| is_ours(&node.snapshot.processes)).map(|node| node.snapshot.job);
    let heard: Vec<JobId> = picture.nodes.iter().map(|node| node.snapshot.job).collect();
    picture.retain(|job| ours.map_or(!heard.contains(&job), |ours| job == ours));
}
