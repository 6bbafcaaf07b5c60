//! A profile in words, and as a picture.

mod findings;
mod progress;
pub mod svg;

use mpitask_analysis::profile::{CallLine, CallShare, Efficiency, Holdup, JobProfile};
use mpitask_analysis::sources::Sources;
use mpitask_analysis::{Job, Located};

pub use self::findings::explain_cost;
pub use self::progress::progress;
use crate::columns::{self, Row};
use crate::labels::{SourceLabels, job_title};
use crate::line::{Line, LineRole};
use crate::rank_phrase::RankPhrase;
use crate::text::{counted, percent, spoken, with_commas};

const WIDTH: usize = 80;
const MOST_ROWS: usize = 10;
/// A smaller one is lost in what chance does to a share.
const LEAST_DISTURBANCE: f64 = 0.03;
const LEAST_SHARE: f64 = 0.005;

pub struct ProfileReport<'r, 'a> {
    pub job: &'r Job<'a>,
    /// `None` if no rank has a sample.
    pub profile: Option<&'r JobProfile<'a>>,
    pub is_selected: &'r dyn Fn(Located) -> bool,
    pub names_job: bool,
    /// Each call of a finding gets a line of its own, which can lead to the source.
    pub lists_calls: bool,
    pub sources: &'r dyn Sources,
}

fn place(CallLine { at, origin }: CallLine, sources: &dyn Sources) -> String {
    sources.location(at.books(), origin.site)
}

/// Such as `halo.c:41 (Allreduce)`.
fn call_label(line: CallLine, sources: &dyn Sources) -> String {
    format!("{} ({})", place(line, sources), line.origin.function.short_name())
}

impl<'a> ProfileReport<'_, 'a> {
    pub fn text(&self) -> String {
        let body = self.body();
        let lines =
            [self.headline(), String::new()].into_iter().chain(body.iter().flat_map(
                |line| match line.wrapped(WIDTH) {
                    lines if lines.is_empty() => vec![String::new()],
                    lines => lines,
                },
            ));
        lines.map(|line| line + "\n").collect()
    }

    pub fn headline(&self) -> String {
        let shown: Vec<Located> = self.job.processes.iter().copied().filter(|at| (self.is_selected)(*at)).collect();
        let title = job_title(self.job, &shown, self.names_job);
        let Some(profile) = self.profile else { return format!("{title}: no samples") };
        let (span, verb) = if self.job.has_ended() { ("over", "was") } else { ("last", "is") };
        let (time, share) = (spoken(profile.seconds + 0.05), percent(profile.in_mpi(self.is_selected)));
        format!("{title}, {span} {time}: {share} of the time {verb} spent in MPI")
    }

    /// Paragraphs, with an empty line between them.
    pub fn body(&self) -> Vec<Line<'a>> {
        let Some(profile) = self.profile else { return vec![Line::new(LineRole::Summary, self.absence().to_owned())] };
        let mut paragraphs = Vec::new();
        for finding in &profile.findings {
            let explanation = explain_cost(finding, self.sources);
            let line = |call: CallLine<'a>| {
                let text = format!("  rank {}  {}", call.at.rank(), call_label(call, self.sources));
                Line::about(text, call.at, call.origin.site)
            };
            let mut lines = vec![Line::new(LineRole::Summary, explanation.summary)];
            lines.extend(finding.calls().into_iter().filter(|_| self.lists_calls).map(line));
            lines.push(Line::new(LineRole::Advice, format!("Next: {}", explanation.advice)));
            paragraphs.push(lines);
        }
        paragraphs.extend(self.remark(profile).map(|text| vec![Line::new(LineRole::Summary, text)]));
        paragraphs.push(self.table(profile));
        let Efficiency { parallel, load_balance, communication } = profile.efficiency;
        let efficiency = format!(
            "Parallel efficiency {parallel:.2}: load balance {load_balance:.2}, communication {communication:.2}."
        );
        let samples = format!(
            "From {} sample{} a rank.",
            with_commas(profile.samples),
            if profile.samples == 1 { "" } else { "s" }
        );
        let precision = (profile.disturbance >= LEAST_DISTURBANCE).then(|| {
            let points = (100.0 * profile.disturbance).ceil();
            format!("Calls are so frequent that a share may be off by up to {points} points.")
        });
        paragraphs.push([efficiency, samples].into_iter().chain(precision).map(Line::from).collect());
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join(&Line::from(String::new()))
    }

    fn absence(&self) -> &'static str {
        match self.job.has_ended() {
            _ if self.job.is_unmonitored() => "Only a job that was started with `mpitask run` is sampled.",
            true => "The job was too short, or an earlier release has recorded it.",
            false => "The job has not got past MPI_Init yet, or an earlier release has recorded it.",
        }
    }

    /// What the findings leave to be said.
    fn remark(&self, profile: &JobProfile) -> Option<String> {
        let why = if self.job.has_ended() { "mpitask why --last" } else { "mpitask why" };
        Some(match (profile.standstill, profile.seconds_to_wait) {
            (Some(seconds), _) => format!("No rank has completed a call for {}; `{why}` says why.", spoken(seconds)),
            (_, Some(seconds)) if self.job.has_ended() => format!(
                "There are too few samples to show a rank that is 10% slower; that takes a run of about {}.",
                spoken((profile.seconds + seconds).ceil())
            ),
            (_, Some(seconds)) => format!(
                "There are too few samples to show a rank that is 10% slower; wait about {} more.",
                spoken(seconds.ceil())
            ),
            _ if profile.findings.is_empty() && profile.ranks.len() > 1 => {
                "No rank was found to keep the others waiting.".to_owned()
            }
            _ => return None,
        })
    }

    fn table(&self, profile: &JobProfile<'a>) -> Vec<Line<'a>> {
        let calls = profile.calls(self.is_selected);
        let (shown, rest) =
            calls.split_at(calls.iter().take(MOST_ROWS).take_while(|it| it.share >= LEAST_SHARE).count());
        if shown.is_empty() {
            return Vec::new();
        }
        let late = RankPhrase::of(profile.late_ranks()).to_string();
        let row = |CallShare { line, share, holdup }: &CallShare| {
            let whom = match holdup {
                _ if line.origin.function.spec().uses_file_alone() => "the file",
                Some(Holdup::LateRanks) => &late,
                Some(Holdup::OtherRanks) => "other ranks",
                Some(Holdup::Transfer) => "MPI itself",
                None => "",
            };
            let function = line.origin.function.short_name();
            Row::from(vec![
                format!("{:>6}", percent(*share)),
                function.to_owned(),
                place(*line, self.sources),
                whom.to_owned(),
            ])
        };
        let titles = Row::from(["IN MPI", "CALL", "SOURCE", "MOSTLY WAITS FOR"].map(str::to_owned).to_vec());
        let texts = columns::indented(&[titles].into_iter().chain(shown.iter().map(row)).collect::<Vec<_>>());
        let sites = [None].into_iter().chain(shown.iter().map(|it| Some((it.line.at, it.line.origin.site))));
        let line =
            |(text, site): (String, _)| Line { site, ..text.strip_prefix("  ").unwrap_or(&text).to_owned().into() };
        let others = Some(rest.iter().map(|call| call.share).sum::<f64>()).filter(|share| *share >= LEAST_SHARE);
        let others = others
            .map(|share| format!("{:>6}  in {}; --json lists all", percent(share), counted(rest.len(), "other call")));
        texts.into_iter().zip(sites).map(line).chain(others.map(Line::from)).collect()
    }
}
