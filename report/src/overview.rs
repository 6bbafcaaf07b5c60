//! A job's tasks, folded where they are in the same state, with the odd ones first.

use std::hash::BuildHasher;

use mpitask_analysis::phase::Phase;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::{OwnFrame, position_outside};
use mpitask_analysis::text::printable;
use mpitask_analysis::why::WaitAnalysis;
use mpitask_analysis::{CallRef, Job, Located, State, Task, motion};
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Call;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cells::Cells;
use crate::gauges::{self, Readings};
use crate::labels::SourceLabels;
use crate::task::state_label;
use crate::why::common_step;

/// Up to this many culprits have a row each.
const MOST_SINGLED_OUT: usize = 4;

pub struct Overview<'a> {
    /// One for each row of the classic table, in its order.
    pub entries: Vec<TaskRow<'a>>,
    /// Culprits first, then the smallest.
    pub folds: Vec<Fold>,
    /// For each process, the position of its first entry.
    firsts: Vec<u32>,
    /// What a search looks at, in lower case, each word followed by a space. Many entries share one.
    pub descriptions: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct TaskRow<'a> {
    pub task: Task<'a>,
    pub phase: Phase,
    /// A finding names the rank, or the profile has it as late.
    pub is_culprit: bool,
    /// For how long the task has been in its phase, at least. `None` while it progresses.
    pub seconds: Option<f32>,
    pub calls_per_second: Option<f32>,
    pub readings: Readings,
    /// Positions in the overview's lists.
    pub fold: u32,
    pub description: u32,
}

pub struct Fold {
    /// Equal for the same state in later looks at the job.
    pub id: u64,
    /// A column is `several` where the members differ.
    pub columns: Columns,
}

/// Function, peer or root, tag, communicator, count, datatype and source line.
pub type Columns = [String; 7];

const FUNCTION: usize = 0;
const PEER: usize = 1;
const SOURCE: usize = 6;
const SEVERAL: &str = "several";

impl<'a> TaskRow<'a> {
    /// A rank that was killed with its job is shown as it was last.
    fn is_in_call(&self) -> bool {
        matches!(self.task.state(), State::Blocked | State::Polling)
            || self.phase.is_blocked()
            || self.phase == Phase::Polling
    }

    pub fn function(&self) -> &'static str {
        match self.task.call() {
            Some(call) if self.phase.is_blocked() => call.function.short_name(),
            _ => state_label(&self.task),
        }
    }

    pub fn subject(&self) -> Option<&'a Call> {
        self.task.subject().filter(|_| self.is_in_call())
    }

    /// The call that the task is in, or else its last.
    pub fn call(&self) -> Option<&'a Call> {
        self.task.call().or_else(|| Some(CallRef::latest(self.task.at)?.call))
    }

    /// Where the task is in the user's code, if its stack has shown that and its call does not.
    pub fn own_site(&self, sources: &dyn Sources) -> Option<Site> {
        let own = match self.task.call() {
            Some(call) => OwnFrame::behind(&CallRef::new(self.task.at, call), sources),
            None => position_outside(self.task.at, sources),
        };
        own.map(|own| own.step.site)
    }

    pub fn columns(&self, cells: &Cells) -> Columns {
        let [peer, tag, comm, count, datatype] =
            self.subject().map(|call| cells.arguments(&self.task, call)).unwrap_or_default();
        let own = self.own_site(cells.sources);
        let word = match (self.task.call(), own) {
            (Some(_), _) => "",
            (None, Some(_)) => "at ",
            (None, None) => "after ",
        };
        let site = own.or(self.call().map(|call| call.site));
        let source = site.map(|site| word.to_owned() + &cells.sources.location(self.task.books(), site));
        [self.function().to_owned(), peer, tag, comm, count, datatype, source.unwrap_or_default()]
    }
}

impl<'a> Overview<'a> {
    /// `earlier` is a look at the same job, and how many seconds before this one it was taken. The `late` ranks come after
    /// the culprits.
    pub fn new(
        job: &'a Job<'a>,
        analysis: &WaitAnalysis<'a>,
        late: &[Located],
        earlier: Option<(&Job, f64)>,
        cells: &Cells,
    ) -> Self {
        // The position of the first finding that names each process.
        let mut blame = vec![None; job.processes.len()];
        for (number, finding) in analysis.diagnosis.findings.iter().enumerate() {
            finding
                .culprits
                .iter()
                .filter_map(|rank| job.resolve(*rank))
                .for_each(|at| _ = blame[at.position].get_or_insert(number));
        }
        late.iter().for_each(|at| _ = blame[at.position].get_or_insert(analysis.diagnosis.findings.len()));
        let mut overview =
            Self { entries: Vec::new(), folds: Vec::new(), firsts: Vec::new(), descriptions: Vec::new() };
        for at in &job.processes {
            let state = analysis.state(*at);
            let earlier = earlier.and_then(|(then, gap)| Some((then.at(at.gps().node, at.gps().index)?.process, gap)));
            let rate = earlier.and_then(|(then, gap)| motion::call_rate(then, at.process, gap));
            overview.firsts.push(overview.entries.len() as u32);
            overview.entries.extend(Task::of_process(job, *at).into_iter().map(|task| {
                let phase = Phase::of(&task, state);
                let seconds = task.thread.filter(|_| phase.is_blocked()).map_or(state.1, |thread| thread.seconds);
                TaskRow {
                    task,
                    phase,
                    is_culprit: blame[at.position].is_some(),
                    seconds: (!matches!(phase, Phase::Progressing | Phase::Exited | Phase::Unknown))
                        .then_some(seconds as f32),
                    calls_per_second: rate.filter(|_| task.state() != State::Exited).map(|rate| rate as f32),
                    readings: gauges::readings(at.process, earlier),
                    fold: 0,
                    description: 0,
                }
            }));
        }
        overview.fold(&blame, cells);
        overview
    }

