//! A diagnosis in a few plain lines.

use std::collections::BTreeSet;

use mpitask_analysis::profile::JobProfile;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::{Cause, CodeRole, Diagnosis, Finding, FindingKind, RankGroup, Verdict};
use mpitask_analysis::{CallRef, Job, Located, grouped};
use mpitask_protocol::snapshot::Liveness;
use unicode_width::UnicodeWidthStr;

use super::call_site::CallSite;
use super::causes::explain;
use super::rows::{CallRow, rows};
use super::uncertainty::{explain_ending, explain_uncertainty};
use super::{Explanation, crash};
use crate::labels::{SourceLabels, job_title, source_label};
use crate::line::{Line, LineRole};
use crate::profile::{explain_cost, progress};
use crate::rank_phrase::RankPhrase;
use crate::text::{capitalized, counted, spoken};
use crate::{columns, particulars, ranges, stacks};

/// The columns and lines of the screen that a report should fit.
const SCREEN: (usize, usize) = (80, 23);

const MOST_ORIGINS: usize = 2;

/// How many findings, sites of each, and groups of waiting ranks a report shows.
#[derive(Clone, Copy)]
struct Room {
    findings: usize,
    sites: usize,
    groups: usize,
}

const UNLIMITED: Room = Room { findings: usize::MAX, sites: usize::MAX, groups: usize::MAX };
const SCROLLED: Room = Room { findings: 32, sites: 16, groups: 16 };
const ROOMS: [Room; 5] = [
    Room { findings: 4, sites: 8, groups: 6 },
    Room { findings: 3, sites: 4, groups: 3 },
    Room { findings: 2, sites: 3, groups: 2 },
    Room { findings: 2, sites: 2, groups: 1 },
    Room { findings: 1, sites: 3, groups: 2 },
];

pub struct Report<'r, 'a> {
    pub job: &'a Job<'a>,
    pub diagnosis: &'r Diagnosis<'a>,
    /// Of a job that progresses.
    pub profile: Option<&'r JobProfile<'a>>,
    pub names_job: bool,
    /// Nothing is left out to make the report fit.
    pub is_whole: bool,
}

fn left_out(count: usize, shown: usize, noun: &str) -> Option<String> {
    (count > shown).then(|| format!("and {}; `-l` lists all", counted(count - shown, &format!("more {noun}"))))
}

pub fn warning_lines<'a>(job: &Job, warning: &Finding, most_details: usize) -> Vec<Line<'a>> {
    let warning = explain(job, warning);
    let summary = Line::new(LineRole::Remark, format!("Warning: {}", warning.summary));
    let advice = Line::new(LineRole::Advice, format!("Next: {}", warning.advice));
    [summary].into_iter().chain(details(&warning.details, most_details)).chain([advice]).collect()
}

