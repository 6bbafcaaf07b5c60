//! `mpitask check`. It is `watch` with ranks that check themselves, and with a report at the end on the jobs that have not hung.

mod ignore;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpitask_analysis::Job;
use mpitask_analysis::why::{Cause, Crash, Diagnosis, FindingKind, diagnose};
use mpitask_client::{ClusterSnapshot, Symbols, saved};
use mpitask_protocol::environment;
use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::snapshot::{Node, NodeSnapshot, Process};
use mpitask_protocol::violation::{Checking, Rule};
use mpitask_protocol::vitals::ExitStatus;
use mpitask_report::check::{Totals, bystanders};
use mpitask_report::why::Report;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::watched::WatchedJobs;

pub use self::ignore::Ignored;
use crate::cli::{Check, Watch};
use crate::remembered::Remembered;
use crate::{DONE, FAILED, HUNG, note, watch};

/// By then every rank that takes part has been listed, since the library has started on all.
const JOINING_TIME: Duration = Duration::from_secs(3);
/// In seconds: the stall time once members have made different collectives, which is not expected to end well.
const DOOMED_STALL: f64 = 2.0;

pub fn run(directory: &StateDirectory, options: &Check) -> Result<u8> {
    options.save.iter().try_for_each(|path| saved::check(path))?;
    crate::shim_file::check(directory).context("nothing can be checked")?;
    let Check { stall, via, command, .. } = options;
    let watching = Watch {
        stall: *stall,
        kill_stalled: true,
        kill_waiting: None,
        save: None,
        exec: None,
        job: None,
        via: via.clone(),
        command: command.clone(),
    };
    let (told, joining, failed, unchecked) = Default::default();
    watch::run(directory, &watching, Some(Checks { options, told, joining, failed, unchecked }))
}

pub struct Checks<'c> {
    options: &'c Check,
    /// The nodes of the jobs that have hung or crashed, as they were when that was reported.
    told: BTreeMap<(JobId, String), NodeSnapshot>,
    /// Since when some rank of each job has been waiting for the others to take part.
    joining: BTreeMap<JobId, Instant>,
    failed: BTreeSet<JobId>,
    unchecked: BTreeSet<JobId>,
}

/// A crash that is no misuse of MPI is the command's own affair.
fn has_error(diagnosis: &Diagnosis) -> bool {
    let is_misuse = |cause: &Cause| match cause {
        Cause::RankExited { crash: Crash::FatalError(_), .. } => true,
        Cause::RankExited { ranks, .. } => {
            ranks[0].process.vitals.ending.is_some_and(|it| it.status == Some(ExitStatus::Code(0)))
        }
        _ => false,
    };
    diagnosis.verdict.is_hang()
        || diagnosis.has_violations()
        || diagnosis.findings.iter().any(|finding| is_misuse(&finding.cause))
}

fn print(job: &Job, diagnosis: &Diagnosis, symbols: &Symbols) {
    let report = Report { job, diagnosis, profile: None, names_job: false, is_whole: true };
    // One write, so that the job's own output does not cut into it.
    let _ = io::stderr().write_all((report.text(symbols) + "\n").as_bytes());
}