    /// The position of the first entry of `at`.
    pub fn position_of(&self, at: Located) -> usize {
        self.firsts[at.position] as usize
    }

    pub fn is_culprit(&self, at: Located) -> bool {
        self.entries[self.position_of(at)].is_culprit
    }

    pub fn of_process(&self, at: Located) -> &[TaskRow<'a>] {
        let end = self.firsts.get(at.position + 1).map_or(self.entries.len(), |next| *next as usize);
        &self.entries[self.position_of(at)..end]
    }

    fn fold(&mut self, blame: &[Option<usize>], cells: &Cells) {
        let are_few = blame.iter().flatten().count() <= MOST_SINGLED_OUT;
        let mut members: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (position, TaskRow { task, phase, .. }) in self.entries.iter().enumerate() {
            let (at, call) = (task.at, self.entries[position].call().filter(|_| *phase != Phase::Progressing));
            let culprit = blame[at.position].map(|finding| (finding, are_few.then_some(at.gps())));
            let key = (culprit, phase, &at.process.identity.name, call.map(|call| CallRef::new(at, call).key()));
            members.entry(FxBuildHasher.hash_one(key)).or_default().push(position);
        }
        let mut members: Vec<(u64, Vec<usize>)> = members.into_iter().collect();
        members.sort_by_key(|(_, members)| {
            let first = &self.entries[members[0]];
            (blame[first.task.at.position].unwrap_or(usize::MAX), members.len(), first.task.at.rank(), members[0])
        });

        let mut described = FxHashMap::default();
        for (id, members) in members {
            let mut common: Option<Columns> = None;
            for entry in &members {
                let entry = &mut self.entries[*entry];
                let columns = entry.columns(cells);
                let next = described.len() as u32;
                entry.description = *described.entry(description(entry, &columns, cells)).or_insert(next);
                entry.fold = self.folds.len() as u32;
                let shared = common.get_or_insert_with(|| columns.clone());
                for (shared, _) in shared.iter_mut().zip(&columns).filter(|(shared, own)| shared != own) {
                    SEVERAL.clone_into(shared);
                }
            }
            let mut columns = self.refined(common.unwrap_or_default(), &members);
            let traced =
                members.iter().map(|entry| &self.entries[*entry]).find(|it| it.own_site(cells.sources).is_some());
            if let Some(traced) = traced.filter(|_| columns[SOURCE] == SEVERAL) {
                columns[SOURCE] = format!("{} (rank {})", traced.columns(cells)[SOURCE], traced.task.at.rank());
            }
            self.folds.push(Fold { id, columns });
        }
        self.descriptions = vec![String::new(); described.len()];
        described.into_iter().for_each(|(text, position)| self.descriptions[position as usize] = text);
    }

    fn refined(&self, mut columns: Columns, members: &[usize]) -> Columns {
        let first = &self.entries[members[0]];
        let subject = |entry: &usize| Some(CallRef::new(self.entries[*entry].task.at, self.entries[*entry].subject()?));
        if first.phase == Phase::Progressing {
            columns = Columns::default();
            columns[FUNCTION] = "<progressing>".to_owned();
        } else if columns[PEER] == SEVERAL
            && let Some(subjects) = members.iter().map(subject).collect::<Option<Vec<_>>>()
            && let Some(step) = common_step(first.task.job, &subjects)
        {
            columns[PEER] = step;
        }
        columns
    }
}

fn description(entry: &TaskRow, [function, .., source]: &Columns, cells: &Cells) -> String {
    const MOST_REQUESTS: usize = 32;
    let (name, phase) = (printable(&entry.task.at.process.identity.name), phase_name(entry.phase));
    let mut text =
        format!("{name} {phase} {}{function} {source} ", if function.starts_with('<') { "" } else { "mpi_" });
    for call in entry.subject().into_iter().chain(entry.task.still_awaited()).take(MOST_REQUESTS) {
        let [_, tag, comm, _, datatype] = cells.arguments(&entry.task, call);
        text +=
            &format!("{} {}{tag} {comm} {datatype} ", call.function.name(), if tag.is_empty() { "" } else { "tag=" });
    }
    text.to_lowercase()
}

pub fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Exited => "exited",
        Phase::Stopped => "stopped",
        Phase::Unknown => "unknown",
        Phase::Outside => "outside MPI",
        Phase::Finalizing => "finalize",
        Phase::Polling => "polling",
        Phase::Sending => "send",
        Phase::Receiving => "receive",
        Phase::Exchanging => "wait",
        Phase::Collective => "collective",
        Phase::OtherCall => "other call",
        Phase::Progressing => "progressing",
    }
}
