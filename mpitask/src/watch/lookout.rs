//! Looks at the watched jobs, and decides what to report and what to end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_agentd::postmortem;
use mpitask_agentd::roll::Roll;
use mpitask_analysis::Job;
use mpitask_analysis::why::{Diagnosis, PATIENCE, Verdict};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Liveness, Process};
use mpitask_protocol::wire::Query;
use nix::sys::signal::Signal;

use super::alarm::{Alarm, Event};
use super::children::Children;
use super::silence::Silence;
use crate::cli::Watch;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::symbols::Symbols;
use crate::{note, notes};

/// After a crash, the launcher gets this long to end the job in its own way.
const LAUNCHERS_TURN: Duration = Duration::from_secs(5);
/// How long daemons may take to start, or to save a crash, once the command has ended.
const DAEMONS_TIME: Duration = Duration::from_secs(1);
const SILENT_EFFORT: Duration = Duration::from_millis(100);

pub enum Outcome {
    Quiet,
    /// A job hangs, and is left running.
    Reported,
    /// These jobs are to be ended.
    Doomed(BTreeSet<JobId>),
    AllEnded,
}

/// What has been said about one job.
#[derive(Default)]
struct Told {
    hang: bool,
    crash: Option<Instant>,
    ended: bool,
    silence: Silence,
    is_out_of_reach: bool,
    /// Its daemons went without withdrawing.
    has_lost_daemons: bool,
}

pub struct Lookout<'w> {
    pub cluster: Cluster,
    options: &'w Watch,
    roll: Option<Roll>,
    jobs: BTreeMap<JobId, Told>,
    has_remarked: bool,
    is_termination_pending: bool,
    /// How long the latest look took, without its pauses.
    pub effort: Duration,
}

/// Whether a closer look could find anything.
fn is_suspect(process: &Process) -> bool {
    let mut threads = process.books.threads.iter();
    process.liveness != Liveness::Alive && !process.identity.finalized
        || threads.any(|thread| thread.is_in_mpi() && thread.seconds >= PATIENCE)
}

/// Ranks may stall for no other reason than that a node is cut off for a while.
fn may_recover(picture: &Picture, diagnosis: &Diagnosis) -> bool {
    !picture.silent.is_empty() && diagnosis.verdict != Verdict::Deadlock
}

impl<'w> Lookout<'w> {
    pub fn new(cluster: Cluster, options: &'w Watch, roll: Option<Roll>) -> Self {
        let (jobs, effort) = (BTreeMap::new(), Duration::ZERO);
        Self { cluster, options, roll, jobs, has_remarked: false, is_termination_pending: false, effort }
    }

    /// A quick look at the watched jobs that are running.
    fn glance(&mut self) -> Result<Picture> {
        let signed = self.roll.as_ref().map(Roll::jobs).unwrap_or_default();
        let is_watched = |job: JobId| self.options.command.is_empty() || signed.contains(&job);
        let picture = self.cluster.gather(Query::default(), &is_watched)?;
        picture.job_ids().union(&signed).for_each(|job| _ = self.jobs.entry(*job).or_default());
        picture.pruned.keys().for_each(|job| self.jobs.entry(*job).or_default().has_lost_daemons = true);
        Ok(picture)
    }

    pub fn look(&mut self, children: &mut Children) -> Result<Outcome> {
        let started = Instant::now();
        let glance = self.glance()?;
        // Waiting for a silent node is no burden on the job.
        self.effort = started.elapsed().min(if glance.silent.is_empty() { Duration::MAX } else { SILENT_EFFORT });
        glance.pruned.values().flatten().for_each(note);
        let mut is_news = false;
        for entry in &glance.elsewhere {
            is_news |= !std::mem::replace(&mut self.jobs.entry(entry.job).or_default().is_out_of_reach, true);
        }
        if is_news {
            notes::out_of_reach(&self.cluster.directory, &glance.elsewhere).iter().for_each(note);
        }
        let running = glance.job_ids();
        self.report_crashes(&running, Event::Crash, children)?;
        if running.is_empty() && !self.jobs.is_empty() && glance.elsewhere.is_empty() {
            return Ok(Outcome::AllEnded);
        }
        let mut outcome = Outcome::Quiet;
        for job in running {
            self.report_silence(job, &glance, children)?;
            let mut processes =
                glance.nodes.iter().filter(|it| it.snapshot.job == job).flat_map(|it| &it.snapshot.processes);
            if !processes.any(is_suspect) {
                self.jobs.entry(job).or_default().hang = false;
                continue;
            }
            match self.judge(job, children)? {
                doomed @ Outcome::Doomed(_) => return Ok(doomed),
                Outcome::Reported => outcome = Outcome::Reported,
                _ => {}
            }
        }
        Ok(outcome)
    }

