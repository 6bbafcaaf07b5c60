//! One look at one job, with all that the screens need worked out in advance.

use std::collections::BTreeMap;
use std::sync::Arc;

use mpitask_analysis::profile::JobProfile;
use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_analysis::why::{Diagnosis, RankGroup, WaitAnalysis, analyze};
use mpitask_analysis::{CallRef, Job, Located, System};
use mpitask_protocol::ids::Gps;
use mpitask_protocol::saved::Saved;
use mpitask_protocol::snapshot::{Node, SilentNode};
use mpitask_report::cells::Cells;
use mpitask_report::gaps::gaps;
use mpitask_report::line::{Line, LineRole};
use mpitask_report::overview::{Overview, TaskRow};
use mpitask_report::profile::ProfileReport;
use mpitask_report::rank_phrase::RankPhrase;
use mpitask_report::why::{BacklogText, CallRow, ComparisonTable, Report};
use self_cell::self_cell;

use crate::index::Index;
use crate::page::Target;
use crate::timeline::Moment;
use crate::traffic::TrafficSummary;

const MOST_COMPARISONS: usize = 64;

/// What was gathered about one job.
#[derive(Default)]
pub struct JobData {
    pub this_host: String,
    pub nodes: Vec<Node>,
    pub silent: Vec<SilentNode>,
    pub sources: SourceMap,
    /// The lines of each source file that is still as it was compiled.
    pub files: BTreeMap<String, Arc<[String]>>,
    /// Why some sites have no source line.
    pub source_notes: Vec<String>,
}

pub struct GraphBox<'a> {
    /// Such as `ranks 0-3`.
    pub name: String,
    pub call: Option<CallRow<'a>>,
    /// The groups that it waits for on a cycle.
    pub cycle: Vec<usize>,
    pub waits_for_others: bool,
}

pub struct SampleAnalysis<'a> {
    pub waits: WaitAnalysis<'a>,
    pub overview: Overview<'a>,
    pub index: Index,
    pub headline: String,
    /// The report's gist.
    pub cause: Option<String>,
    pub report: Vec<Line<'a>>,
    pub profile: Vec<Line<'a>>,
    pub gaps: Vec<String>,
    /// Each with the first entries of the processes that it concerns.
    pub backlogs: Vec<(BacklogText<'a>, Vec<u32>)>,
    pub comparisons: Vec<ComparisonTable<'a>>,
    /// How many communicators have had collectives.
    pub communicators: usize,
    /// For each group of the diagnosis.
    pub vertices: Vec<GraphBox<'a>>,
    pub traffic: TrafficSummary,
    /// The culprits' sites in the findings, by process.
    cited: Vec<CallRef<'a>>,
    /// For each process, whether it is one.
    culprits: Vec<bool>,
}

self_cell!(
    struct Assembled {
        owner: JobData,
        #[covariant]
        dependent: System,
    }
);

self_cell!(
    struct Analyzed {
        owner: Assembled,
        #[covariant]
        dependent: SampleAnalysis,
    }
);

pub struct Sample {
    analyzed: Analyzed,
    pub(crate) moment: Arc<Moment>,
    /// Of a large job, some histories come only when they are asked for.
    pub(crate) is_whole: bool,
}

