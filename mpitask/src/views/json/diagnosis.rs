//! The JSON of `mpitask why`.

use mpitask_analysis::describe::Cells;
use mpitask_analysis::why::{Diagnosis, Finding, Group, Mention};
use mpitask_analysis::{Job, Located, Task};
use mpitask_protocol::ids::WorldRank;
use serde::Serialize;

use super::{CallRecord, call_record};
use crate::views::jobs::{Summary, summary};

#[derive(Serialize)]
pub struct JobWithDiagnosis<'a> {
    #[serde(flatten)]
    summary: Summary,
    verdict: &'static str,
    certain: bool,
    reason: Option<&'a str>,
    seconds: f64,
    crashed: bool,
    killed: bool,
    findings: Vec<FindingRecord<'a>>,
    waiting: Vec<WaitingRecord>,
}

#[derive(Serialize)]
struct FindingRecord<'a> {
    kind: &'static str,
    summary: &'a str,
    advice: &'a str,
    ranks: &'a [WorldRank],
    sites: Vec<SiteRecord>,
}

#[derive(Serialize)]
struct SiteRecord {
    rank: WorldRank,
    #[serde(flatten)]
    call: CallRecord,
    text: Option<String>,
    remark: Option<&'static str>,
}

#[derive(Serialize)]
struct WaitingRecord {
    ranks: Vec<WorldRank>,
    site: Option<SiteRecord>,
}

fn site(job: &Job, &Mention { at, call, remark }: &Mention, cells: &Cells) -> SiteRecord {
    SiteRecord {
        rank: at.rank(),
        call: call_record(&Task { job, at, thread: None }, call, Some(call), cells),
        text: cells.sources.source(at.books(), call.site).text,
        remark,
    }
}

pub fn job_with_diagnosis<'a>(job: &Job, diagnosis: &'a Diagnosis, cells: &Cells) -> JobWithDiagnosis<'a> {
    let finding = |Finding { kind, summary, advice, ranks, sites }: &'a Finding| FindingRecord {
        kind: kind.into(),
        summary,
        advice,
        ranks,
        sites: sites.iter().map(|mention| site(job, mention, cells)).collect(),
    };
    let findings = diagnosis.findings.iter().map(finding).collect();
    let waiting = |group: &Group| {
        let mut ranks: Vec<WorldRank> = group.members.iter().map(Located::rank).collect();
        ranks.sort_unstable();
        WaitingRecord { ranks, site: group.call.map(|mention| site(job, &mention, cells)) }
    };
    JobWithDiagnosis {
        summary: summary(job),
        verdict: diagnosis.verdict.into(),
        certain: diagnosis.certain,
        reason: diagnosis.reservation.as_deref(),
        seconds: (diagnosis.seconds * 10.0).floor() / 10.0,
        crashed: diagnosis.has_crashed,
        killed: diagnosis.killed.is_some(),
        findings,
        waiting: diagnosis.groups.iter().filter(|group| group.is_shown && !group.is_cause).map(waiting).collect(),
    }
}