    /// A job that a node has dropped out of gets no verdict, but the user must hear of it.
    fn report_silence(&mut self, id: JobId, glance: &Picture, children: &mut Children) -> Result<()> {
        let is_silent = glance.silent.iter().any(|silent| silent.job == id);
        if self.jobs.entry(id).or_default().silence.is_due(is_silent, self.options.stall) {
            let picture = self.cluster.examine(&|job| job == id)?;
            for job in Job::all(&picture.nodes).iter().chain(&picture.unheard()) {
                let diagnosis = &picture.diagnose(job, self.options.stall);
                if !picture.silent.is_empty() && !diagnosis.verdict.is_hang() {
                    Alarm { event: Event::Silence, picture: &picture, job, diagnosis }.raise(self.options, children);
                    picture.advice.iter().for_each(note);
                }
            }
        }
        Ok(())
    }

    /// After a node has come back, its ranks get the whole stall time to catch up.
    fn stall_of(&self, job: JobId) -> f64 {
        let is_recovering = self.jobs.get(&job).is_some_and(|told| told.silence.ended_within(self.options.stall));
        if is_recovering { f64::INFINITY } else { self.options.stall }
    }

    fn is_overdue(&self, job: JobId, diagnosis: &Diagnosis) -> bool {
        diagnosis.verdict.is_hang() && diagnosis.seconds >= self.stall_of(job)
    }

    fn is_doomed(&self, job: JobId, diagnosis: &Diagnosis, picture: &Picture) -> bool {
        let may_end = self.options.kill_stalled || !self.options.command.is_empty();
        let is_hopeless = diagnosis.certain || self.options.kill_stalled && self.is_overdue(job, diagnosis);
        may_end && is_hopeless && diagnosis.killed.is_none() && !may_recover(picture, diagnosis)
    }

    fn judge(&mut self, id: JobId, children: &mut Children) -> Result<Outcome> {
        let picture = self.cluster.examine(&|job| job == id)?;
        let started = Instant::now();
        let jobs = Job::all(&picture.nodes);
        let Some(job) = jobs.first() else { return Ok(Outcome::Quiet) };
        let diagnosis = picture.diagnose(job, self.stall_of(id));
        self.effort += started.elapsed();
        let is_doomed = self.is_doomed(id, &diagnosis, &picture);
        let is_due = diagnosis.certain || self.is_overdue(id, &diagnosis);

        let told = self.jobs.entry(id).or_default();
        if diagnosis.has_crashed {
            let crashed = *told.crash.get_or_insert_with(|| {
                Alarm { event: Event::Crash, picture: &picture, job, diagnosis: &diagnosis }
                    .raise(self.options, children);
                Instant::now()
            });
            if crashed.elapsed() < LAUNCHERS_TURN {
                return Ok(Outcome::Quiet);
            }
            told.hang = true;
        }
        told.hang &= diagnosis.verdict != Verdict::Progressing;
        if is_doomed && self.confirm(id)? {
            if !diagnosis.has_crashed {
                self.report_hang(&picture, id, children);
            }
            // `--exec` may have taken long, or have freed a job whose hang was not certain.
            if self.options.exec.is_none() || diagnosis.certain || self.confirm(id)? {
                note(format_args!("ending job {id}, which hangs"));
                let ours = self.roll.iter().flat_map(Roll::jobs);
                return Ok(Outcome::Doomed(ours.chain([id]).collect()));
            }
        } else if is_due && !is_doomed && diagnosis.killed.is_none() {
            if !std::mem::replace(&mut self.jobs.entry(id).or_default().hang, true) {
                self.report_hang(&picture, id, children);
                let how = match diagnosis.certain {
                    _ if may_recover(&picture, &diagnosis) => "a node does not answer",
                    true => "it was not started by this watch; --kill-stalled would end it",
                    false => "its hang is not certain; --kill-stalled would end it",
                };
                note(format_args!("job {id} is left running, since {how}"));
            }
            return Ok(Outcome::Reported);
        }
        Ok(Outcome::Quiet)
    }

    /// Ranks are paused only here and at SIGTERM, when there is something to report.
    fn report_hang(&mut self, picture: &Picture, id: JobId, children: &mut Children) {
        let (mut picture, stall) = (picture.clone(), self.stall_of(id));
        let few = picture.worth_tracing(stall, &Symbols::of_this_machine(), |_| true);
        self.cluster.trace(&mut picture, |gps| self.options.save.is_some() || few.contains(&gps));
        for job in &Job::all(&picture.nodes) {
            let diagnosis = &picture.diagnose(job, stall);
            Alarm { event: Event::Hang, picture: &picture, job, diagnosis }.raise(self.options, children);
        }
    }