impl<'a> Report<'_, 'a> {
    pub fn text(&self, sources: &dyn Sources) -> String {
        let height = |lines: &[String]| lines.iter().map(|line| line.width().div_ceil(SCREEN.0).max(1)).sum::<usize>();
        let mut lines = Vec::new();
        for room in if self.is_whole { &[UNLIMITED][..] } else { &ROOMS } {
            let body = self.body_within(*room, sources);
            let gap = || body.first().map(|_| String::new());
            let wrapped = body.iter().flat_map(|it| it.wrapped(SCREEN.0));
            let about = Line::new(LineRole::Remark, particulars::sentence(self.job)).wrapped(SCREEN.0);
            lines = vec![self.headline()];
            // Of a job that has ended, the first question is whether it is the right one.
            match self.job.has_ended() {
                _ if self.job.processes.is_empty() => lines.extend(gap().into_iter().chain(wrapped)),
                true => lines.extend(about.into_iter().chain(gap()).chain(wrapped)),
                false => lines.extend(gap().into_iter().chain(wrapped).chain(gap()).chain(about)),
            }
            if height(&lines) <= SCREEN.1 {
                break;
            }
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// What follows the headline, for a reader who can scroll.
    pub fn body(&self, sources: &dyn Sources) -> Vec<Line<'a>> {
        self.body_within(SCROLLED, sources)
    }

    fn body_within(&self, room: Room, sources: &dyn Sources) -> Vec<Line<'a>> {
        sources.take_notes();
        let findings = &self.diagnosis.findings;
        let mut paragraphs: Vec<_> =
            findings.iter().take(room.findings).map(|it| self.finding(it, room, sources)).collect();
        let more = left_out(findings.len(), room.findings, "finding");
        paragraphs.extend(more.map(|line| vec![Line::from(capitalized(&line) + ".")]));
        if !self.diagnosis.unmonitored.is_empty() && findings.iter().all(|it| it.kind() == FindingKind::NodeSilent) {
            paragraphs.push(stacks::unmonitored(self.job, &self.diagnosis.unmonitored, room.sites, sources));
        }
        paragraphs.extend(self.profile.map(|profile| vec![Line::new(LineRole::Summary, progress(profile, sources))]));
        paragraphs.push([self.victims(room, sources), self.caveats(sources)].concat());
        let (leaks, others): (Vec<_>, Vec<_>) =
            self.diagnosis.warnings.iter().partition(|it| it.kind() == FindingKind::Leak);
        paragraphs.extend(others.into_iter().map(|warning| warning_lines(self.job, warning, room.sites)));
        paragraphs.extend(leaks.iter().take(room.findings).map(|leak| self.finding(leak, room, sources)));
        paragraphs.extend(
            left_out(leaks.len(), room.findings, "leak").map(|line| vec![Line::from(capitalized(&line) + ".")]),
        );
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join(&Line::from(String::new()))
    }

    pub fn headline(&self) -> String {
        let Diagnosis { verdict, certain, seconds, .. } = *self.diagnosis;
        let (job, heard) = (self.job, self.job.processes.len());
        let subject = job_title(job, &job.processes, self.names_job);
        let (word, time) = (<&str>::from(verdict).to_uppercase(), spoken(seconds));
        let has_finished = job.has_ended() && self.diagnosis.ending.is_none();
        match verdict {
            _ if heard == 0 => format!("{word}: no verdict on job {}", job.id),
            _ if self.diagnosis.has_crashed() => format!("CRASH in {subject}"),
            _ if self.diagnosis.has_violations() && !verdict.is_hang() => format!("ERRORS in {subject}"),
            Verdict::Progressing if self.diagnosis.is_killed() => {
                format!("KILLED: {subject}, which was not stuck")
            }
            Verdict::Progressing if has_finished => format!("ENDED: {subject}"),
            Verdict::Progressing => format!("{word}: {subject}; calls complete, or nobody waits"),
            Verdict::Unknown => format!("{word}: no verdict on {subject}"),
            Verdict::Deadlock if !certain => format!("{word} in {subject}, for {time}; not certain"),
            _ => format!("{word} in {subject}, for {time}"),
        }
    }

    /// The first finding, or else what the verdict lacks, or else the profile's main finding, or else the first warning.
    pub fn gist(&self, sources: &dyn Sources) -> Option<String> {
        let Diagnosis { findings, uncertainty, warnings, .. } = self.diagnosis;
        let summary = |finding| explain(self.job, finding).summary;
        let lack = || Some(capitalized(&explain_uncertainty(self.job, uncertainty.as_ref()?)) + ".");
        let cost = || Some(explain_cost(self.profile?.findings.first()?, sources).summary);
        findings
            .first()
            .map(|finding| self.hedged(finding, summary(finding)))
            .or_else(lack)
            .or_else(cost)
            .or_else(|| Some(format!("Warning: {}", summary(warnings.first()?))))
    }

    /// Without the shim, no cause is proved. Nor is a leak an error.
    fn hedged(&self, finding: &Finding, summary: String) -> String {
        let is_seen = matches!(finding.kind(), FindingKind::NodeSilent | FindingKind::RankStopped);
        match finding.kind() {
            FindingKind::Leak => format!("Warning: {summary}"),
            _ if self.job.is_unmonitored() && !is_seen => format!("Likely: {summary}"),
            _ => summary,
        }
    }

    fn finding(&self, finding: &Finding<'a>, room: Room, sources: &dyn Sources) -> Vec<Line<'a>> {
        let sites = self.rows(finding, sources);
        let shown = &sites[..sites.len().min(room.sites)];
        let Explanation { summary, advice, details: evidence } = explain(self.job, finding);
        let mut lines = vec![Line::new(LineRole::Summary, self.hedged(finding, summary))];
        if matches!(finding.kind(), FindingKind::Straggler | FindingKind::RankStopped) {
            let ranks = match &finding.cause {
                // Without the shim, they have no last call to be cited by.
                Cause::Straggler { late: ranks, .. } | Cause::RankStopped { ranks } if self.job.is_unmonitored() => {
                    ranks.clone()
                }
                _ => finding.calls.iter().map(|site| site.at).collect(),
            };
            lines.extend(stacks::positions(ranks.into_iter(), room.sites, sources));
        }
        let other_lines = super::lines::rows(&finding.lines, room.sites.div_ceil(2), sources);
        let has_fault = finding.lines.first().is_some_and(|line| matches!(line.role, CodeRole::Fault));
        let (before, after) = if has_fault { (other_lines, Vec::new()) } else { (Vec::new(), other_lines) };
        lines.extend(before);
        lines.extend(table(shown, sources));
        lines.extend(left_out(sites.len(), room.sites, "call").map(|line| format!("  {line}").into()));
        lines.extend(after);
        lines.extend(self.origins(shown, sources));
        lines.extend(details(&evidence, room.sites));
        if let (FindingKind::RankExited, Some(site)) = (finding.kind(), finding.calls.first()) {
            lines.extend(crash::last_moments(self.job, site, self.is_whole, sources));
        }
        let is_fault = !matches!(
            finding.kind(),
            FindingKind::Straggler
                | FindingKind::Startup
                | FindingKind::RankExited
                | FindingKind::NoProgress
                | FindingKind::NodeSilent
        );
        let title = if is_fault { "Fix: " } else { "Next: " };
        lines.push(Line::new(LineRole::Advice, format!("{title}{advice}")));
        lines
    }

    /// Calls that a library made at one site are told apart by the user's own lines, if all of those are known.
    fn rows(&self, finding: &Finding<'a>, sources: &dyn Sources) -> Vec<Vec<CallRow<'a>>> {
        let own = |site: &CallRef<'a>| OwnFrame::behind(site, sources).map(|own| site.at.module_offset(own.step.site));
        let split = |rows_of_site: Vec<CallRow<'a>>| {
            let sites = || rows_of_site.iter().flat_map(|row| &row.call_refs).copied();
            match sites().all(|site| own(&site).is_some()) {
                true => grouped(sites(), own).iter().flat_map(|sites| rows(self.job, sites)).collect(),
                false => vec![rows_of_site],
            }
        };
        rows(self.job, &finding.calls).into_iter().flat_map(split).collect()
    }

    /// A number such as `<7>` means nothing to the program's author until it is tied to a line.
    fn origins(&self, sites: &[Vec<CallRow<'a>>], sources: &dyn Sources) -> Vec<Line<'a>> {
        let mut told = BTreeSet::new();
        let numbered = sites.iter().flatten().filter(|row| row.comm.starts_with('<') && told.insert(&row.comm));
        let origin = |row: &CallRow<'a>| {
            let origin = row.call_ref.communicator()?.origin?;
            let place = sources.location(row.call_ref.at.books(), origin.site);
            let text = format!("  {} was made by {} at {place}", row.comm, origin.function.name());
            Some(Line::about(text, row.call_ref.at, origin.site))
        };
        numbered.filter_map(origin).take(MOST_ORIGINS).collect()
    }

    fn victims(&self, room: Room, sources: &dyn Sources) -> Vec<Line<'a>> {
        let Diagnosis { findings, groups, .. } = self.diagnosis;
        let mut is_cited = vec![false; self.job.processes.len()];
        findings.iter().flat_map(|it| &it.calls).for_each(|site| is_cited[site.at.position] = true);
        let is_news = |group: &RankGroup| group.members.iter().any(|at| !is_cited[at.position]);
        let mut victims: Vec<_> = groups.iter().filter(|it| it.is_shown && !it.is_cause && is_news(it)).collect();
        victims.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
        let sentence = |group: &RankGroup<'a>| {
            let awaited =
                || group.waits_for.iter().map(|position| &groups[*position]).filter(|it| !std::ptr::eq(*it, group));
            let has_cause = awaited().any(|other| other.is_cause);
            let others: Vec<Located> = awaited()
                .filter(|other| other.is_cause == has_cause)
                .flat_map(|other| &other.members)
                .copied()
                .collect();
            let whom = if others.is_empty() { String::new() } else { format!(" for {}", RankPhrase::of(others)) };
            let found = group.call.zip(CallSite::of_group(group, sources));
            let place = found.as_ref().map_or("other calls".to_owned(), |(it, place)| {
                format!("{} ({})", it.call.function.name(), place.text(sources))
            });
            let text = capitalized(&format!(
                "{} in {place}{whom}.",
                RankPhrase::of(group.members.iter().copied()).does("waits", "wait")
            ));
            let (site, call) = found.map(|(it, place)| ((place.at, place.site), *it.call)).unzip();
            Line { role: LineRole::Remark, text, site, call }
        };
        let mut lines: Vec<Line> = victims.iter().take(room.groups).map(|group| sentence(group)).collect();
        lines.extend(left_out(victims.len(), room.groups, "group").map(|line| Line::from(capitalized(&line) + ".")));
        lines
    }

    fn caveats(&self, sources: &dyn Sources) -> Vec<Line<'a>> {
        let Diagnosis { verdict, uncertainty, ending, .. } = self.diagnosis;
        let title = if *verdict == Verdict::Unknown { "Missing" } else { "Not certain" };
        let uncertainty =
            uncertainty.iter().map(|reason| format!("{title}: {}.", explain_uncertainty(self.job, reason)));
        let killed = ending
            .iter()
            .filter_map(explain_ending)
            .map(|how| format!("This is the job as it was when it was killed: {how}."));
        let mut notes = sources.take_notes();
        let missing = self.job.missing_ranks();
        if self.job.has_ended() && !self.job.processes.is_empty() && !missing.is_empty() {
            notes.push(format!(
                "nothing was kept of {}. A node leaves nothing if its ranks had finished, or if it is killed without notice, as for lack of memory",
                ranges::ranks(&missing)
            ));
        }
        notes.extend(stacks::refusals(
            self.job.processes.iter().copied().filter(|at| at.process.liveness != Liveness::Exited),
        ));
        let notes = notes.into_iter().map(|note| capitalized(&note) + ".");
        uncertainty.chain(killed).chain(notes).map(|text| Line::new(LineRole::Remark, text)).collect()
    }
}

