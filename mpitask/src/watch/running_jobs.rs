//! Looks at the watched jobs that run, and carries out what the policy decides.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_analysis::watch::policy::{Decision, Event, Fate, SpareReason};
use mpitask_analysis::why::{PATIENCE, diagnose};
use mpitask_client::{ClusterSnapshot, Symbols};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Liveness, Process};
use mpitask_report::watch::Notice;

use super::alarm::Alarm;
use super::ending;
use super::examination::Examination;
use super::watchdog::Watchdog;
use crate::children::Children;
use crate::{note, notes};

/// The most effort that a look counts for if a node was silent.
const SILENT_EFFORT: Duration = Duration::from_millis(100);

#[derive(PartialEq, Eq)]
pub enum LookOutcome {
    Quiet,
    /// A job hangs, and will not be ended.
    LeftHanging,
    AllEnded,
    /// The jobs that still run cannot be watched.
    OnlyOtherBuilds,
}

/// Whether a closer look could find anything.
fn is_suspect(process: &Process) -> bool {
    let mut threads = process.books.threads.iter();
    process.liveness != Liveness::Alive && !process.identity.finalized
        || !process.vitals.leftovers.is_empty()
        || threads.any(|thread| thread.is_in_mpi() && thread.seconds >= PATIENCE)
}