impl<'a> SampleAnalysis<'a> {
    fn new(assembled: &'a Assembled, stall: f64, earlier: Option<(&Job, f64)>) -> Self {
        let (look, system) = (assembled.borrow_owner(), assembled.borrow_dependent());
        let job = &system.jobs[0];
        let analysis = analyze(system, job, stall, &look.sources);
        let diagnosis = &analysis.diagnosis;
        let (sources, profile) = (&look.sources, JobProfile::of(job, &look.sources));
        let is_running = !diagnosis.verdict.is_hang() && !diagnosis.has_crashed();
        let late: Vec<Located> = profile.iter().filter(|_| is_running).flat_map(JobProfile::late_ranks).collect();
        let overview = Overview::new(job, &analysis, &late, earlier, &Cells::new(sources));
        let (profile, is_selected) = (profile.as_ref(), &|_: Located| true);
        let progress = profile.filter(|_| diagnosis.is_progressing());
        let report = Report { job, diagnosis, profile: progress, names_job: false, is_whole: false };
        let profile = ProfileReport { job, profile, is_selected, names_job: false, lists_calls: true, sources };
        let is_culprits = |site: &&CallRef| overview.is_culprit(site.at);
        let mut cited: Vec<CallRef> =
            diagnosis.findings.iter().flat_map(|it| &it.calls).filter(is_culprits).copied().collect();
        cited.sort_by_key(|site| site.at.position);
        let (comparisons, communicators) = analysis.comparisons(MOST_COMPARISONS);
        let vertex = |((group, cycle), waits_for_others): ((&RankGroup<'a>, _), _)| GraphBox {
            name: RankPhrase::of(group.members.iter().copied()).to_string(),
            call: analysis.calls_of(group).map(|calls| CallRow::of(job, &calls)),
            cycle,
            waits_for_others,
        };
        let with_entries = |backlog| {
            let text = BacklogText::new(job, backlog);
            let ends = text.messages.iter().flat_map(|message| [message.source.at, message.destination.at]);
            let mut entries: Vec<u32> = ends.map(|at| overview.position_of(at) as u32).collect();
            entries.sort_unstable();
            entries.dedup();
            (text, entries)
        };
        Self {
            index: Index::of(job, &overview),
            headline: report.headline(),
            cause: report.gist(sources),
            report: report.body(&look.sources),
            profile: [vec![Line::new(LineRole::Remark, profile.headline()), String::new().into()], profile.body()]
                .concat(),
            gaps: gaps(&[job], &look.silent),
            backlogs: analysis.backlogs().into_iter().map(with_entries).collect(),
            vertices: diagnosis
                .groups
                .iter()
                .zip(analysis.cycles())
                .zip(analysis.wait_for_others())
                .map(vertex)
                .collect(),
            traffic: TrafficSummary::of(job),
            comparisons: comparisons.into_iter().map(|it| ComparisonTable::new(job, it, &look.sources)).collect(),
            communicators,
            cited,
            culprits: job.processes.iter().map(|at| overview.is_culprit(*at)).collect(),
            overview,
            waits: analysis,
        }
    }
}

impl Sample {
    /// `None` if no process was heard from. `stall` is in seconds.
    pub fn new(look: JobData, stall: f64, previous: Option<&Self>) -> Option<Self> {
        let is_whole = look.nodes.iter().all(|node| node.snapshot.is_whole());
        let assembled = Assembled::new(look, |look| System::new(&look.nodes, &look.silent));
        let system = assembled.borrow_dependent();
        let taken = system.jobs.first().map(|_| system.taken)?;
        let earlier = previous.map(|previous| (previous.job(), taken - previous.moment.taken));
        let analyzed = Analyzed::new(assembled, |assembled| SampleAnalysis::new(assembled, stall, earlier));
        let (job, analysis) = (&analyzed.borrow_owner().borrow_dependent().jobs[0], analyzed.borrow_dependent());
        let moment = Arc::new(Moment::new(
            job,
            &analysis.waits.diagnosis,
            &analysis.overview,
            taken,
            previous.map(|previous| &*previous.moment),
        ));
        Some(Self { analyzed, moment, is_whole })
    }

    pub fn saved(&self) -> Saved<'_> {
        let JobData { this_host, nodes, silent, sources, .. } = self.look();
        Saved::new(this_host.clone(), nodes.into(), silent.clone(), sources.resolved())
    }

    pub(crate) fn look(&self) -> &JobData {
        self.analyzed.borrow_owner().borrow_owner()
    }

    pub(crate) fn job(&self) -> &Job<'_> {
        &self.analyzed.borrow_owner().borrow_dependent().jobs[0]
    }

    pub(crate) fn analysis(&self) -> &SampleAnalysis<'_> {
        self.analyzed.borrow_dependent()
    }

    pub(crate) fn badge_style(&self) -> ratatui::style::Style {
        let ((_, style), _) = self.moment.verdict;
        style
    }

    pub(crate) fn diagnosis(&self) -> &Diagnosis<'_> {
        &self.analysis().waits.diagnosis
    }

    pub(crate) fn cells(&self) -> Cells<'_> {
        Cells { long: true, ..Cells::new(&self.look().sources) }
    }

    /// The processes at `positions`, with the culprits first.
    pub(crate) fn culprits_first<'s>(&'s self, positions: &'s [u32]) -> impl Iterator<Item = Located<'s>> {
        let those = move |are_culprits| {
            let is_culprit = move |position: &&u32| self.analysis().culprits[**position as usize] == are_culprits;
            positions.iter().filter(is_culprit).map(|position| self.job().processes[*position as usize])
        };
        those(true).chain(those(false))
    }

    pub(crate) fn locate(&self, gps: Gps) -> Option<Located<'_>> {
        self.job().at(gps.node, gps.index)
    }

    /// The calls of `at` that findings point to.
    pub(crate) fn cited(&self, at: Located) -> &[CallRef<'_>] {
        let cited = &self.analysis().cited;
        let before = |position| cited.partition_point(|site| site.at.position < position);
        &cited[before(at.position)..before(at.position + 1)]
    }

    /// The call of `entry`, at the user's own line where a stack has shown that.
    pub(crate) fn target_of(&self, entry: &TaskRow) -> Target {
        let target = Target::new(entry.task.at, entry.call());
        Target { site: entry.own_site(&self.look().sources).or(target.site), ..target }
    }

    /// The call of `at` that is most worth looking at.
    pub(crate) fn target(&self, at: Located) -> Target {
        let latest =
            self.analysis().overview.of_process(at).first().map_or(Target::new(at, None), |it| self.target_of(it));
        match self.cited(at).first() {
            Some(cited) if Some(*cited.call) != latest.call => {
                let own = OwnFrame::behind(cited, &self.look().sources).map(|own| own.step.site);
                Target { site: own.or(Some(cited.call.site)), ..Target::new(at, Some(cited.call)) }
            }
            _ => latest,
        }
    }
}
