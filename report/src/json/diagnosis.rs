//! The JSON of `mpitask why`.

use mpitask_analysis::os_activity::OsActivity;
use mpitask_analysis::profile::JobProfile;
use mpitask_analysis::stacks::{OwnFrame, StackGroup, position_outside, stack_groups};
use mpitask_analysis::why::{CodeRef, CodeRole, Diagnosis, Finding, FindingKind, RankGroup};
use mpitask_analysis::{CallRef, Job, Located, RankRef, Task};
use mpitask_protocol::ids::{JobId, WorldRank};
use serde::Serialize;

use super::call::{CallRecord, SourceRecord, call_record, source};
use super::profile::{ProgressRecord, progress_record};
use super::stacks::{OwnRecord, Untraced, untraced};
use crate::cells::Cells;
use crate::labels::note_label;
use crate::views::jobs::{JobSummary, summary};
use crate::why::lines::role_label;
use crate::why::{Explanation, explain, explain_uncertainty};

#[derive(Serialize)]
pub struct JobWithDiagnosis<'a> {
    #[serde(flatten)]
    summary: JobSummary,
    verdict: &'static str,
    certain: bool,
    reason: Option<String>,
    seconds: f64,
    crashed: bool,
    killed: bool,
    findings: Vec<FindingRecord<'a>>,
    waiting: Vec<WaitingRecord>,
    /// Only of a job that has no shim.
    places: Vec<PlaceRecord>,
    untraced: Vec<Untraced>,
    progress: Option<ProgressRecord>,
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
    summary: String,
    advice: String,
    ranks: Vec<WorldRank>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_worlds: Vec<WorldRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<&'a str>,
    sites: Vec<SiteRecord>,
    details: Vec<String>,
    outside: Vec<OutsideRecord<'a>>,
}

/// The culprits in a connected world.
#[derive(Serialize)]
struct WorldRecord {
    job: String,
    ranks: Vec<WorldRank>,
}

#[derive(Serialize)]
struct SiteRecord {
    rank: WorldRank,
    /// Only for a rank of another world.
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<String>,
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

/// `world` is the one that the record is of.
fn site(job: &Job, world: JobId, call_ref @ &CallRef { at, call, note }: &CallRef, cells: &Cells) -> SiteRecord {
    let mut record = call_record(&Task { job, at, thread: None }, call, Some(call), cells);
    let own = OwnFrame::behind(call_ref, cells.sources);
    let text = cells.sources.source(at.books(), own.as_ref().map_or(call.site, |own| own.step.site)).text;
    let via = own.map(OwnRecord::from).and_then(|OwnRecord { caller, file, line, via }| {
        record.source = SourceRecord { file, line, caller };
        via
    });
    let RankRef { job: its, rank } = at.in_own_world();
    SiteRecord {
        rank,
        job: (its != world).then(|| its.to_string()),
        call: record,
        text,
        remark: note.map(note_label),
        via,
    }
}

fn line(job: &Job, world: JobId, &CodeRef { at, site, role }: &CodeRef, cells: &Cells) -> SiteRecord {
    let task = Task { job, at, thread: None };
    let mut call = if let CodeRole::CallerOf(call) = role {
        call_record(&task, call, Some(call), cells)
    } else {
        CallRecord::default()
    };
    call.source = source(&task, site, cells);
    let (RankRef { job: its, rank }, text) = (at.in_own_world(), cells.sources.source(at.books(), site).text);
    SiteRecord {
        rank,
        job: (its != world).then(|| its.to_string()),
        call,
        text,
        remark: Some(role_label(role)),
        via: None,
    }
}

fn outside<'a>(at: Located<'a>, cells: &Cells) -> OutsideRecord<'a> {
    let doing = OsActivity::of(at.process);
    let call = doing.and_then(|doing| doing.system_call);
    OutsideRecord {
        rank: at.in_own_world().rank,
        doing: doing.map(|doing| doing.occupation.into()),
        system_call: call.map(|call| call.name.as_str()),
        system_call_on: call.and_then(|call| call.file.as_deref()),
        own: position_outside(at, cells.sources).map(OwnRecord::from).unwrap_or_default(),
    }
}

fn place(StackGroup { members, call, own }: StackGroup) -> PlaceRecord {
    let own = own.map(OwnRecord::from).unwrap_or_default();
    PlaceRecord { ranks: members.iter().map(Located::rank).collect(), function: call, own }
}

/// `job` is the one that was diagnosed: `world` itself, or the worlds that it is joined with.
pub fn job_with_diagnosis<'a>(
    world: &Job,
    job: &Job,
    diagnosis: &'a Diagnosis,
    profile: Option<&JobProfile>,
    cells: &Cells,
) -> JobWithDiagnosis<'a> {
    let is_own = |at: &Located| at.in_own_world().job == world.id;
    let finding = |finding: &'a Finding| {
        let Explanation { summary, advice, details } = explain(job, finding);
        let late = finding.calls.iter().filter(|it| finding.kind() == FindingKind::Straggler && is_own(&it.at));
        let culprits = finding.culprits.iter().map(|culprit| job.in_own_world(culprit.rank));
        let (own, others): (Vec<_>, Vec<_>) = culprits.partition(|culprit| culprit.job == world.id);
        let ranks = |culprits: &[RankRef]| culprits.iter().map(|culprit| culprit.rank).collect();
        let of_world = |culprits: &[RankRef]| WorldRecord { job: culprits[0].job.to_string(), ranks: ranks(culprits) };
        let calls = finding.calls.iter().map(|call_ref| site(job, world.id, call_ref, cells));
        FindingRecord {
            kind: finding.kind().into(),
            summary,
            advice,
            ranks: ranks(&own),
            other_worlds: others.chunk_by(|a, b| a.job == b.job).map(of_world).collect(),
            count: finding.tally.as_ref().map(|tally| tally.count),
            library: finding.tally.as_ref().and_then(|tally| tally.library.as_deref()),
            sites: calls.chain(finding.lines.iter().map(|it| line(job, world.id, it, cells))).collect(),
            details,
            outside: late.map(|site| outside(site.at, cells)).collect(),
        }
    };
    let findings = diagnosis.findings.iter().chain(&diagnosis.warnings).map(finding).collect();
    let waiting = |group: &RankGroup| {
        let mut ranks: Vec<WorldRank> =
            group.members.iter().filter(|at| is_own(at)).map(|at| at.in_own_world().rank).collect();
        ranks.sort_unstable();
        WaitingRecord { ranks, site: group.call.map(|call_ref| site(job, world.id, &call_ref, cells)) }
    };
    JobWithDiagnosis {
        summary: summary(world),
        verdict: diagnosis.verdict.into(),
        certain: diagnosis.certain,
        reason: diagnosis.uncertainty.as_ref().map(|it| explain_uncertainty(job, it)),
        seconds: (diagnosis.seconds * 10.0).floor() / 10.0,
        crashed: diagnosis.has_crashed(),
        killed: diagnosis.is_killed(),
        findings,
        waiting: diagnosis
            .groups
            .iter()
            .filter(|group| group.is_shown && !group.is_cause && group.members.iter().any(is_own))
            .map(waiting)
            .collect(),
        places: stack_groups(&diagnosis.unmonitored, cells.sources).into_iter().map(place).collect(),
        untraced: untraced(&world.processes),
        progress: profile.map(|profile| progress_record(profile, cells.sources)),
    }
}
