//! Looks at the watched jobs, and carries out what the policy decides.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
use mpitask_statedir::kept;
use mpitask_statedir::watched::WatchedJobs;
use mpitask_analysis::Job;
use mpitask_analysis::text::spoken;
use mpitask_analysis::why::PATIENCE;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::snapshot::{Liveness, Process};
use mpitask_protocol::wire::Query;
use nix::libc::SIGTERM;

use super::alarm::{Alarm, Reporter};
use super::children::Children;
use super::policy::{Decision, Event, Facts, Fate, Memory, Reason, Rules, decide};
use super::silence::Silence;
use super::time_limit::TimeLimits;
use super::{ending, facts, signalled};
use crate::cli::Watch;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::symbols::Symbols;
use crate::{note, notes};

/// How long daemons may take to start, or to save a crash, once the command has ended.
const DAEMONS_TIME: Duration = Duration::from_secs(1);
const SILENT_EFFORT: Duration = Duration::from_millis(100);

#[derive(PartialEq, Eq)]
pub enum Outcome {
    Quiet,
    /// A job hangs, and will not be ended.
    LeftHanging,
    AllEnded,
}

/// What is known of one job.
#[derive(Default)]
struct Watched {
    memory: Memory,
    /// Its end has been reported, or needs no report.
    is_end_told: bool,
    /// `watch` has ended it, or has tried to.
    is_given_up: bool,
    silence: Silence,
    is_out_of_reach: bool,
    /// Its daemons went without withdrawing.
    has_lost_daemons: bool,
}

/// One examination of a job, and what the policy makes of it.
struct Judgement {
    picture: Picture,
    facts: Facts,
    decision: Decision,
    memory: Memory,
}

pub struct Lookout<'w> {
    cluster: Cluster,
    options: &'w Watch,
    roll: Option<WatchedJobs>,
    jobs: BTreeMap<JobId, Watched>,
    reporter: Reporter<'w>,
    time_limits: TimeLimits,
    started: Instant,
    has_remarked: bool,
    pub has_reported_a_hang: bool,
    pub has_ended_a_job: bool,
    /// How long the latest look took, without its pauses.
    pub effort: Duration,
}

/// Whether a closer look could find anything.
fn is_suspect(process: &Process) -> bool {
    let mut threads = process.books.threads.iter();
    process.liveness != Liveness::Alive && !process.identity.finalized
        || threads.any(|thread| thread.is_in_mpi() && thread.seconds >= PATIENCE)
}

impl<'w> Lookout<'w> {
    pub fn new(cluster: Cluster, options: &'w Watch, roll: Option<WatchedJobs>) -> Self {
        Self {
            cluster,
            options,
            roll,
            jobs: BTreeMap::new(),
            reporter: Reporter::new(options),
            time_limits: TimeLimits::new(),
            started: Instant::now(),
            has_remarked: false,
            has_reported_a_hang: false,
            has_ended_a_job: false,
            effort: Duration::ZERO,
        }
    }

    fn watched(&mut self, job: JobId) -> &mut Watched {
        self.jobs.entry(job).or_default()
    }

    /// Asks the watched jobs that are running, in the way of `look`.
    fn survey(
        &mut self,
        look: impl FnOnce(&mut Cluster, &dyn Fn(JobId) -> bool) -> Result<Picture>,
    ) -> Result<Picture> {
        let signed = self.roll.as_ref().map(WatchedJobs::jobs).unwrap_or_default();
        let picture = look(&mut self.cluster, &|job| self.options.command.is_empty() || signed.contains(&job))?;
        picture.job_ids().union(&signed).for_each(|job| _ = self.watched(*job));
        picture.pruned.keys().for_each(|job| self.watched(*job).has_lost_daemons = true);
        self.reporter.names_job |= self.jobs.len() > 1;
        Ok(picture)
    }

    fn glance(&mut self) -> Result<Picture> {
        self.survey(|cluster, is_watched| cluster.gather(Query::default(), is_watched))
    }

