//! The wiring of the views: gather, select, print, and say on stderr what the snapshot lacks.

pub mod stack;
pub mod traffic;
pub mod why;

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use mpitask_analysis::select::{Selection, missing_hosts, select, takes_node};
use mpitask_analysis::{Job, Task};
use mpitask_client::{ClusterSnapshot, JobSource, Purpose, running_in_slurm};
use mpitask_protocol::ids::Gps;
use mpitask_protocol::level::Level;
use mpitask_report::cells::Cells;
use mpitask_report::gaps::not_found;
use mpitask_report::json::{self, Extras};
use mpitask_report::views::{blocks, history, jobs, messages, nodes, table};

use crate::cli::{Layout, Scope};
use crate::{DONE, FAILED, ended, note, notes};

#[derive(Clone, Copy)]
pub enum View {
    Tasks(Layout),
    Messages(Layout),
    Jobs,
    Nodes { long: bool },
}

impl View {
    fn layout(self) -> Layout {
        if let Self::Tasks(layout) | Self::Messages(layout) = self { layout } else { Layout::default() }
    }

    /// No more than the view shows, since the table must be quick.
    fn purpose(self, scope: &Scope) -> Purpose<'_> {
        match self {
            Self::Nodes { long } => Purpose::Nodes { long },
            Self::Jobs => Purpose::Show(Level::Calls),
            Self::Messages(_) => Purpose::Show(Level::Waits),
            Self::Tasks(layout) => {
                let level = match (layout.communicators, layout.datatypes, layout.history, layout.long || scope.json) {
                    (false, false, false, false) => Level::Calls,
                    (true, false, false, false) => Level::Communicators,
                    (false, true, false, false) => Level::Datatypes,
                    (false, false, true, false) => Level::History,
                    (false, false, false, true) => Level::Waits,
                    _ => Level::Books,
                };
                if layout.history {
                    Purpose::Show(level)
                } else {
                    Purpose::Tasks { level, selectors: &scope.selectors }
                }
            }
        }
    }
}

pub fn show(source: &mut dyn JobSource, scope: &Scope, view: View, out: &mut impl Write) -> Result<u8> {
    let layout = view.layout();
    let (snapshot, symbols) = source.read(view.purpose(scope))?;
    (!scope.json).then(|| ended::introduce(&snapshot));
    let system = snapshot.system();
    let jobs = &system.jobs;
    let selection = selection(&snapshot, jobs, scope);
    let (processes, shown) = (&selection.processes, selected_jobs(jobs, &selection));
    let tasks: Vec<Task> = processes.iter().flat_map(|(job, at)| Task::of_process(job, *at)).collect();

    let messages = if matches!(view, View::Messages(_)) { messages::to(processes) } else { Vec::new() };
    let cells = Cells { gps: layout.gps, long: layout.long, sources: &symbols };
    match view {
        View::Jobs if scope.json => json::print(&snapshot.silent, shown.iter().map(|job| jobs::summary(job)), out)?,
        View::Jobs => jobs::print(&system, &shown, |job| snapshot.slurm_id(job), out)?,
        View::Nodes { long } => show_nodes(&snapshot, &selection, &shown, scope, long, out)?,
        View::Messages(_) if scope.json => {
            json::print(&snapshot.silent, shown.iter().map(|job| json::job_with_messages(job, &messages, &cells)), out)?
        }
        View::Messages(_) => messages::print(&messages, &cells, out)?,
        _ if scope.json => {
            let Layout { communicators, datatypes, history, .. } = layout;
            let extras = Extras { communicators, datatypes, history };
            json::print(
                &snapshot.silent,
                shown.iter().map(|job| json::job_with_tasks(job, &tasks, extras, &cells)),
                out,
            )?
        }
        _ if layout.history => history::print(&tasks, &cells, out)?,
        _ if layout.communicators => blocks::communicators(&tasks, &cells, out)?,
        _ if layout.datatypes => blocks::datatypes(&tasks, &cells, out)?,
        _ => table::print(&tasks, &cells, out)?,
    }
    out.flush()?;

    if matches!(view, View::Messages(_)) {
        messages::notes(&shown, &messages).iter().for_each(note);
    }
    if matches!(view, View::Tasks(_) | View::Jobs) {
        offer_slurm_jobs(&snapshot, scope);
    }
    if layout.long || layout.history {
        cells.sources.take_notes().iter().for_each(note);
    }
    Ok(conclude(&snapshot, &selection, &shown))
}

fn show_nodes<'a>(
    snapshot: &'a ClusterSnapshot,
    selection: &Selection<'a>,
    shown: &[&'a Job<'a>],
    scope: &Scope,
    long: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let silent = snapshot.silent.iter().filter(|silent| takes_node(&scope.selectors, silent, &snapshot.this_host));
    let records = nodes::records(selection, silent, |node| snapshot.contacts.get(&node)?.address, long);
    if scope.json {
        return json::print_with_nodes(
            &snapshot.silent,
            shown.iter().map(|job| jobs::summary(job)),
            Some(records),
            out,
        );
    }
    nodes::print(records, snapshot.is_live(), out)?;
    if long { nodes::print_warnings(shown, out) } else { Ok(()) }
}

pub fn selection<'a>(snapshot: &ClusterSnapshot, jobs: &'a [Job<'a>], scope: &Scope) -> Selection<'a> {
    let silent: Vec<_> = snapshot.silent.iter().map(|silent| silent.node).collect();
    let mut selection = select(jobs, &scope.selectors, &snapshot.this_host, &silent);
    let hosts = snapshot.nodes.iter().map(|node| &node.snapshot.host).chain(snapshot.silent.iter().map(|it| &it.host));
    selection.missing.extend(missing_hosts(&scope.selectors, &hosts.map(String::as_str).collect::<Vec<_>>()));
    selection
}

/// `None` if all processes are selected. A large job's list is not worth its memory then.
pub fn take_selected(selection: &mut Selection, scope: &Scope) -> Option<BTreeSet<Gps>> {
    let processes = std::mem::take(&mut selection.processes);
    (!scope.selectors.is_empty()).then(|| processes.iter().map(|(_, at)| at.gps()).collect())
}

pub fn selected_jobs<'a>(jobs: &'a [Job<'a>], selection: &Selection) -> Vec<&'a Job<'a>> {
    jobs.iter().filter(|job| selection.processes.iter().any(|(of, _)| of.id == job.id)).collect()
}

/// If there is no job to show, lists those that Slurm runs, and says whether there are any. A script that polls for JSON must not
/// load Slurm.
pub fn offer_slurm_jobs(snapshot: &ClusterSnapshot, scope: &Scope) -> bool {
    let is_empty = snapshot.job_ids().is_empty() && snapshot.elsewhere.is_empty() && snapshot.passed_over.is_empty();
    let running = if is_empty && snapshot.is_live() && !scope.json { running_in_slurm() } else { Vec::new() };
    notes::slurm_jobs(&running).inspect(|text| note(text)).is_some()
}

/// Says what the view lacks, and gives its exit status.
pub fn conclude(snapshot: &ClusterSnapshot, selection: &Selection, shown: &[&Job]) -> u8 {
    notes::about(snapshot, shown).iter().for_each(note);
    selection.missing.iter().copied().map(not_found).for_each(note);
    if selection.missing.is_empty() && snapshot.is_complete() { DONE } else { FAILED }
}
