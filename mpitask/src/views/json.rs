//! `--json`. Scripts rely on these names: add to them, and change none.

use std::io::{self, Write};

use mpitask_analysis::datatype::{Piece, derived, measures, tree, type_map};
use mpitask_analysis::{Job, Party, State, Task};
use mpitask_protocol::communicator::{CommKind, Dimension, Members, Topology};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{CommRank, Site, Tag, WorldRank};
use mpitask_protocol::snapshot::{Call, Origin, Transfer};
use serde::Serialize;

use super::cells::Cells;
use super::jobs::{Summary, summary};
use crate::gather::Silent;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Document<'a, J> {
    format: u32,
    unreachable: Vec<Unreachable<'a>>,
    jobs: Vec<J>,
}

#[derive(Serialize)]
struct Unreachable<'a> {
    node: u32,
    host: &'a str,
    job: String,
    reason: &'a str,
}

pub fn print(silent: &[Silent], jobs: impl Iterator<Item = impl Serialize>, out: &mut impl Write) -> io::Result<()> {
    let unreachable = silent.iter().map(|Silent { node, job, host, reason }| Unreachable {
        node: node.0,
        host,
        job: job.to_string(),
        reason,
    });
    serde_json::to_writer(
        &mut *out,
        &Document { format: FORMAT, unreachable: unreachable.collect(), jobs: jobs.collect() },
    )?;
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

#[derive(Serialize)]
struct CommunicatorRecord<'a> {
    id: String,
    kind: &'static str,
    path: Option<&'a str>,
    rank: CommRank,
    size: u32,
    group: Vec<Option<WorldRank>>,
    remote_group: Option<Vec<Option<WorldRank>>>,
    topology: Option<TopologyRecord<'a>>,
    origin: Option<OriginRecord>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum TopologyRecord<'a> {
    Cartesian { dimensions: &'a [Dimension] },
    Graph { neighbors: Vec<Option<WorldRank>> },
    DistGraph { sources: Vec<Option<WorldRank>>, destinations: Vec<Option<WorldRank>> },
}

#[derive(Serialize)]
struct DatatypeRecord {
    size: i64,
    lower_bound: i64,
    extent: i64,
    tree: Vec<String>,
    map: Vec<Piece>,
    origin: Option<OriginRecord>,
}

#[derive(Serialize)]
struct OriginRecord {
    function: &'static str,
    #[serde(flatten)]
    source: SourceRecord,
}

pub fn job<'a>(job: &Job, tasks: &[Task<'a>], cells: &mut Cells) -> JobWithTasks<'a> {
    let tasks = tasks.iter().filter(|task| task.job.id == job.id);
    JobWithTasks { summary: summary(job), tasks: tasks.map(|task| task_record(task, cells)).collect() }
}

fn task_record<'a>(task: &Task<'a>, cells: &mut Cells) -> TaskRecord<'a> {
    let subject = task.subject();
    let is_awaited = |awaited: &&Call| task.state() == State::Polling || Some(*awaited) != task.call();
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
        waits_for: task.awaited().filter(is_awaited).map(|call| call_record(task, call, Some(call), cells)).collect(),
        communicator: cells.layout.communicators.then(|| communicator(task, subject?, cells)),
        definition: cells.layout.datatypes.then(|| datatype(task, subject?.transfer.datatype?, cells)),
    }
}

/// The function and site of `call`, with the arguments of `subject`.
fn call_record(task: &Task, call: &Call, subject: Option<&Call>, cells: &mut Cells) -> CallRecord {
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

fn source(task: &Task, site: Site, cells: &mut Cells) -> SourceRecord {
    let source = cells.symbols.source(task.books(), site);
    SourceRecord { file: source.file, line: source.line, caller: source.function }
}

fn origin(task: &Task, origin: Origin, cells: &mut Cells) -> OriginRecord {
    OriginRecord { function: origin.function.name(), source: source(task, origin.site, cells) }
}

fn communicator<'a>(task: &Task<'a>, call: &Call, cells: &mut Cells) -> Option<CommunicatorRecord<'a>> {
    let comm = task.communicator(call)?;
    let members = |side: &Members| task.job.group(comm, side).members().collect();
    let in_world =
        |ranks: &[CommRank]| ranks.iter().map(|rank| task.job.world_rank(comm, &comm.local, *rank)).collect();
    let (kind, path) = match &comm.kind {
        CommKind::File { path } => ("file", Some(path.as_str())),
        CommKind::Window => ("window", None),
        _ => (if comm.remote.is_some() { "intercomm" } else { "intracomm" }, None),
    };
    Some(CommunicatorRecord {
        id: comm.id.to_string(),
        kind,
        path,
        rank: comm.rank,
        size: comm.local.size,
        group: members(&comm.local),
        remote_group: comm.remote.as_ref().map(members),
        topology: comm.topology.as_ref().map(|topology| match topology {
            Topology::Cartesian { dimensions } => TopologyRecord::Cartesian { dimensions },
            Topology::Graph { neighbors, .. } => TopologyRecord::Graph { neighbors: in_world(neighbors) },
            Topology::DistGraph { sources, destinations } => {
                TopologyRecord::DistGraph { sources: in_world(sources), destinations: in_world(destinations) }
            }
        }),
        origin: comm.origin.map(|made| origin(task, made, cells)),
    })
}

fn datatype(task: &Task, datatype: TypeRef, cells: &mut Cells) -> Option<DatatypeRecord> {
    let books = task.books();
    let measures = measures(books, datatype)?;
    Some(DatatypeRecord {
        size: measures.size,
        lower_bound: measures.lower_bound,
        extent: measures.extent,
        tree: tree(books, datatype),
        map: type_map(books, datatype),
        origin: derived(books, datatype).map(|built| origin(task, built.origin, cells)),
    })
}
