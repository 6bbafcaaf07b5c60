//! The JSON of `-l` and `--history`: what a process holds, and what it has done.

use mpitask_analysis::Task;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::{Epoch, Origin, RequestState};
use serde::Serialize;

use super::call::{CallRecord, call_record};
use super::objects::{OriginRecord, origin};
use crate::cells::Cells;
use crate::labels::JobLabels;

#[derive(Serialize)]
pub struct Held {
    requests: Vec<RequestRecord>,
    epochs: Vec<EpochRecord>,
    unflushed: Vec<UnflushedRecord>,
}

#[derive(Serialize)]
struct RequestRecord {
    state: &'static str,
    matched: bool,
    #[serde(flatten)]
    call: CallRecord,
}

#[derive(Serialize)]
struct EpochRecord {
    comm: String,
    target: Option<WorldRank>,
    exclusive: bool,
    #[serde(flatten)]
    origin: OriginRecord,
}

#[derive(Serialize)]
struct UnflushedRecord {
    operations: u64,
    #[serde(flatten)]
    latest: CallRecord,
}

#[derive(Serialize)]
pub struct PastRecord {
    thread: u32,
    number: u64,
    returned: bool,
    failures: u64,
    #[serde(flatten)]
    call: CallRecord,
}

fn state_name(state: RequestState) -> &'static str {
    match state {
        RequestState::Active => "active",
        RequestState::Unstarted => "unstarted",
        RequestState::Inactive => "inactive",
        RequestState::Cancelling => "cancelled",
        RequestState::Matched => "probed",
        RequestState::Freed => "freed",
    }
}

pub fn held(task: &Task, cells: &Cells) -> Held {
    let books = task.books();
    let mut held = Held {
        requests: Vec::new(),
        epochs: books.epochs.iter().map(|it| epoch(task, it, cells)).collect(),
        unflushed: Vec::new(),
    };
    for (position, request) in books.requests.iter().enumerate() {
        let call = call_record(task, &request.call, Some(&request.call), cells);
        held.requests.push(RequestRecord {
            state: state_name(request.state),
            matched: task.is_matched(position),
            call,
        });
    }
    for unflushed in &books.unflushed {
        let latest = call_record(task, &unflushed.latest, Some(&unflushed.latest), cells);
        held.unflushed.push(UnflushedRecord { operations: unflushed.operations, latest });
    }
    held
}

fn epoch(task: &Task, epoch: &Epoch, cells: &Cells) -> EpochRecord {
    let window = task.books().communicator(&epoch.call);
    EpochRecord {
        comm: task.job.comm_label(window),
        target: window
            .zip(task.books().peer_rank(&epoch.call.transfer))
            .and_then(|(window, target)| task.job.world_rank(window, &window.local, target)),
        exclusive: epoch.is_exclusive(),
        origin: origin(task, Origin { function: epoch.call.function, site: epoch.call.site }, cells),
    }
}

/// The calls of all threads of the process.
pub fn history(task: &Task, cells: &Cells) -> Vec<PastRecord> {
    let calls = task.books().threads.iter().flat_map(|thread| thread.history.iter().map(move |past| (thread, past)));
    let records = calls.map(|(thread, past)| PastRecord {
        thread: thread.tid,
        number: thread.serial_of(past),
        returned: !past.inside,
        failures: past.failures,
        call: call_record(task, &past.call, Some(&past.call), cells),
    });
    records.collect()
}
