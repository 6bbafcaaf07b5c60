//! For how long a rank's matched calls may still be moving data. A copy between pages that are in memory leaves no
//! trace that another process could read, so each call is allowed time by its size.

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::ids::{CommId, Peer};
use mpitask_protocol::snapshot::{Activity, Call, Transfer};
use rustc_hash::FxHashMap;

use super::condition::Standing;
use super::teams::Teams;
use crate::datatype::measures;
use crate::job::{Job, Located};
use crate::matching::{Fate, Fates};

/// Below what a crowded CPU does with a scattered datatype, or a rank's share of a busy link or file system.
const BYTES_PER_SECOND: f64 = 20e6;

/// Data that is taken to be on its way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub bytes: u64,
    /// For how long it would have been at rest by now. Negative if it may still be moving.
    pub rest: f64,
}

fn bytes(at: Located, transfer: &Transfer) -> u64 {
    let size = transfer.datatype.and_then(|datatype| measures(at.books(), datatype)).map_or(0, |it| it.size);
    transfer.count.unwrap_or(0).max(0).saturating_mul(size.max(0)) as u64
}

/// For each process, if it has one.
pub fn loads(job: &Job, teams: &Teams, standings: &[Standing]) -> Vec<Option<Load>> {
    // For each team whose members agree: how many collectives all have entered, and when the last of them moved.
    let progress: FxHashMap<CommId, (u64, f64)> = teams
        .iter()
        .filter(|(_, team)| team.divergence.is_none())
        .map(|(id, team)| {
            let each = team.seats.iter().map(|seat| (seat.count, standings[seat.at.position].seconds));
            (*id, each.fold((u64::MAX, f64::INFINITY), |a, b| (a.0.min(b.0), a.1.min(b.1))))
        })
        .collect();
    // Its bytes, and for how long its partners have been ready.
    let underway = |at: Located, call: &Call, fates: Fates| -> Option<(u64, f64)> {
        let (spec, comm) = (call.function.spec(), at.books().communicator(call)?);
        let own = bytes(at, &call.transfer);
        // The receiver answers for both sides: a send may return before its data has moved, or be waited for long after.
        let has_message = matches!(fates.receive, Some(Fate::Matched | Fate::Unsure));
        if has_message || matches!(spec.kind, Kind::Mrecv | Kind::PartitionedRecv) {
            let seconds = match call.transfer.peer {
                Some(Peer::Rank(peer)) => standings[job.peer(comm, peer)?.position].seconds,
                _ => progress.get(&comm.id).map_or(f64::INFINITY, |(_, seconds)| *seconds),
            };
            return Some((own, seconds));
        }
        if spec.is_collective() && teams.contains_key(&comm.id) {
            let (_, seconds) = progress.get(&comm.id).filter(|(entered, _)| call.number() <= Some(*entered))?;
            let is_per_member = ["ather", "catter", "lltoall"].iter().any(|stem| spec.name.contains(stem));
            let parts = if is_per_member && !spec.name.contains("eighbor") { comm.peers().size } else { 1 };
            return Some((own.saturating_mul(parts.into()), *seconds));
        }
        (spec.has(Role::File) || spec.kind == Kind::Rma).then_some((own, f64::INFINITY))
    };
    let load = |at: &Located| {
        let (books, matching) = (at.books(), &job.matching);
        let requests = books.requests.iter().enumerate().filter(|(_, request)| request.state.is_active());
        let requests =
            requests.filter_map(|(position, it)| underway(*at, &it.call, matching.of_request(*at, position)));
        let blocking = books.threads.iter().enumerate().filter_map(|(position, thread)| match &thread.activity {
            Activity::Inside(call) => underway(*at, call, matching.of_thread(*at, position)),
            _ => None,
        });
        // Only the latest operation on each target is recorded, so the others are taken to be like it.
        let unflushed =
            books.unflushed.iter().filter(|it| books.current_calls().any(|call| call.comm == it.latest.comm));
        let one_sided =
            unflushed.map(|it| (bytes(*at, &it.latest.transfer).saturating_mul(it.operations), f64::INFINITY));
        // A partner that keeps moving has long had its data.
        let (bytes, seconds) = requests
            .chain(blocking)
            .chain(one_sided)
            .fold((0, standings[at.position].seconds), |sum: (u64, f64), it| {
                (sum.0.saturating_add(it.0), if it.1 > 0.0 { sum.1.min(it.1) } else { sum.1 })
            });
        (bytes > 0).then(|| Load { bytes, rest: seconds - bytes as f64 / BYTES_PER_SECOND })
    };
    job.processes.iter().map(load).collect()
}
