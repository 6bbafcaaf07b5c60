//! The JSON of `mpitask profile`, and what `why` has of it.

use mpitask_analysis::profile::{
    CallLine, CallShare, Holdup, JobProfile, ProfileCause, ProfileFinding, RankTime, Slowness,
};
use mpitask_analysis::sources::Sources;
use mpitask_protocol::ids::WorldRank;
use serde::Serialize;

use crate::profile::{ProfileReport, explain_cost, progress};
use crate::views::jobs::{JobSummary, summary};
use crate::why::Explanation;

#[derive(Serialize)]
pub struct JobWithProfile {
    #[serde(flatten)]
    summary: JobSummary,
    #[serde(flatten)]
    profile: ProfileRecord,
}

#[derive(Default, Serialize)]
struct ProfileRecord {
    seconds: f64,
    samples: u64,
    in_mpi: Option<f64>,
    efficiency: Option<EfficiencyRecord>,
    seconds_to_wait: Option<f64>,
    disturbance: Option<f64>,
    ranks: Vec<RankRecord>,
    calls: Vec<ShareRecord>,
    findings: Vec<CostRecord>,
}

#[derive(Serialize)]
struct EfficiencyRecord {
    parallel: f64,
    load_balance: f64,
    communication: f64,
}

#[derive(Serialize)]
struct RankRecord {
    rank: WorldRank,
    in_mpi: f64,
}

#[derive(Serialize)]
struct LineRecord {
    function: &'static str,
    file: Option<String>,
    line: Option<u32>,
    caller: Option<String>,
}

#[derive(Serialize)]
struct ShareRecord {
    #[serde(flatten)]
    line: LineRecord,
    share: f64,
    waits_for: Option<&'static str>,
}

#[derive(Serialize)]
struct RankLineRecord {
    rank: WorldRank,
    #[serde(flatten)]
    line: LineRecord,
    /// Of a repeated call.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
}

#[derive(Serialize)]
struct CostRecord {
    kind: &'static str,
    summary: String,
    advice: String,
    ranks: Vec<WorldRank>,
    lost: f64,
    doing: Option<&'static str>,
    host: Option<String>,
    sites: Vec<RankLineRecord>,
}

#[derive(Serialize)]
pub struct ProgressRecord {
    summary: String,
    calls_per_second: f64,
    in_mpi: f64,
    finding: Option<CostRecord>,
    repeated: Vec<RankLineRecord>,
}

/// Further digits would be noise.
fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

fn line(CallLine { at, origin }: CallLine, sources: &dyn Sources) -> LineRecord {
    let source = sources.source(at.books(), origin.site);
    LineRecord { function: origin.function.name(), file: source.file, line: source.line, caller: source.function }
}

fn line_of_rank(call: CallLine, count: Option<u64>, sources: &dyn Sources) -> RankLineRecord {
    RankLineRecord { rank: call.at.in_own_world().rank, line: line(call, sources), count }
}

fn cost(finding: &ProfileFinding, sources: &dyn Sources) -> CostRecord {
    let Explanation { summary, advice, .. } = explain_cost(finding, sources);
    let imbalance = if let ProfileCause::Imbalance(imbalance) = &finding.cause { Some(imbalance) } else { None };
    let mut ranks: Vec<WorldRank> = finding.ranks().iter().map(|at| at.in_own_world().rank).collect();
    ranks.sort_unstable();
    CostRecord {
        kind: finding.kind(),
        summary,
        advice,
        ranks,
        lost: rounded(finding.lost),
        doing: imbalance.and_then(|it| it.slowness).map(|slowness| match slowness {
            Slowness::Computing => "computing",
            Slowness::SharedCpu(_) => "shared-cpu",
            Slowness::InputOutput(_) => "io",
            Slowness::Swapping(_) => "swapping",
            Slowness::Blocked => "sleeping",
        }),
        host: imbalance.filter(|it| it.share_a_host || it.late.len() == 1).map(|it| it.late[0].host().clone()),
        sites: finding.calls().into_iter().map(|call| line_of_rank(call, None, sources)).collect(),
    }
}

pub fn job_with_profile(&ProfileReport { job, profile, is_selected, sources, .. }: &ProfileReport) -> JobWithProfile {
    let rank = |rank: &RankTime| RankRecord { rank: rank.at.rank(), in_mpi: rounded(rank.in_mpi()) };
    let share = |call: CallShare| ShareRecord {
        line: line(call.line, sources),
        share: rounded(call.share),
        waits_for: call.holdup.map(|holdup| match holdup {
            Holdup::LateRanks => "late-ranks",
            Holdup::OtherRanks => "other-ranks",
            Holdup::Transfer => "mpi",
        }),
    };
    let record = |profile: &JobProfile| ProfileRecord {
        seconds: rounded(profile.seconds),
        samples: profile.samples,
        in_mpi: Some(rounded(profile.in_mpi(is_selected))),
        efficiency: Some(EfficiencyRecord {
            parallel: rounded(profile.efficiency.parallel),
            load_balance: rounded(profile.efficiency.load_balance),
            communication: rounded(profile.efficiency.communication),
        }),
        seconds_to_wait: profile.seconds_to_wait.map(f64::ceil),
        disturbance: Some(rounded(profile.disturbance)),
        ranks: profile.ranks.iter().filter(|rank| is_selected(rank.at)).map(rank).collect(),
        calls: profile.calls(is_selected).into_iter().map(share).collect(),
        findings: profile.findings.iter().map(|finding| cost(finding, sources)).collect(),
    };
    JobWithProfile { summary: summary(job), profile: profile.map(record).unwrap_or_default() }
}

pub fn progress_record(profile: &JobProfile, sources: &dyn Sources) -> ProgressRecord {
    let repeated = profile.long_loop().into_iter().flat_map(|it| it.calls);
    ProgressRecord {
        summary: progress(profile, sources),
        calls_per_second: rounded(profile.calls_per_second()),
        in_mpi: rounded(profile.in_mpi(|_| true)),
        finding: profile.findings.first().map(|finding| cost(finding, sources)),
        repeated: repeated.map(|(call, count)| line_of_rank(call, Some(count), sources)).collect(),
    }
}
