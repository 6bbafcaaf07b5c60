//! What `watch` does when it has something to say: the report, `--save` and `--exec`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use mpitask_analysis::Job;
use mpitask_analysis::profile::JobProfile;
use mpitask_analysis::watch::policy::{Event, Fate};
use mpitask_analysis::why::Diagnosis;
use mpitask_client::{ClusterSnapshot, Symbols, saved};
use mpitask_protocol::ids::JobId;
use mpitask_report::ranges;
use mpitask_report::watch::Notice;
use mpitask_report::why::{Report, explain};
use nix::sys::signal::kill;

use crate::check::Checks;
use crate::children::Children;
use crate::cli::{WHY_STALL, Watch};
use crate::note;

/// How long the job is left as it is for `--exec`.
const HOOK_TIME: Duration = Duration::from_secs(60);
/// The kernel refuses a variable of over 128 KiB.
const LONGEST_VALUE: usize = 16 << 10;

pub struct Alarm<'r, 'a> {
    pub event: Event,
    pub snapshot: &'a ClusterSnapshot,
    pub job: &'a Job<'a>,
    pub diagnosis: &'r Diagnosis<'a>,
}

pub struct Reporter<'w> {
    options: &'w Watch,
    /// There has been more than one job, or there may be.
    pub names_job: bool,
    /// The job whose hang or crash the file of `--save` holds.
    saved_failure: Option<JobId>,
    /// Under `mpitask check`, which reports hangs and crashes itself.
    pub checks: Option<Checks<'w>>,
}

impl<'w> Reporter<'w> {
    pub fn new(options: &'w Watch) -> Self {
        Self { options, names_job: options.command.is_empty(), saved_failure: None, checks: None }
    }

    pub fn raise(&mut self, alarm: &Alarm, fate: &Fate, children: &mut Children) {
        let (symbols, options, names_job) = (Symbols::of_this_machine(), self.options, self.names_job);
        let Alarm { event, snapshot, job, diagnosis } = *alarm;
        if let (Some(checks), Event::Hang | Event::Crash) = (&mut self.checks, event) {
            return checks.tell(job.id, snapshot.clone());
        }
        let profile = JobProfile::if_progressing(job, diagnosis, &symbols);
        let report = Report { job, diagnosis, profile: profile.as_ref(), names_job, is_whole: false }.text(&symbols);
        // One write, so that the job's own output does not cut into it.
        let _ = io::stderr().write_all(report.as_bytes());

        let is_saved = |path: &&std::path::PathBuf| {
            let written = saved::write(snapshot, &symbols, path);
            written.inspect_err(|error| note(format_args!("{error:#}"))).is_ok()
        };
        // A job that may be healthy must not displace the evidence on one that has failed.
        let has_failed = matches!(event, Event::Hang | Event::Crash) || *fate == Fate::Ended;
        let may_save = has_failed || self.saved_failure.is_none_or(|failed| failed == job.id);
        let saved = options.save.as_ref().filter(|_| may_save).filter(is_saved).map(|path| path.display().to_string());
        if has_failed && saved.is_some() {
            self.saved_failure = Some(job.id);
        }
        // With a longer stall time than ours, `why` would see no stall in the file.
        let stall = Some(options.stall).filter(|stall| *stall < WHY_STALL);
        saved.iter().for_each(|path| note(Notice::Saved { path, stall }));

        let Some(hook) = options.exec.as_ref().filter(|_| event.runs_hook(fate)) else { return };
        match children.spawn(&["/bin/sh".into(), "-c".into(), hook.clone()], &alarm.variables(report, saved)) {
            Err(error) => note(format_args!("cannot run the command of --exec: {error}")),
            Ok(pid) => {
                let deadline = Instant::now() + HOOK_TIME;
                while kill(pid, None).is_ok() && Instant::now() < deadline {
                    children.sleep(Duration::from_millis(10));
                }
            }
        }
    }
}

impl Alarm<'_, '_> {
    /// The environment of the command of `--exec`.
    fn variables(&self, report: String, saved: Option<String>) -> [(&'static str, String); 9] {
        let first = self.diagnosis.findings.first();
        let ranks =
            first.iter().flat_map(|finding| &finding.culprits).map(|culprit| self.job.in_own_world(culprit.rank));
        let ranks = ranks.filter(|culprit| culprit.job == self.job.id).map(|culprit| culprit.rank.0);
        let event = match self.event {
            Event::Hang | Event::Wait => "hang",
            Event::Crash => "crash",
            Event::Terminated | Event::TimeLimit => "terminated",
            Event::Silence => "silence",
        };
        let variables = [
            ("MPITASK_EVENT", event.to_owned()),
            ("MPITASK_JOB", self.job.id.to_string()),
            ("MPITASK_VERDICT", <&str>::from(self.diagnosis.verdict).to_owned()),
            ("MPITASK_CERTAIN", self.diagnosis.certain.to_string()),
            ("MPITASK_KIND", first.map_or("", |finding| finding.kind().into()).to_owned()),
            ("MPITASK_RANKS", ranges::list(&ranges::fold(ranks))),
            ("MPITASK_SUMMARY", first.map(|finding| explain(self.job, finding).summary).unwrap_or_default()),
            ("MPITASK_REPORT", report),
            ("MPITASK_SAVED", saved.unwrap_or_default()),
        ];
        variables.map(|(name, value)| (name, value.chars().take(LONGEST_VALUE).collect()))
    }
}
