//! Examines one job, and asks the policy what to do about it.

use std::collections::BTreeSet;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::Result;
use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::watch::policy::{Decision, Event, Facts, PolicyState, Rules, decide};
use mpitask_analysis::why::diagnose;
use mpitask_client::ClusterSnapshot;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;

use super::watchdog::Watchdog;
use super::{facts, signalled};
use crate::children::Children;
use crate::cli::Watch;

/// One examination of a job, and what the policy makes of it.
pub struct Examination {
    pub snapshot: ClusterSnapshot,
    pub is_progressing: bool,
    pub facts: Facts,
    pub decision: Decision,
    pub state: PolicyState,
}

impl Watchdog<'_> {
    /// Carries out nothing, and remembers nothing. `None` if the job has gone.
    pub fn judge(
        &mut self,
        id: JobId,
        family: &BTreeSet<JobId>,
        level: Level,
        is_time_limit_near: bool,
        children: &Children,
    ) -> Result<Option<Examination>> {
        let Watch { stall, kill_stalled, kill_waiting, .. } = *self.options;
        let mut snapshot = self.cluster.examine(level, &|job| family.contains(&job))?;
        let started = Instant::now();
        let stall = self.reporter.checks.as_ref().map_or(stall, |checks| checks.stall(&snapshot));
        let is_recovering = self.stall_of(id) > self.options.stall;
        let found = self.cluster.with_needed_histories(&mut snapshot, |snapshot, system| {
            // A spawned world that is joined to its parent is judged under the parent's id.
            let job = system.jobs.iter().find(|job| job.id == id)?;
            let passed = children.relay.lock().passed.clone();
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
            let diagnosis =
                diagnose(system, job, if is_recovering { f64::INFINITY } else { stall }, &SourceMap::default());
            let facts = Facts {
                is_recovering,
                is_signalled: signalled::during(job, &passed).any(|signal| now - signal.at < stall),
                is_time_limit_near,
                ..facts::of(snapshot, &system.jobs, job, &diagnosis, stall)
            };
            Some((facts, diagnosis.is_progressing(), signalled::cause_of_end(job, &passed)))
        });
        let Some((facts, is_progressing, ending_signal)) = found else { return Ok(None) };
        let rules = Rules { stall, is_own_job: !self.options.command.is_empty(), kill_stalled, kill_waiting };
        let (mut decision, state) =
            decide(&rules, self.watched(id).state, &facts, self.started.elapsed().as_secs_f64());
        // A job that a signal is ending has not crashed.
        if ending_signal.is_some() {
            decision.report.take_if(|event| *event == Event::Crash);
        }
        // A test may compute for as long as it likes.
        decision.report.take_if(|event| *event == Event::Wait && self.reporter.checks.is_some());
        self.effort += started.elapsed();
        Ok(Some(Examination { snapshot, is_progressing, facts, decision, state }))
    }
}
