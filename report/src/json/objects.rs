//! The JSON of `-c` and `-d`.

use mpitask_analysis::Task;
use mpitask_analysis::datatype::{Piece, derived, measures, type_map};
use mpitask_protocol::communicator::{CommKind, Dimension, Members, Topology};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{CommRank, WorldRank};
use mpitask_protocol::snapshot::{Call, Origin};
use serde::Serialize;

use super::call::{CallRecord, SourceRecord, call_record, source};
use crate::cells::{Cells, RECENT_COLLECTIVES};
use crate::datatype::tree;
use crate::labels::leaf_label;

#[derive(Serialize)]
pub struct CommunicatorRecord<'a> {
    id: String,
    kind: &'static str,
    path: Option<&'a str>,
    rank: CommRank,
    size: u32,
    group: Vec<Option<WorldRank>>,
    remote_group: Option<Vec<Option<WorldRank>>>,
    topology: Option<TopologyRecord<'a>>,
    collectives: u64,
    recent_collectives: Vec<CallRecord>,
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
pub struct DatatypeRecord {
    size: i64,
    lower_bound: i64,
    extent: i64,
    tree: Vec<String>,
    map: Vec<PieceRecord>,
    origin: Option<OriginRecord>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum PieceRecord {
    Run { offset: i64, count: i64, datatype: String, extent: i64 },
    Repeat { repeat: i64, stride: i64, pieces: Vec<PieceRecord> },
    Omitted { omitted: bool },
}

#[derive(Serialize)]
pub struct OriginRecord {
    function: &'static str,
    #[serde(flatten)]
    source: SourceRecord,
}

pub fn origin(task: &Task, origin: Origin, cells: &Cells) -> OriginRecord {
    OriginRecord { function: origin.function.name(), source: source(task, origin.site, cells) }
}

pub fn communicator<'a>(task: &Task<'a>, call: &Call, cells: &Cells) -> Option<CommunicatorRecord<'a>> {
    let comm = task.communicator(call)?;
    let collectives = task.books().collectives.get(&call.comm?);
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
        collectives: collectives.map_or(0, |collectives| collectives.count),
        recent_collectives: collectives
            .iter()
            .flat_map(|it| it.recent(RECENT_COLLECTIVES))
            .map(|it| call_record(task, &it, Some(&it), cells))
            .collect(),
        kind,
        path,
        rank: task.books().rank_in(comm),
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

pub fn datatype(task: &Task, datatype: TypeRef, cells: &Cells) -> Option<DatatypeRecord> {
    let books = task.books();
    let measures = measures(books, datatype)?;
    Some(DatatypeRecord {
        size: measures.size,
        lower_bound: measures.lower_bound,
        extent: measures.extent,
        tree: tree(books, datatype),
        map: piece_records(type_map(books, datatype)),
        origin: derived(books, datatype).map(|built| origin(task, built.origin, cells)),
    })
}

fn piece_records(pieces: Vec<Piece>) -> Vec<PieceRecord> {
    let record = |piece| match piece {
        Piece::Run { offset, count, datatype, extent } => {
            PieceRecord::Run { offset, count, datatype: leaf_label(datatype), extent }
        }
        Piece::Repeat { repeat, stride, pieces } => {
            PieceRecord::Repeat { repeat, stride, pieces: piece_records(pieces) }
        }
        Piece::Omitted => PieceRecord::Omitted { omitted: true },
    };
    pieces.into_iter().map(record).collect()
}