    /// Nothing is ended on one examination.
    fn confirm(&mut self, id: JobId) -> Result<bool> {
        let picture = self.cluster.examine(&|job| job == id)?;
        Ok(Job::all(&picture.nodes)
            .iter()
            .any(|job| self.is_doomed(id, &picture.diagnose(job, self.stall_of(id)), &picture)))
    }

    /// Reports on the jobs that are gone, from what their daemons kept.
    fn report_crashes(&mut self, running: &BTreeSet<JobId>, event: Event, children: &mut Children) -> Result<()> {
        for (id, told) in self.jobs.iter_mut().filter(|(id, told)| !running.contains(id) && !told.ended) {
            let kept = postmortem::jobs(&self.cluster.directory)?.into_iter().find(|(job, _)| job == id);
            let Some((_, folder)) = kept else { continue };
            told.ended = true;
            let picture = Picture::of_crash(&folder)?;
            for job in &Job::all(&picture.nodes) {
                let diagnosis = picture.diagnose(job, self.options.stall);
                let is_news = diagnosis.has_crashed
                    || diagnosis.may_have_crashed
                    || event == Event::Terminated
                    || diagnosis.verdict.is_hang() && !told.hang;
                if told.crash.is_none() && is_news {
                    let event = if diagnosis.has_crashed { event } else { Event::Terminated };
                    Alarm { event, picture: &picture, job, diagnosis: &diagnosis }.raise(self.options, children);
                }
            }
        }
        Ok(())
    }

    /// A scheduler sends SIGTERM at the time limit, which is the last chance to learn why the job took so long.
    pub fn report_termination(&mut self, children: &mut Children) -> Result<()> {
        self.is_termination_pending = true;
        let running = self.glance()?.job_ids();
        let mut picture = self.cluster.examine(&|job| running.contains(&job))?;
        let few = picture.worth_tracing(self.options.stall, &Symbols::of_this_machine(), |_| true);
        self.cluster.trace(&mut picture, |gps| few.contains(&gps));
        self.pass_on_termination(children);
        for job in &Job::all(&picture.nodes) {
            if !std::mem::replace(&mut self.jobs.entry(job.id).or_default().ended, true) {
                note("SIGTERM has arrived");
                let diagnosis = &picture.diagnose(job, self.options.stall);
                Alarm { event: Event::Terminated, picture: &picture, job, diagnosis }.raise(self.options, children);
            }
        }
        self.report_crashes(&picture.job_ids(), Event::Terminated, children)
    }

    pub fn pass_on_termination(&mut self, children: &Children) {
        if std::mem::take(&mut self.is_termination_pending) {
            children.signal_command(Signal::SIGTERM);
        }
    }

    /// After the command has ended.
    pub fn conclude(&mut self, children: &mut Children) -> Result<()> {
        let deadline = Instant::now() + DAEMONS_TIME;
        loop {
            let glance = self.glance()?;
            let is_starting = self.jobs.is_empty() && Instant::now() + DAEMONS_TIME * 4 / 5 < deadline;
            if glance.nodes.is_empty() && !is_starting || Instant::now() >= deadline {
                // With these, the command could not be run at all.
                if !matches!(children.status, Some(126 | 127)) {
                    self.remark_on_absence();
                }
                self.report_crashes(&BTreeSet::new(), Event::Crash, children)?;
                let is_lost =
                    |id: &JobId, told: &Told| told.has_lost_daemons || glance.silent.iter().any(|it| it.job == *id);
                for (id, _) in
                    self.jobs.iter().filter(|(id, told)| !told.ended && is_lost(id, told) && children.status != Some(0))
                {
                    note(format_args!(
                        "there is no report on job {id}: its daemons were killed with it, before they could keep its state"
                    ));
                }
                return Ok(());
            }
            children.linger(Duration::from_millis(10));
        }
    }

    pub fn remark_on_absence(&mut self) {
        if self.jobs.is_empty() && !std::mem::replace(&mut self.has_remarked, true) {
            note(
                "no rank has registered, so nothing is watched; if the launcher does not pass on its environment, put `mpitask run` before the program",
            );
            crate::run::check(&self.cluster.directory).err().iter().for_each(note);
            crate::unseen::explanations(&self.cluster.directory).iter().for_each(note);
        }
    }
}