fn details<'a>(details: &[String], most: usize) -> impl Iterator<Item = Line<'a>> {
    let lines = details.iter().take(most).cloned().chain(left_out(details.len(), most, "line"));
    lines.map(|line| format!("  {line}").into())
}

/// The rows, with the text of a source line below the last row for it.
fn table<'a>(sites: &[Vec<CallRow<'a>>], sources: &dyn Sources) -> Vec<Line<'a>> {
    let names_comm = sites.iter().flatten().any(|row| !["", "WORLD"].contains(&row.comm.as_str()));
    let mut table = Vec::new();
    let find = |row: &CallRow<'a>| CallSite::of(row.call_ref, row.call_refs.iter().copied(), sources);
    let found: Vec<CallSite> = sites.iter().flatten().map(find).collect();
    let places: Vec<_> = found.iter().map(|it| sources.source(it.at.books(), it.site)).collect();
    for (position, (row, source)) in sites.iter().flatten().zip(&places).enumerate() {
        let is_last =
            places.get(position + 1).is_none_or(|next| (&next.file, next.line) != (&source.file, source.line));
        let comm = if names_comm && !row.comm.is_empty() { format!("on {}", row.comm) } else { String::new() };
        let place = source_label(source)
            + &found[position].remark.as_ref().map(|remark| format!("  ({remark})")).unwrap_or_default();
        let function = row.call_ref.call.function.short_name().to_owned();
        table.push(columns::Row {
            cells: vec![
                row.ranks.to_string(),
                function,
                row.peer.clone(),
                row.tag.clone(),
                row.data.clone(),
                comm,
                place,
            ],
            details: source.text.iter().filter(|_| is_last).map(|text| format!("| {}", printable(text))).collect(),
        });
    }
    let mut lines = Vec::new();
    let rows = sites.iter().flatten().zip(found);
    for ((text, cells), (row, found)) in columns::indented(&table).into_iter().zip(table).zip(rows) {
        lines.push(Line { call: Some(*row.call_ref.call), ..Line::about(text, found.at, found.site) });
        lines.extend(cells.details.iter().map(|text| Line::new(LineRole::Quotation, format!("    {text}"))));
    }
    lines
}
