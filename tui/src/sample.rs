//! One look at one job, with all that the screens need worked out in advance.

use std::collections::BTreeMap;
use std::sync::Arc;

use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_analysis::why::{Backlog, Diagnosis, Group, Inquiry, Lineup, Mention, Row, Subject, inquire};
use mpitask_analysis::{Job, Located, System};
use mpitask_protocol::ids::Gps;
use mpitask_protocol::saved::Saved;
use mpitask_protocol::snapshot::{Node, SilentNode};
use mpitask_report::cells::Cells;
use mpitask_report::gaps::gaps;
use mpitask_report::line::Line;
use mpitask_report::overview::{Entry, Roster};
use mpitask_report::why::Report;
use self_cell::self_cell;

use crate::listing::Orders;
use crate::page::Target;
use crate::timeline::Moment;
use crate::traffic;

const MOST_LINEUPS: usize = 64;

/// What was gathered about one job.
#[derive(Default)]
pub struct Look {
    pub this_host: String,
    pub nodes: Vec<Node>,
    pub silent: Vec<SilentNode>,
    pub sources: SourceMap,
    /// The lines of each source file that is still as it was compiled.
    pub files: BTreeMap<String, Arc<[String]>>,
    /// Why some sites have no source line.
    pub source_notes: Vec<String>,
}

pub struct Vertex<'a> {
    /// Such as `ranks 0-3`.
    pub name: String,
    pub call: Option<Row<'a>>,
    /// The groups that it waits for on a cycle.
    pub cycle: Vec<usize>,
    pub waits_for_others: bool,
}

pub struct Study<'a> {
    pub inquiry: Inquiry<'a>,
    pub roster: Roster<'a>,
    pub orders: Orders,
    pub headline: String,
    pub report: Vec<Line<'a>>,
    pub gaps: Vec<String>,
    pub backlogs: Vec<Backlog<'a>>,
    pub lineups: Vec<Lineup<'a>>,
    /// How many communicators have had collectives.
    pub communicators: usize,
    /// For each group of the diagnosis.
    pub vertices: Vec<Vertex<'a>>,
    pub traffic: traffic::Summary,
    /// The culprits' sites in the findings, by process.
    cited: Vec<Mention<'a>>,
}

self_cell!(
    struct Assembled {
        owner: Look,
        #[covariant]
        dependent: System,
    }
);

self_cell!(
    struct Studied {
        owner: Assembled,
        #[covariant]
        dependent: Study,
    }
);

pub struct Sample {
    studied: Studied,
    pub(crate) moment: Arc<Moment>,
}

impl<'a> Study<'a> {
    fn new(assembled: &'a Assembled, stall: f64, earlier: Option<(&Job, f64)>) -> Self {
        let (look, system) = (assembled.borrow_owner(), assembled.borrow_dependent());
        let job = &system.jobs[0];
        let inquiry = inquire(system, job, stall);
        let diagnosis = &inquiry.diagnosis;
        let roster = Roster::new(job, &inquiry, earlier, &Cells::new(&look.sources));
        let report = Report { job, diagnosis, names_job: false, is_whole: false };
        let is_culprits = |site: &&Mention| roster.is_culprit(site.at);
        let mut cited: Vec<Mention> =
            diagnosis.findings.iter().flat_map(|it| &it.sites).filter(is_culprits).copied().collect();
        cited.sort_by_key(|site| site.at.position);
        let (lineups, communicators) = inquiry.lineups(MOST_LINEUPS);
        let vertex = |((group, cycle), waits_for_others): ((&Group<'a>, _), _)| Vertex {
            name: Subject::of(group.members.iter().copied()).to_string(),
            call: inquiry.call_of(group),
            cycle,
            waits_for_others,
        };
        Self {
            orders: Orders::of(&roster),
            headline: report.headline(),
            report: report.body(&look.sources),
            gaps: gaps(&[job], &look.silent),
            backlogs: inquiry.backlogs(),
            vertices: diagnosis
                .groups
                .iter()
                .zip(inquiry.cycles())
                .zip(inquiry.wait_for_others())
                .map(vertex)
                .collect(),
            traffic: traffic::Summary::of(job),
            lineups,
            communicators,
            cited,
            roster,
            inquiry,
        }
    }
}

impl Sample {
    /// `None` if no process was heard from. `stall` is in seconds.
    pub fn new(look: Look, stall: f64, previous: Option<&Self>) -> Option<Self> {
        let assembled = Assembled::new(look, |look| System::new(&look.nodes, &look.silent));
        let system = assembled.borrow_dependent();
        let taken = system.jobs.first().map(|_| system.taken)?;
        let earlier = previous.map(|previous| (previous.job(), taken - previous.moment.taken));
        let studied = Studied::new(assembled, |assembled| Study::new(assembled, stall, earlier));
        let (job, study) = (&studied.borrow_owner().borrow_dependent().jobs[0], studied.borrow_dependent());
        let moment = Arc::new(Moment::new(job, study, taken, previous.map(|previous| &*previous.moment)));
        Some(Self { studied, moment })
    }

    pub fn saved(&self) -> Saved<'_> {
        let Look { this_host, nodes, silent, sources, .. } = self.look();
        Saved::new(this_host.clone(), nodes.into(), silent.clone(), sources.resolved())
    }

    pub(crate) fn look(&self) -> &Look {
        self.studied.borrow_owner().borrow_owner()
    }

    pub(crate) fn job(&self) -> &Job<'_> {
        &self.studied.borrow_owner().borrow_dependent().jobs[0]
    }

    pub(crate) fn study(&self) -> &Study<'_> {
        self.studied.borrow_dependent()
    }

    pub(crate) fn badge_style(&self) -> ratatui::style::Style {
        let ((_, style), _) = self.moment.verdict;
        style
    }

    pub(crate) fn diagnosis(&self) -> &Diagnosis<'_> {
        &self.study().inquiry.diagnosis
    }

    pub(crate) fn cells(&self) -> Cells<'_> {
        Cells { long: true, ..Cells::new(&self.look().sources) }
    }

    pub(crate) fn locate(&self, gps: Gps) -> Option<Located<'_>> {
        self.job().at(gps.node, gps.index)
    }

    /// The calls of `at` that findings point to.
    pub(crate) fn cited(&self, at: Located) -> &[Mention<'_>] {
        let cited = &self.study().cited;
        let before = |position| cited.partition_point(|site| site.at.position < position);
        &cited[before(at.position)..before(at.position + 1)]
    }

    /// Its call, at the user's own line where a stack has shown that.
    pub(crate) fn target_of(&self, entry: &Entry) -> Target {
        let target = Target::new(entry.task.at, entry.call());
        Target { site: entry.own_site(&self.look().sources).or(target.site), ..target }
    }

    /// The call of `at` that is most worth looking at.
    pub(crate) fn target(&self, at: Located) -> Target {
        let latest = self.study().roster.of_process(at).first().map_or(Target::new(at, None), |it| self.target_of(it));
        match self.cited(at).first() {
            Some(cited) if Some(*cited.call) != latest.call => {
                let own = OwnFrame::behind(cited, &self.look().sources).map(|own| own.step.site);
                Target { site: own.or(Some(cited.call.site)), ..Target::new(at, Some(cited.call)) }
            }
            _ => latest,
        }
    }
}