    pub fn look(&mut self, children: &mut Children) -> Result<Outcome> {
        let started = Instant::now();
        let glance = self.glance()?;
        // Waiting for a silent node is no burden on the job.
        self.effort = started.elapsed().min(if glance.silent.is_empty() { Duration::MAX } else { SILENT_EFFORT });
        glance.pruned.values().flatten().for_each(note);
        let mut is_news = false;
        for entry in &glance.elsewhere {
            is_news |= !std::mem::replace(&mut self.watched(entry.job).is_out_of_reach, true);
        }
        if is_news {
            notes::out_of_reach(&self.cluster.directory, &glance.elsewhere).iter().for_each(note);
        }
        let running = glance.job_ids();
        self.report_crashes(&running, children)?;
        if running.is_empty() && !self.jobs.is_empty() && glance.elsewhere.is_empty() {
            return Ok(Outcome::AllEnded);
        }
        let slurm_job = |job: JobId| glance.slurm_id(job).map(|slurm| slurm.job);
        let mut near_limit: BTreeSet<u32> = running.iter().copied().filter_map(slurm_job).collect();
        near_limit.retain(|job| self.time_limits.has_come_near(*job, || self.cluster.time_left(*job)));

        let mut outcome = Outcome::Quiet;
        for job in running {
            if self.watched(job).is_given_up {
                continue;
            }
            self.report_silence(job, &glance, children)?;
            let is_time_limit_near = slurm_job(job).is_some_and(|job| near_limit.contains(&job));
            let mut processes =
                glance.nodes.iter().filter(|it| it.snapshot.job == job).flat_map(|it| &it.snapshot.processes);
            if !is_time_limit_near && !processes.any(is_suspect) {
                self.watched(job).memory.forget_hang();
            } else if self.attend(job, &glance.family(job), is_time_limit_near, children)? != Outcome::Quiet {
                outcome = Outcome::LeftHanging;
            }
        }
        Ok(outcome)
    }

    /// A job that a node has dropped out of gets no verdict, but the user must hear of it.
    fn report_silence(&mut self, id: JobId, glance: &Picture, children: &mut Children) -> Result<()> {
        let (is_silent, stall) = (glance.silent.iter().any(|silent| silent.job == id), self.options.stall);
        if self.watched(id).silence.is_due(is_silent, stall) {
            let picture = &self.cluster.examine(&|job| job == id)?;
            for job in Job::all(&picture.nodes).iter().chain(&picture.unheard()) {
                let diagnosis = &picture.diagnose(job, stall);
                if !picture.silent.is_empty() && !diagnosis.verdict.is_hang() {
                    self.reporter.raise(
                        &Alarm { event: Event::Silence, picture, job, diagnosis },
                        &Fate::Runs,
                        children,
                    );
                    picture.advice.iter().for_each(note);
                }
            }
        }
        Ok(())
    }

    /// After a node has come back, its ranks get the whole stall time to catch up.
    fn stall_of(&self, job: JobId) -> f64 {
        let is_recovering = self.jobs.get(&job).is_some_and(|it| it.silence.ended_within(self.options.stall));
        if is_recovering { f64::INFINITY } else { self.options.stall }
    }

    /// Examines a job, and changes nothing. `None` if it has gone.
    fn judge(
        &mut self,
        id: JobId,
        family: &BTreeSet<JobId>,
        is_time_limit_near: bool,
        children: &Children,
    ) -> Result<Option<Judgement>> {
        let Watch { stall, kill_stalled, kill_waiting, .. } = *self.options;
        let picture = self.cluster.examine(&|job| family.contains(&job))?;
        let started = Instant::now();
        let jobs = Job::all(&picture.nodes);
        let Some(job) = jobs.iter().find(|job| job.id == id) else { return Ok(None) };
        let (passed, now) = (children.relay.lock().passed.clone(), UNIX_EPOCH.elapsed()?.as_secs_f64());
        let facts = Facts {
            is_recovering: self.stall_of(id) > stall,
            is_signalled: signalled::during(job, &passed).any(|signal| now - signal.at < stall),
            is_time_limit_near,
            ..facts::of(&picture, &jobs, job, &picture.diagnose(job, self.stall_of(id)), stall)
        };
        let rules = Rules { stall, is_own_job: !self.options.command.is_empty(), kill_stalled, kill_waiting };
        let (mut decision, memory) =
            decide(&rules, self.watched(id).memory, &facts, self.started.elapsed().as_secs_f64());
        // A job that a signal is ending has not crashed.
        if signalled::cause_of_end(job, &passed).is_some() {
            decision.report.take_if(|event| *event == Event::Crash);
        }
        self.effort += started.elapsed();
        drop(jobs);
        Ok(Some(Judgement { picture, facts, decision, memory }))
    }

