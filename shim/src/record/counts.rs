//! Which channel a message is counted in.

use mpitask_protocol::calls::{Kind, Spec};
use mpitask_protocol::channel::Direction;
use mpitask_shm::{ChannelId, RawCall, RawId, RawTransfer};

use crate::invocation::Status;
use crate::rank::Rank;
use crate::thread::Recorder;

/// Wildcards and `MPI_PROC_NULL` are negative in every ABI.
#[inline(always)]
pub fn is_specific(transfer: &RawTransfer) -> bool {
    transfer.peer | transfer.tag >= 0
}

#[inline(always)]
pub fn receives(spec: &Spec) -> bool {
    matches!(spec.kind, Kind::Recv | Kind::Sendrecv)
}

#[inline(always)]
pub fn is_wildcard(recorder: Recorder, call: &RawCall) -> bool {
    receives(call.function.spec()) && !is_specific(&call.transfer) && call.transfer.peer != recorder.format().proc_null
}

#[inline(always)]
fn sent_half(call: &RawCall) -> Option<RawTransfer> {
    match call.function.spec().kind {
        Kind::Send => Some(call.transfer),
        Kind::Sendrecv => call.second,
        _ => None,
    }
    .filter(is_specific)
}

#[inline(always)]
fn count(recorder: Recorder, direction: Direction, comm: RawId, transfer: &RawTransfer, messages: i64) {
    recorder.region().count(ChannelId::new(recorder.index(), direction, comm, transfer), messages);
}

/// Counts a receive with a given source and tag, or takes it back.
#[inline(always)]
pub fn count_posted(recorder: Recorder, call: &RawCall, messages: i64) {
    if receives(call.function.spec()) && is_specific(&call.transfer) {
        count(recorder, Direction::Received, call.comm, &call.transfer, messages);
    }
}

/// Gives the channel's count, if `call` sends.
#[inline(always)]
pub fn count_sent(recorder: Recorder, call: &RawCall, serial: u64) -> Option<u32> {
    let sent = sent_half(call)?;
    let id = ChannelId::new(recorder.index(), Direction::Sent, call.comm, &sent);
    Some(recorder.region().count_send(id, RawCall::origin(call.function, call.site), &sent, serial) as u32)
}

/// Counts the message that `status` describes, and gives its envelope.
#[inline(always)]
pub fn count_matched(recorder: Recorder, comm: RawId, status: Status) -> Option<RawTransfer> {
    let (peer, tag) = status.source_and_tag(recorder.format());
    let matched = Some(RawTransfer { peer, tag, ..RawTransfer::ABSENT }).filter(is_specific)?;
    count(recorder, Direction::Received, comm, &matched, 1);
    Some(matched)
}

/// The call in progress will never return, so nobody knows whether it has received a message.
#[cold]
pub fn abandon_call(recorder: Recorder) {
    if let Some((_, call)) = recorder.call_in_progress().filter(|(_, call)| !call.function.spec().persistent) {
        count_outcome(recorder, &call, false, None);
    }
}

/// Settles a request that was a wildcard or was cancelled. Without a status, nobody knows what the request took.
pub fn count_outcome(recorder: Recorder, made_by: &RawCall, was_cancelled: bool, status: Option<Status>) {
    let spec = made_by.function.spec();
    let is_cancelled = |status| Rank::get().and_then(|rank| rank.queries.test_cancelled(status)) == Some(true);
    // Libraries leave the status of an `MPI_Isendrecv` unset.
    match status.filter(|_| spec.kind != Kind::Sendrecv) {
        Some(status) if was_cancelled && is_cancelled(status) => {
            count_posted(recorder, made_by, -1);
            sent_half(made_by).inspect(|sent| count(recorder, Direction::Sent, made_by.comm, sent, -1));
        }
        Some(status) if is_wildcard(recorder, made_by) => _ = count_matched(recorder, made_by.comm, status),
        None if receives(spec) && made_by.transfer.peer != recorder.format().proc_null => {
            count_posted(recorder, made_by, -1);
            count(recorder, Direction::Doubtful, made_by.comm, &made_by.transfer, 1);
        }
        _ => {}
    }
}
