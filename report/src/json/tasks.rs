//! The JSON of the classic table.

use mpitask_analysis::{Job, Task};
use mpitask_protocol::ids::WorldRank;
use serde::Serialize;

use super::call::{CallRecord, call_record};
use super::held::{Held, PastRecord, held, history};
use super::objects::{CommunicatorRecord, DatatypeRecord, communicator, datatype};
use crate::cells::Cells;
use crate::views::jobs::{JobSummary, summary};

/// What the record of each task also has.
#[derive(Clone, Copy)]
pub struct Extras {
    pub communicators: bool,
    pub datatypes: bool,
    pub history: bool,
}

#[derive(Serialize)]
pub struct JobWithTasks<'a> {
    #[serde(flatten)]
    summary: JobSummary,
    tasks: Vec<TaskRecord<'a>>,
}

#[derive(Serialize)]
struct TaskRecord<'a> {
    rank: Option<WorldRank>,
    node: u32,
    index: u32,
    host: &'a str,
    pid: u32,
    thread: Option<u32>,
    name: &'a str,
    state: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    recovered: bool,
    #[serde(flatten)]
    call: CallRecord,
    seconds: Option<f64>,
    /// The requests or probes that it waits for.
    waits_for: Vec<CallRecord>,
    #[serde(flatten)]
    held: Option<Held>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<PastRecord>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    communicator: Option<Option<CommunicatorRecord<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<Option<DatatypeRecord>>,
}

pub fn job_with_tasks<'a>(job: &Job, tasks: &[Task<'a>], extras: Extras, cells: &Cells) -> JobWithTasks<'a> {
    let tasks = tasks.iter().filter(|task| task.job.id == job.id);
    JobWithTasks { summary: summary(job), tasks: tasks.map(|task| task_record(task, extras, cells)).collect() }
}

fn task_record<'a>(task: &Task<'a>, extras: Extras, cells: &Cells) -> TaskRecord<'a> {
    let subject = task.subject();
    TaskRecord {
        rank: task.rank(),
        node: task.at.gps().node.0,
        index: task.at.gps().index,
        host: task.at.host(),
        pid: task.at.process.pid,
        thread: task.thread.map(|thread| thread.tid),
        name: &task.at.process.identity.name,
        state: task.state().into(),
        recovered: task.is_recovered(),
        call: task.call().map(|call| call_record(task, call, subject, cells)).unwrap_or_default(),
        seconds: task.seconds().map(|seconds| (seconds * 10.0).floor() / 10.0),
        waits_for: task.still_awaited().into_iter().map(|call| call_record(task, call, Some(call), cells)).collect(),
        held: cells.long.then(|| held(task, cells)),
        history: extras.history.then(|| history(task, cells)),
        communicator: extras.communicators.then(|| communicator(task, subject?, cells)),
        definition: extras.datatypes.then(|| datatype(task, subject?.transfer.datatype?, cells)),
    }
}