    fn attend(
        &mut self,
        id: JobId,
        family: &BTreeSet<JobId>,
        is_time_limit_near: bool,
        children: &mut Children,
    ) -> Result<Outcome> {
        let ends = |judgement: &Option<Judgement>| judgement.as_ref().is_some_and(|it| it.decision.fate == Fate::Ended);
        let mut judgement = self.judge(id, family, is_time_limit_near, children)?;
        // Nothing is ended on one examination.
        if ends(&judgement) {
            judgement = self.judge(id, family, is_time_limit_near, children)?;
        }
        let Some(Judgement { picture, facts, decision: Decision { report, fate }, memory }) = judgement else {
            return Ok(Outcome::Quiet);
        };
        self.watched(id).memory = memory;
        if let Some(event) = report {
            self.watched(id).is_end_told |= event == Event::Crash;
            self.has_reported_a_hang |= event == Event::Hang;
            if event == Event::TimeLimit {
                note(format_args!("Slurm's time limit is near; this is job {id} as it is now"));
            }
            self.report(event, &fate, picture, id, children);
        }
        match fate {
            Fate::Runs if report == Some(Event::Wait) => {
                note(format_args!(
                    "no rank of job {id} has completed a call for {}; it is left running, since it may only be slow{}",
                    spoken(facts.quiet_seconds),
                    if self.options.kill_waiting.is_none() { "; --kill-waiting TIME would end it" } else { "" }
                ));
            }
            Fate::Runs => {}
            Fate::Spared(reason) => {
                if report == Some(Event::Hang) {
                    note(format_args!("job {id} is left running, since {}", self.explain(&reason)));
                }
                let is_final = !matches!(reason, Reason::Unrest(_));
                return Ok(if is_final { Outcome::LeftHanging } else { Outcome::Quiet });
            }
            Fate::Ended => {
                // `--exec` may have taken long, or have freed a job that was not beyond hope.
                let is_settled = facts.is_certain && facts.unrest.is_none() || self.options.exec.is_none();
                if is_settled || report.is_none() || ends(&self.judge(id, family, false, children)?) {
                    let why = if facts.verdict.is_hang() { "hangs" } else { "has waited for too long" };
                    note(format_args!("ending job {id}, which {why}"));
                    self.end(id, family, children)?;
                }
            }
        }
        Ok(Outcome::Quiet)
    }

    fn explain(&self, reason: &Reason) -> String {
        match reason {
            Reason::SilentNode => "a node does not answer".to_owned(),
            Reason::Signalled => "it may be handling the signal that it has got".to_owned(),
            Reason::NotOwnJob => "it was not started by this watch; --kill-stalled would end it".to_owned(),
            Reason::NotCertain => "its hang is not certain; --kill-stalled would end it".to_owned(),
            Reason::Unrest(unrest) => {
                let or_else = if self.options.kill_stalled { ", or after the stall time" } else { "" };
                format!("{unrest}; it will be ended once all its ranks are stuck or finished{or_else}")
            }
        }
    }

    fn end(&mut self, id: JobId, family: &BTreeSet<JobId>, children: &mut Children) -> Result<()> {
        let is_only_job = self.glance().is_ok_and(|running| running.job_ids().is_subset(family));
        self.has_ended_a_job = true;
        self.watched(id).is_given_up = true;
        family.iter().for_each(|job| self.watched(*job).is_end_told = true);
        ending::end(&mut self.cluster, id, family, is_only_job, children)
    }

