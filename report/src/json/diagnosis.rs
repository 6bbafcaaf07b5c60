//! The JSON of `mpitask why`.

use mpitask_analysis::doing::Doing;
use mpitask_analysis::stacks::{OwnFrame, Place, places, position_outside};
use mpitask_analysis::why::{Diagnosis, Finding, Group, Kind, Mention};
use mpitask_analysis::{Job, Located, Task};
use mpitask_protocol::ids::WorldRank;
use serde::Serialize;

use super::stacks::{OwnRecord, Untraced, untraced};
use super::{CallRecord, SourceRecord, call_record};
use crate::cells::Cells;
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
    /// Only of a job that has no shim.
    places: Vec<PlaceRecord>,
    untraced: Vec<Untraced>,
}

#[derive(Serialize)]
struct PlaceRecord {
    ranks: Vec<WorldRank>,
    function: Option<String>,
    #[serde(flatten)]
    own: OwnRecord,
}

#[derive(Serialize)]
struct OutsideRecord<'a> {
    rank: WorldRank,
    doing: Option<&'static str>,
    system_call: Option<&'a str>,
    system_call_on: Option<&'a str>,
    #[serde(flatten)]
    own: OwnRecord,
}

#[derive(Serialize)]
struct FindingRecord<'a> {
    kind: &'static str,
    summary: &'a str,
    advice: &'a str,
    ranks: &'a [WorldRank],
    sites: Vec<SiteRecord>,
    details: &'a [String],
    outside: Vec<OutsideRecord<'a>>,
}

#[derive(Serialize)]
struct SiteRecord {
    rank: WorldRank,
    #[serde(flatten)]
    call: CallRecord,
    text: Option<String>,
    remark: Option<&'static str>,
    via: Option<String>,
}

#[derive(Serialize)]
struct WaitingRecord {
    ranks: Vec<WorldRank>,
    site: Option<SiteRecord>,
}

fn site(job: &Job, mention @ &Mention { at, call, remark }: &Mention, cells: &Cells) -> SiteRecord {
    let mut record = call_record(&Task { job, at, thread: None }, call, Some(call), cells);
    let own = OwnFrame::behind(mention, cells.sources);
    let text = cells.sources.source(at.books(), own.as_ref().map_or(call.site, |own| own.step.site)).text;
    let via = own.map(OwnRecord::from).and_then(|OwnRecord { caller, file, line, via }| {
        record.source = SourceRecord { file, line, caller };
        via
    });
    SiteRecord { rank: at.rank(), call: record, text, remark, via }
}

fn outside<'a>(at: Located<'a>, cells: &Cells) -> OutsideRecord<'a> {
    let doing = Doing::of(at.process);
    let call = doing.and_then(|doing| doing.system_call);
    OutsideRecord {
        rank: at.rank(),
        doing: doing.map(|doing| doing.occupation.into()),
        system_call: call.map(|call| call.name.as_str()),
        system_call_on: call.and_then(|call| call.file.as_deref()),
        own: position_outside(at, cells.sources).map(OwnRecord::from).unwrap_or_default(),
    }
}

fn place(Place { members, call, own }: Place) -> PlaceRecord {
    let own = own.map(OwnRecord::from).unwrap_or_default();
    PlaceRecord { ranks: members.iter().map(Located::rank).collect(), function: call, own }
}

pub fn job_with_diagnosis<'a>(job: &Job, diagnosis: &'a Diagnosis, cells: &Cells) -> JobWithDiagnosis<'a> {
    let finding = |Finding { kind, summary, advice, ranks, sites, details }: &'a Finding| FindingRecord {
        kind: kind.into(),
        summary,
        advice,
        ranks,
        sites: sites.iter().map(|mention| site(job, mention, cells)).collect(),
        details,
        outside: sites.iter().filter(|_| *kind == Kind::Straggler).map(|site| outside(site.at, cells)).collect(),
    };
    let findings = diagnosis.findings.iter().chain(&diagnosis.warnings).map(finding).collect();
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
        places: places(&diagnosis.unmonitored, cells.sources).into_iter().map(place).collect(),
        untraced: untraced(&job.processes),
    }
}
