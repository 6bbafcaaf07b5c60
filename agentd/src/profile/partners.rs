//! Whom the call that a thread is in may be waiting for.

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Kind, Making};
use mpitask_protocol::ids::{Peer, RelativeRank};
use mpitask_protocol::profile::Partners;
use mpitask_shm::{RawCall, ThreadReader};

/// How far back in the ring a wait's requests are looked for.
const REACH: u64 = 56;

/// `call` has the number `serial`.
pub fn of_current(call: &RawCall, serial: u64, thread: ThreadReader, abi: Abi) -> Partners {
    match call.function.spec() {
        spec if spec.takes_requests() => of_latest_requests(serial, thread, abi),
        spec if spec.posts_request() => Partners::Nobody,
        _ => of_arguments(call, abi),
    }
}

/// Takes a wait to be for the requests that were made last. The table of requests would tell, but takes too long to read.
fn of_latest_requests(serial: u64, thread: ThreadReader, abi: Abi) -> Partners {
    let makes_request = |call: &RawCall| call.function.spec().posts_request();
    let earlier = (serial.saturating_sub(REACH)..serial).rev().map_while(|serial| thread.call(serial));
    let makers =
        earlier.skip_while(|call| !makes_request(call)).take_while(|call| !call.function.spec().takes_requests());
    makers.filter(makes_request).map(|call| of_arguments(&call, abi)).reduce(Partners::and).unwrap_or(Partners::Anyone)
}

fn of_arguments(raw: &RawCall, abi: Abi) -> Partners {
    let (call, spec) = (raw.interpret(abi), raw.function.spec());
    if matches!(spec.kind, Kind::Finalize | Kind::Start | Kind::NewComm(Making::FromGroup)) {
        return Partners::Anyone;
    }
    let Some(comm) = call.comm else { return Partners::Nobody };
    if spec.is_collective() || matches!(spec.kind, Kind::Epoch(_)) && call.transfer.peer.is_none() {
        return Partners::Members(comm);
    }
    let partner = |peer| match peer {
        Peer::Rank(rank) => Partners::Peers(comm, std::iter::once(RelativeRank::new(rank, 0)).collect()),
        Peer::Any => Partners::AnySender(comm),
        Peer::Null | Peer::Root | Peer::Invalid(_) => Partners::Nobody,
    };
    let peers = [Some(call.transfer), call.second].into_iter().filter_map(|half| half?.peer_as_recorded());
    peers.map(partner).fold(Partners::Nobody, Partners::and)
}