    /// Ranks are paused only here, when there is something to report. All of them are only if the job is lost.
    fn report(&mut self, event: Event, fate: &Fate, mut picture: Picture, id: JobId, children: &mut Children) {
        let stall = self.stall_of(id);
        if event != Event::Crash {
            let few = picture.worth_tracing(stall, &Symbols::of_this_machine(), |job| job == id);
            let wants_all = self.options.save.is_some() && (event == Event::Hang || *fate == Fate::Ended);
            self.cluster.trace(&mut picture, |gps| wants_all || few.contains(&gps));
        }
        for job in Job::all(&picture.nodes).iter().filter(|job| job.id == id) {
            let diagnosis = &picture.diagnose(job, stall);
            self.reporter.raise(&Alarm { event, picture: &picture, job, diagnosis }, fate, children);
        }
    }

    /// Reports on the jobs that are gone, from what their daemons kept.
    fn report_crashes(&mut self, running: &BTreeSet<JobId>, children: &mut Children) -> Result<()> {
        let is_due = |id: &JobId| !running.contains(id) && self.jobs.get(id).is_some_and(|it| !it.is_end_told);
        if !self.jobs.keys().any(is_due) {
            return Ok(());
        }
        let mut kept = kept::jobs(&self.cluster.directory)?;
        kept.retain(|(id, _)| is_due(id));
        for (id, folder) in kept {
            self.watched(id).is_end_told = true;
            let picture = &Picture::of_crash(&folder)?;
            for job in &Job::all(&picture.nodes) {
                let mut diagnosis = picture.diagnose(job, self.options.stall);
                let signal = signalled::cause_of_end(job, &children.relay.lock().passed);
                signal.iter().for_each(|signal| signalled::acquit(&mut diagnosis, *signal));
                let is_news = diagnosis.has_crashed
                    || diagnosis.may_have_crashed
                    || signal == Some(SIGTERM)
                    || diagnosis.verdict.is_hang() && !self.watched(id).memory.is_hang_told();
                if is_news {
                    let event = if diagnosis.has_crashed { Event::Crash } else { Event::Terminated };
                    self.reporter.raise(&Alarm { event, picture, job, diagnosis: &diagnosis }, &Fate::Runs, children);
                } else if let Some(signal) = signal {
                    note(format_args!("job {id} has ended after {}", signalled::name(signal)));
                }
            }
        }
        Ok(())
    }

    /// SIGTERM is the last chance to learn why a job took so long. A job that gets the signal is not paused meanwhile.
    pub fn report_termination(&mut self, children: &mut Children) -> Result<()> {
        let mut picture = self.survey(Cluster::examine)?;
        children.relay.lock().release();
        if self.options.command.is_empty() {
            let few = picture.worth_tracing(self.options.stall, &Symbols::of_this_machine(), |_| true);
            self.cluster.trace(&mut picture, |gps| few.contains(&gps));
        }
        for job in &Job::all(&picture.nodes) {
            if !std::mem::replace(&mut self.watched(job.id).is_end_told, true) {
                note("SIGTERM has arrived");
                let mut diagnosis = picture.diagnose(job, self.options.stall);
                let signal = signalled::cause_of_end(job, &children.relay.lock().passed);
                signal.iter().for_each(|signal| signalled::acquit(&mut diagnosis, *signal));
                let alarm = Alarm { event: Event::Terminated, picture: &picture, job, diagnosis: &diagnosis };
                self.reporter.raise(&alarm, &Fate::Runs, children);
            }
        }
        self.report_crashes(&picture.job_ids(), children)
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
                self.report_crashes(&BTreeSet::new(), children)?;
                let is_lost = |id: &JobId, watched: &Watched| {
                    watched.has_lost_daemons || glance.silent.iter().any(|it| it.job == *id)
                };
                for (id, _) in
                    self.jobs.iter().filter(|(id, it)| !it.is_end_told && is_lost(id, it) && children.status != Some(0))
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
        // Of a directory that cannot be used, `run` has told.
        if self.jobs.is_empty()
            && !std::mem::replace(&mut self.has_remarked, true)
            && crate::run::check(&self.cluster.directory).is_ok()
        {
            note(
                "no rank has registered, so nothing is watched; if the launcher does not pass on its environment, put `mpitask run` before the program",
            );
            crate::unseen::explanations(&self.cluster.directory).iter().for_each(note);
        }
    }
}
