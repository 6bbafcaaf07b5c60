//! `--json`. Scripts rely on these names: add to them, and change none.

mod diagnosis;
mod escaping;
mod held;
mod messages;
mod objects;
mod stacks;
mod traffic;

use std::io::{self, Write};

use mpitask_analysis::{Job, Party, State, Task};
use mpitask_protocol::ids::{Site, Tag, WorldRank};
use mpitask_protocol::snapshot::{Call, SilentNode, Transfer};
use serde::Serialize;

pub use self::diagnosis::job_with_diagnosis;
use self::held::{Held, PastRecord};
pub use self::messages::job_with_messages;
use self::objects::{CommunicatorRecord, DatatypeRecord, communicator, datatype};
pub use self::stacks::job_with_stacks;
pub use self::traffic::job_with_traffic;
use crate::cells::Cells;
use crate::views::jobs::{Summary, summary};
use crate::views::nodes::NodeRecord;

const FORMAT: u32 = 1;

/// What the record of each task also has.
#[derive(Clone, Copy)]
pub struct Extras {
    pub communicators: bool,
    pub datatypes: bool,
    pub history: bool,
}

#[derive(Serialize)]
struct Document<'a, J> {
    format: u32,
    unreachable: Vec<Unreachable<'a>>,
    jobs: Vec<J>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nodes: Option<Vec<NodeRecord<'a>>>,
}

#[derive(Serialize)]
struct Unreachable<'a> {
    node: u32,
    host: &'a str,
    job: String,
    reason: &'a str,
    ranks: &'a [WorldRank],
}

pub fn print(
    silent: &[SilentNode],
    jobs: impl Iterator<Item = impl Serialize>,
    out: &mut impl Write,
) -> io::Result<()> {
    print_with_nodes(silent, jobs, None, out)
}

pub fn print_with_nodes(
    silent: &[SilentNode],
    jobs: impl Iterator<Item = impl Serialize>,
    nodes: Option<Vec<NodeRecord>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let unreachable = silent.iter().map(|SilentNode { node, job, host, reason, ranks }| Unreachable {
        node: node.0,
        host,
        job: job.to_string(),
        reason,
        ranks,
    });
    let document = Document { format: FORMAT, unreachable: unreachable.collect(), jobs: jobs.collect(), nodes };
    document.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, escaping::Harmless))?;
    writeln!(out)
}

#[derive(Serialize)]
pub struct JobWithTasks<'a> {
    #[serde(flatten)]
    summary: Summary,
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
    state: State,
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

#[derive(Default, Serialize)]
struct CallRecord {
    function: Option<&'static str>,
    #[serde(flatten)]
    transfer: TransferRecord,
    comm: Option<String>,
    /// The send half of a Sendrecv, or the target side of a one-sided call.
    #[serde(skip_serializing_if = "Option::is_none")]
    second: Option<TransferRecord>,
    #[serde(flatten)]
    source: SourceRecord,
}

#[derive(Default, Serialize)]
struct TransferRecord {
    peer: Option<NumberOrAny>,
    tag: Option<NumberOrAny>,
    count: Option<i64>,
    datatype: Option<String>,
}

#[derive(Default, Serialize)]
struct SourceRecord {
    file: Option<String>,
    line: Option<u32>,
    caller: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum NumberOrAny {
    Number(i64),
    Any(&'static str),
}

const ANY: NumberOrAny = NumberOrAny::Any("any");

pub fn job<'a>(job: &Job, tasks: &[Task<'a>], extras: Extras, cells: &Cells) -> JobWithTasks<'a> {
    let tasks = tasks.iter().filter(|task| task.job.id == job.id);
    JobWithTasks { summary: summary(job), tasks: tasks.map(|task| task_record(task, extras, cells)).collect() }
}

fn task_record<'a>(task: &Task<'a>, extras: Extras, cells: &Cells) -> TaskRecord<'a> {
    let subject = task.subject();
    TaskRecord {
        rank: task.rank(),
        node: task.at.gps.node.0,
        index: task.at.gps.index,
        host: task.at.host,
        pid: task.at.process.pid,
        thread: task.thread.map(|thread| thread.tid),
        name: &task.at.process.identity.name,
        state: task.state(),
        call: task.call().map(|call| call_record(task, call, subject, cells)).unwrap_or_default(),
        seconds: task.seconds().map(|seconds| (seconds * 10.0).floor() / 10.0),
        waits_for: task.still_awaited().into_iter().map(|call| call_record(task, call, Some(call), cells)).collect(),
        held: cells.long.then(|| held::held(task, cells)),
        history: extras.history.then(|| held::history(task, cells)),
        communicator: extras.communicators.then(|| communicator(task, subject?, cells)),
        definition: extras.datatypes.then(|| datatype(task, subject?.transfer.datatype?, cells)),
    }
}

/// The function and site of `call`, with the arguments of `subject`.
fn call_record(task: &Task, call: &Call, subject: Option<&Call>, cells: &Cells) -> CallRecord {
    let mut record = CallRecord {
        function: Some(call.function.name()),
        source: source(task, call.site, cells),
        ..CallRecord::default()
    };
    if let Some(subject) = subject {
        record.transfer = transfer(task, subject, &subject.transfer);
        record.comm = subject.comm.map(|_| task.job.comm_label(task.communicator(subject)));
        record.second = subject.second.map(|second| transfer(task, subject, &second));
    }
    record
}

fn transfer(task: &Task, call: &Call, transfer: &Transfer) -> TransferRecord {
    TransferRecord {
        peer: transfer.peer.and_then(|peer| match task.party(call, peer) {
            Party::Rank { world, .. } => world.map(|rank| NumberOrAny::Number(rank.0.into())),
            Party::Any => Some(ANY),
            Party::Null | Party::Invalid(_) => None,
        }),
        tag: transfer.tag.map(|tag| if let Tag::Value(value) = tag { NumberOrAny::Number(value.into()) } else { ANY }),
        count: transfer.count,
        datatype: transfer.datatype.map(|datatype| task.job.type_label(task.books(), datatype)),
    }
}

fn source(task: &Task, site: Site, cells: &Cells) -> SourceRecord {
    let source = cells.sources.source(task.books(), site);
    SourceRecord { file: source.file, line: source.line, caller: source.function }
}