impl Checks<'_> {
    /// Asks the daemons for what the last report needs, and gives the variable that makes ranks check themselves.
    pub fn prepare(&self, own_jobs: Option<&WatchedJobs>) -> Result<(&'static str, String)> {
        own_jobs
            .context("nothing can be checked, as the state directory cannot be written; set MPITASK_DIR")?
            .ask_for_last_answers()?;
        Ok((environment::CHECK, ignore::setting(&self.options.ignore)))
    }

    /// In seconds.
    pub fn stall(&self, snapshot: &ClusterSnapshot) -> f64 {
        let mut violations = snapshot.processes().flat_map(|process| &process.books.violations);
        let is_doomed = self.options.ignore.is_empty() && violations.any(|it| matches!(it.rule, Rule::Collective(_)));
        if is_doomed { self.options.stall.min(DOOMED_STALL) } else { self.options.stall }
    }

    /// Reports on a job that hangs or has crashed.
    pub fn tell(&mut self, id: JobId, mut snapshot: ClusterSnapshot) {
        let (symbols, stall) = (Symbols::of_this_machine(), self.stall(&snapshot));
        ignore::remove(&self.options.ignore, &mut snapshot, &symbols);
        let worlds = snapshot.with_joined_system(|system| {
            let job = system.jobs.iter().find(|job| job.id == id)?;
            let diagnosis = diagnose(system, job, stall, &symbols);
            print(job, &diagnosis, &symbols);
            self.failed.extend(has_error(&diagnosis).then_some(id));
            Some(snapshot.job_ids().into_iter().filter(|world| job.includes(*world)).collect::<BTreeSet<_>>())
        });
        let nodes = snapshot
            .nodes
            .into_iter()
            .map(|node| node.snapshot)
            .filter(|node| worlds.as_ref().is_some_and(|it| it.contains(&node.job)));
        self.told.extend(nodes.map(|node| ((node.job, node.host.clone()), node)));
    }

    /// The jobs that wait in vain for some rank to take part. Each is given once, and the user is told.
    pub fn hopeless(&mut self, glance: &ClusterSnapshot) -> Vec<JobId> {
        let is_joining = |process: &Process| process.identity.checking == Some(Checking::Joining);
        if !glance.processes().any(is_joining) {
            return Vec::new();
        }
        let system = glance.system();
        let is_hopeless = |job: &&Job| {
            let unchecked =
                job.processes.iter().filter(|at| at.process.identity.checking.is_none()).map(|at| at.rank());
            let absent: Vec<_> = job.each_missing_rank().chain(unchecked).collect();
            job.processes.iter().any(|at| is_joining(at.process))
                && self.joining.entry(job.id).or_insert_with(Instant::now).elapsed() >= JOINING_TIME
                && !absent.is_empty()
                && system.silent_of(job.id).next().is_none()
                && self.unchecked.insert(job.id).then(|| note(bystanders(job, absent))).is_some()
        };
        system.jobs.iter().filter(is_hopeless).map(|job| job.id).collect()
    }

    /// Reports on the other jobs, saves all, and gives the exit status. `status` is the command's.
    pub fn conclude(mut self, own_jobs: &WatchedJobs, this_host: String, status: u8) -> u8 {
        let told: BTreeSet<JobId> = self.told.keys().map(|(job, _)| *job).collect();
        let mut nodes: Vec<Node> =
            (0..).map(NodeId).zip(self.told.into_values()).map(|(id, snapshot)| Node { id, snapshot }).collect();
        let (mut others, symbols) = (Remembered::default(), Symbols::of_this_machine());
        let answers = own_jobs
            .last_answers()
            .into_iter()
            .filter(|it| !told.contains(&it.job) && !self.unchecked.contains(&it.job));
        others.add(answers);
        others.complete(&mut nodes, &[]);
        let mut snapshot = ClusterSnapshot { this_host, nodes, ..ClusterSnapshot::default() };
        ignore::remove(&self.options.ignore, &mut snapshot, &symbols);

        let mut totals = Totals::default();
        let system = snapshot.system();
        for job in &system.jobs {
            let diagnosis = diagnose(&system, job, self.options.stall, &symbols);
            let leaks = diagnosis.warnings.iter().filter(|it| it.kind() == FindingKind::Leak).count();
            if !told.contains(&job.id) && (diagnosis.has_violations() || leaks > 0) {
                print(job, &diagnosis, &symbols);
            }
            self.failed.extend(diagnosis.has_violations().then_some(job.id));
            let stages = || job.processes.iter().map(|at| at.process.identity.checking);
            if stages().any(|stage| stage.is_none()) || !told.contains(&job.id) && !job.missing_ranks().is_empty() {
                self.unchecked.insert(job.id);
            }
            totals.with_sessions += usize::from(
                job.processes
                    .iter()
                    .any(|at| at.process.identity.may_resume && at.process.identity.checking == Some(Checking::Sends)),
            );
            totals.warnings += leaks;
        }
        self.unchecked.extend(&own_jobs.jobs() - &snapshot.job_ids());
        let totals = Totals {
            jobs: own_jobs.jobs().len(),
            failed: self.failed.len(),
            unchecked: self.unchecked.len(),
            ..totals
        };
        let saving = self.options.save.iter().try_for_each(|path| saved::write(&snapshot, &symbols, path));
        let is_saved = saving.inspect_err(|error| note(format_args!("{error:#}"))).is_ok();
        (!matches!(status, 126 | 127) || totals.jobs > 0).then(|| note(&totals));
        match status {
            _ if totals.failed > 0 => HUNG,
            DONE if totals.unchecked > 0 || !is_saved => FAILED,
            _ if !self.joining.is_empty() && totals.unchecked > 0 => FAILED,
            _ => status,
        }
    }
}