impl Watchdog<'_> {
    pub fn look(&mut self, children: &mut Children) -> Result<LookOutcome> {
        let started = Instant::now();
        let glance = self.glance()?;
        // Waiting for a silent node is no burden on the job.
        self.effort = started.elapsed().min(if glance.silent.is_empty() { Duration::MAX } else { SILENT_EFFORT });
        glance.pruned.values().flatten().for_each(note);
        let mut is_news = false;
        for daemon in &glance.elsewhere {
            is_news |= !std::mem::replace(&mut self.watched(daemon.job).is_out_of_reach, true);
        }
        if is_news {
            notes::out_of_reach(&self.cluster.directory, &glance.elsewhere).iter().for_each(note);
        }
        if !glance.other_builds.is_subset(&self.other_builds) {
            self.other_builds.extend(&glance.other_builds);
            glance.other_build_error().iter().for_each(note);
        }
        let running = glance.job_ids();
        self.report_crashes(&(&running | &glance.other_builds), children)?;
        if running.is_empty() && !glance.other_builds.is_empty() && glance.elsewhere.is_empty() {
            return Ok(LookOutcome::OnlyOtherBuilds);
        }
        if running.is_empty() && !self.jobs.is_empty() && glance.elsewhere.is_empty() {
            return Ok(LookOutcome::AllEnded);
        }
        let slurm_job = |job: JobId| glance.slurm_id(job).map(|slurm| slurm.job);
        let mut near_limit: BTreeSet<u32> = running.iter().copied().filter_map(slurm_job).collect();
        near_limit.retain(|job| self.time_limits.has_come_near(*job, || self.cluster.time_left(*job)));

        for job in self.reporter.checks.iter_mut().flat_map(|checks| checks.hopeless(&glance)).collect::<Vec<_>>() {
            self.end(job, &glance.family(job), children)?;
        }
        let mut outcome = LookOutcome::Quiet;
        for job in running {
            if self.watched(job).is_given_up {
                continue;
            }
            self.report_silence(job, &glance, children)?;
            let is_time_limit_near = slurm_job(job).is_some_and(|job| near_limit.contains(&job));
            let family = glance.family(job);
            let mut processes = glance
                .nodes
                .iter()
                .filter(|it| family.contains(&it.snapshot.job))
                .flat_map(|it| &it.snapshot.processes);
            if !is_time_limit_near && !processes.any(is_suspect) {
                self.watched(job).state.forget_hang();
            } else if self.apply_policy(job, &family, is_time_limit_near, children)? != LookOutcome::Quiet {
                outcome = LookOutcome::LeftHanging;
            }
        }
        Ok(outcome)
    }

    /// A job that a node has dropped out of gets no verdict, but the user must hear of it.
    fn report_silence(&mut self, id: JobId, glance: &ClusterSnapshot, children: &mut Children) -> Result<()> {
        let (is_silent, stall) = (glance.silent.iter().any(|silent| silent.job == id), self.options.stall);
        if self.watched(id).silence.is_due(is_silent, stall) {
            let mut snapshot = self.cluster.examine(self.level_for_reports(), &|job| job == id)?;
            self.cluster.add_needed_histories(&mut snapshot, stall);
            let (snapshot, system) = (&snapshot, snapshot.system());
            for job in system.jobs.iter().chain(&system.unheard) {
                let diagnosis = &diagnose(&system, job, stall, &Symbols::of_this_machine());
                if !snapshot.silent.is_empty() && !diagnosis.verdict.is_hang() {
                    self.reporter.raise(
                        &Alarm { event: Event::Silence, snapshot, job, diagnosis },
                        &Fate::Runs,
                        children,
                    );
                    snapshot.advice.iter().for_each(note);
                }
            }
        }
        Ok(())
    }

    /// Examines a job, and reports on it or ends it as the policy decides.
    fn apply_policy(
        &mut self,
        id: JobId,
        family: &BTreeSet<JobId>,
        is_time_limit_near: bool,
        children: &mut Children,
    ) -> Result<LookOutcome> {
        let ends =
            |examination: &Option<Examination>| examination.as_ref().is_some_and(|it| it.decision.fate == Fate::Ended);
        let for_reports = self.level_for_reports();
        // A test is small, and may be over before a second examination.
        let first = if self.reporter.checks.is_some() { for_reports } else { Level::Diagnosis };
        let mut examination = self.judge(id, family, first, is_time_limit_near, children)?;
        let is_too_little = first != for_reports && examination.as_ref().is_some_and(|it| it.decision.report.is_some());
        // Nothing is ended on one examination.
        if ends(&examination) || is_too_little {
            drop(examination);
            examination = self.judge(id, family, for_reports, is_time_limit_near, children)?;
        }
        let Some(Examination { mut snapshot, is_progressing, facts, decision: Decision { report, fate }, state }) =
            examination
        else {
            return Ok(LookOutcome::Quiet);
        };
        self.watched(id).state = state;
        if let Some(event) = report {
            self.watched(id).is_end_told |= event == Event::Crash;
            self.has_reported_a_hang |= event == Event::Hang;
            if event == Event::TimeLimit {
                note(Notice::TimeLimitNear { job: id });
            }
            if is_progressing {
                self.cluster.add_profiles(&mut snapshot);
            }
            self.report(event, &fate, snapshot, id, children);
        }
        match fate {
            Fate::Runs if report == Some(Event::Wait) => {
                let has_kill_waiting = self.options.kill_waiting.is_some();
                note(Notice::LongWait { job: id, seconds: facts.quiet_seconds, has_kill_waiting });
            }
            Fate::Runs => {}
            Fate::Spared(reason) => {
                if report == Some(Event::Hang) {
                    note(Notice::Spared { job: id, reason: &reason, has_kill_stalled: self.options.kill_stalled });
                }
                let is_final = !matches!(reason, SpareReason::ActiveRanks(_));
                return Ok(if is_final { LookOutcome::LeftHanging } else { LookOutcome::Quiet });
            }
            Fate::Ended => {
                // `--exec` may have taken long, or have freed a job that was not beyond hope.
                let is_settled = facts.is_certain && facts.active.is_none() || self.options.exec.is_none();
                if is_settled || report.is_none() || ends(&self.judge(id, family, first, false, children)?) {
                    note(Notice::Ending { job: id, is_hang: facts.verdict.is_hang() });
                    self.end(id, family, children)?;
                }
            }
        }
        Ok(LookOutcome::Quiet)
    }

    fn end(&mut self, id: JobId, family: &BTreeSet<JobId>, children: &mut Children) -> Result<()> {
        let is_only_job = self.glance().is_ok_and(|running| running.job_ids().is_subset(family));
        self.has_ended_a_job = true;
        self.watched(id).is_given_up = true;
        family.iter().for_each(|job| self.watched(*job).is_end_told = true);
        ending::end(&mut self.cluster, id, family, is_only_job, children)
    }

    /// Ranks are paused only here, when there is something to report. All ranks are paused only if the job is lost.
    fn report(&mut self, event: Event, fate: &Fate, mut snapshot: ClusterSnapshot, id: JobId, children: &mut Children) {
        let (stall, symbols) = (self.stall_of(id), Symbols::of_this_machine());
        if event != Event::Crash {
            let few = snapshot.worth_tracing(stall, &symbols, |job| job == id);
            let wants_all = self.options.save.is_some() && (event == Event::Hang || *fate == Fate::Ended);
            self.cluster.trace(&mut snapshot, |gps| wants_all || few.contains(&gps));
            // A stack may change the verdict, and with it the rules that apply.
            self.cluster.add_needed_histories(&mut snapshot, stall);
        }
        snapshot.with_joined_system(|system| {
            for job in system.jobs.iter().filter(|job| job.id == id) {
                let diagnosis = &diagnose(system, job, stall, &symbols);
                self.reporter.raise(&Alarm { event, snapshot: &snapshot, job, diagnosis }, fate, children);
            }
        });
        snapshot.advice.iter().for_each(note);
    }
}
