//! Reports on jobs that have ended or are about to: after a crash, a SIGTERM, or the end of the command.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use mpitask_analysis::watch::policy::{Event, Fate};
use mpitask_client::{ClusterSnapshot, Symbols};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_report::watch::Notice;
use mpitask_statedir::kept;
use nix::libc::SIGTERM;

use super::alarm::Alarm;
use super::signalled;
use super::watchdog::Watchdog;
use crate::children::Children;
use crate::note;

/// How long daemons may take to start, or to save a crash, once the command has ended.
const DAEMONS_TIME: Duration = Duration::from_secs(1);

impl Watchdog<'_> {
    /// Reports on the jobs that are gone, from what their daemons kept.
    pub fn report_crashes(&mut self, running: &BTreeSet<JobId>, children: &mut Children) -> Result<()> {
        let is_due = |id: &JobId| !running.contains(id) && self.jobs.get(id).is_some_and(|it| !it.is_end_told);
        let due = self.jobs.keys().copied().filter(is_due).map(|id| (id, kept::folder(&self.cluster.directory, id)));
        for (id, folder) in due.filter(|(_, folder)| kept::has_snapshot(folder)).collect::<Vec<_>>() {
            self.watched(id).is_end_told = true;
            let (snapshot, _) = &mpitask_client::read_kept(&folder)?;
            let system = snapshot.system();
            for job in &system.jobs {
                let signal = signalled::cause_of_end(job, &children.relay.lock().passed);
                let diagnosis = signalled::diagnose_end(&system, job, self.options.stall, signal);
                let is_news = diagnosis.has_crashed()
                    || diagnosis.may_have_crashed()
                    || signal == Some(SIGTERM)
                    || diagnosis.verdict.is_hang() && !self.watched(id).state.is_hang_told();
                if is_news {
                    let event = if diagnosis.has_crashed() { Event::Crash } else { Event::Terminated };
                    self.reporter.raise(&Alarm { event, snapshot, job, diagnosis: &diagnosis }, &Fate::Runs, children);
                } else if let Some(signal) = signal {
                    note(Notice::EndedBySignal { job: id, signal: &signalled::name(signal) });
                }
            }
        }
        Ok(())
    }

    /// SIGTERM is the last chance to learn why a job took so long. A job that gets the signal is not paused meanwhile.
    pub fn report_termination(&mut self, children: &mut Children) -> Result<()> {
        let mut snapshot = self.ask_jobs(|cluster, is_wanted| cluster.examine(Level::Everything, is_wanted))?;
        children.relay.lock().release();
        if self.options.command.is_empty() {
            let few = snapshot.worth_tracing(self.options.stall, &Symbols::of_this_machine(), |_| true);
            self.cluster.trace(&mut snapshot, |gps| few.contains(&gps));
        }
        let system = snapshot.system();
        for job in &system.jobs {
            if !std::mem::replace(&mut self.watched(job.id).is_end_told, true) {
                note(Notice::Sigterm);
                let signal = signalled::cause_of_end(job, &children.relay.lock().passed);
                let diagnosis = signalled::diagnose_end(&system, job, self.options.stall, signal);
                let alarm = Alarm { event: Event::Terminated, snapshot: &snapshot, job, diagnosis: &diagnosis };
                self.reporter.raise(&alarm, &Fate::Runs, children);
            }
        }
        self.report_crashes(&snapshot.job_ids(), children)
    }

    /// Gives the last reports, after the command has ended.
    pub fn conclude(&mut self, children: &mut Children) -> Result<()> {
        let last_glance = self.await_daemons(children)?;
        // With these statuses, the command could not be run at all.
        if !matches!(children.status, Some(126 | 127)) {
            self.report_absence();
        }
        self.report_crashes(&BTreeSet::new(), children)?;
        for (job, watched) in &self.jobs {
            let is_lost = watched.has_lost_daemons || last_glance.silent.iter().any(|silent| silent.job == *job);
            if is_lost && !watched.is_end_told && children.status != Some(0) {
                note(Notice::DaemonsKilled { job: *job });
            }
        }
        Ok(())
    }

    /// Waits briefly for the daemons to come and go, and gives the last glance at them.
    fn await_daemons(&mut self, children: &mut Children) -> Result<ClusterSnapshot> {
        let deadline = Instant::now() + DAEMONS_TIME;
        loop {
            let glance = self.glance()?;
            let is_starting = self.jobs.is_empty() && Instant::now() + DAEMONS_TIME * 4 / 5 < deadline;
            if glance.nodes.is_empty() && !is_starting || Instant::now() >= deadline {
                return Ok(glance);
            }
            children.sleep(Duration::from_millis(10));
        }
    }
}
