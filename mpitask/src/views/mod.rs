//! The views: gather, select, print, and say on stderr what the picture lacks.

mod cells;
mod columns;
mod communicator;
mod datatype;
mod history;
mod jobs;
mod json;
mod messages;
mod notes;
mod sentence;
mod table;

use std::io::Write;

use anyhow::{Result, bail};
use mpitask_agentd::directory::StateDirectory;
use mpitask_analysis::select::{Selection, select};
use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, Task};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::Query;

use self::cells::Cells;
use crate::cli::{Layout, Scope};
use crate::gather::{Gathered, gather};
use crate::symbols::Symbols;
use crate::{DONE, FAILED, note};

#[derive(Clone, Copy)]
pub enum View {
    Tasks(Layout),
    Messages(Layout),
    Jobs,
}

impl View {
    fn layout(self) -> Layout {
        if let Self::Tasks(layout) | Self::Messages(layout) = self { layout } else { Layout::default() }
    }

    /// No more than the view shows, since the table must be quick.
    fn query(self, json: bool) -> Query {
        let Layout { communicators, datatypes, long, history, .. } = self.layout();
        let shows_waits = matches!(self, Self::Tasks(_)) && (long || json);
        Query {
            modules: json || long || communicators || datatypes || history,
            definitions: datatypes,
            messages: shows_waits || matches!(self, Self::Messages(_)),
            windows: long || communicators || datatypes,
            collectives: communicators,
            history,
        }
    }
}

pub fn show(directory: &StateDirectory, scope: &Scope, view: View, out: &mut impl Write) -> Result<u8> {
    let layout = view.layout();
    let mut gathered = gather(directory, view.query(scope.json))?;
    if let Some(wanted) = &scope.job {
        keep_job(&mut gathered, wanted)?;
    }
    let jobs = Job::all(&gathered.nodes);
    let silent: Vec<_> = gathered.silent.iter().map(|silent| silent.node).collect();
    let Selection { processes, missing } = select(&jobs, &scope.selectors, &gathered.this_host, &silent);
    let tasks: Vec<Task> = processes.iter().flat_map(|(job, at)| Task::of_process(job, *at)).collect();
    let mut shown: Vec<&Job> = jobs.iter().collect();
    shown.retain(|job| processes.iter().any(|(of, _)| of.id == job.id));

    let messages = if matches!(view, View::Messages(_)) { messages::to(&processes) } else { Vec::new() };
    let mut cells = Cells { layout, symbols: Symbols::default() };
    match view {
        View::Jobs if scope.json => json::print(&gathered.silent, shown.iter().map(|job| jobs::summary(job)), out)?,
        View::Jobs => jobs::print(&shown, out)?,
        View::Messages(_) if scope.json => json::print(
            &gathered.silent,
            shown.iter().map(|job| json::job_with_messages(job, &messages, &mut cells)),
            out,
        )?,
        View::Messages(_) => messages::print(&messages, &mut cells, out)?,
        _ if scope.json => {
            json::print(&gathered.silent, shown.iter().map(|job| json::job(job, &tasks, &mut cells)), out)?
        }
        _ if layout.history => history::print(&tasks, &mut cells, out)?,
        _ if layout.communicators => communicator::print(&tasks, &mut cells, out)?,
        _ if layout.datatypes => datatype::print(&tasks, &mut cells, out)?,
        _ => table::print(&tasks, &mut cells, out)?,
    }
    out.flush()?;

    if matches!(view, View::Messages(_)) {
        messages::notes(&shown, &messages).iter().for_each(note);
    }
    if layout.long || layout.history {
        cells.symbols.notes.iter().for_each(note);
    }
    notes::about(directory, &gathered, &shown).iter().for_each(note);
    for missing in &missing {
        note(format_args!("{missing}; `mpitask jobs` lists the nodes"));
    }
    Ok(if missing.is_empty() && gathered.silent.is_empty() { DONE } else { FAILED })
}

fn keep_job(gathered: &mut Gathered, wanted: &str) -> Result<()> {
    let is_wanted = |job: JobId| job.to_string() == wanted;
    gathered.nodes.retain(|node| is_wanted(node.snapshot.job));
    gathered.silent.retain(|silent| is_wanted(silent.job));
    gathered.elsewhere.retain(|entry| is_wanted(entry.job));
    match gathered.elsewhere.first() {
        _ if !gathered.nodes.is_empty() || !gathered.silent.is_empty() => Ok(()),
        Some(entry) => bail!("job {} is not on this host; run mpitask on {}", entry.job, printable(&entry.place.host)),
        None => bail!("there is no job '{}'; `mpitask jobs` lists them", printable(wanted)),
    }
}
