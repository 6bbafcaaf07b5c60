//! Counts messages as they are sent and received.
//!
//! Only the way from a receive's return to the next send is on a program's critical path. So a send is
//! counted after its call, and a receive with a given source and tag before it, and taken back if it
//! takes no message after all. A wildcard is counted from its status, even if the program ignores that.

use std::ffi::c_int;

use mpitask_protocol::calls::{Kind, Role, Spec};
use mpitask_protocol::channel::Direction;
use mpitask_protocol::snapshot::RequestState;
use mpitask_shm::{ChannelId, RawCall, RawId, RawTransfer};

use super::{SUCCESS, arguments, requests};
use crate::cold_path;
use crate::invocation::{Argument, Invocation};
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

impl Recorder {
    #[inline(always)]
    fn count(self, direction: Direction, comm: RawId, transfer: &RawTransfer, messages: i64) {
        self.region().count(ChannelId::new(self.local.index.get(), direction, comm, transfer), messages);
    }

    #[inline(always)]
    pub(super) fn is_wildcard(self, call: &RawCall) -> bool {
        receives(call.function.spec()) && !is_specific(&call.transfer) && call.transfer.peer != self.format().proc_null
    }

    #[inline(always)]
    pub(super) fn count_posted(self, call: &RawCall, messages: i64) {
        if receives(call.function.spec()) && is_specific(&call.transfer) {
            self.count(Direction::Received, call.comm, &call.transfer, messages);
        }
    }

    /// Gives its channel's count, if `call` sends.
    #[inline(always)]
    pub(super) fn count_sent(self, call: &RawCall, serial: u64) -> Option<u32> {
        let sent = sent_half(call)?;
        let id = ChannelId::new(self.local.index.get(), Direction::Sent, call.comm, &sent);
        Some(self.region().count_send(id, RawCall::origin(call.function, call.site), &sent, serial) as u32)
    }

    /// Counts the message that `status` describes, and gives its envelope.
    #[inline(always)]
    fn count_matched(self, comm: RawId, status: Argument) -> Option<RawTransfer> {
        let source = self.format().status_source as usize;
        let matched =
            RawTransfer { peer: status.int_at(source)?, tag: status.int_at(source + 1)?, ..RawTransfer::ABSENT };
        is_specific(&matched).then(|| self.count(Direction::Received, comm, &matched, 1)).map(|()| matched)
    }

    /// Gives `call` room for `count` statuses if the program has given none.
    #[inline(always)]
    pub(super) fn provide_statuses(self, call: &Invocation, count: usize) {
        if call.status().is_some_and(|given| given.word() == u64::from(self.format().status_ignore)) {
            call.replace_status(self.local.status_space(count));
        }
    }

    /// The call in progress will never return, so nobody knows whether it has received a message.
    #[cold]
    pub fn abandon_call(self) {
        let pulse = self.slot().pulse();
        if let Some(call) = self.slot().call(pulse.serial).filter(|it| pulse.inside && !it.function.spec().persistent) {
            self.count_outcome(&call, false, None);
        }
    }

    /// Settles a request that was a wildcard or was cancelled. Without a status, nobody knows what it took.
    pub(super) fn count_outcome(self, made_by: &RawCall, was_cancelled: bool, status: Option<Argument>) {
        let spec = made_by.function.spec();
        let is_cancelled = |status| Rank::get().and_then(|rank| rank.queries.test_cancelled(status)) == Some(true);
        // Libraries leave the status of an `MPI_Isendrecv` unset.
        match status.filter(|_| spec.kind != Kind::Sendrecv) {
            Some(status) if was_cancelled && is_cancelled(status.word()) => {
                self.count_posted(made_by, -1);
                sent_half(made_by).inspect(|sent| self.count(Direction::Sent, made_by.comm, sent, -1));
            }
            Some(status) if self.is_wildcard(made_by) => _ = self.count_matched(made_by.comm, status),
            None if receives(spec) && made_by.transfer.peer != self.format().proc_null => {
                self.count_posted(made_by, -1);
                self.count(Direction::Doubtful, made_by.comm, &made_by.transfer, 1);
            }
            _ => {}
        }
    }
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

/// Sends and receives, blocking or not.
#[inline(always)]
pub fn transfer(recorder: Recorder, call: &Invocation) -> c_int {
    let spec = call.spec();
    let described = arguments::describe(recorder.format(), call);
    let inside = recorder.enter(&described);
    let serial = inside.serial;
    recorder.count_posted(&described, 1);
    let is_wildcard = recorder.is_wildcard(&described);
    if is_wildcard {
        recorder.provide_statuses(call, 1);
    }
    let unwinding = receives(spec).then(|| OnUnwind(recorder));
    let code = call.forward();
    std::mem::forget(unwinding);
    drop(inside);
    if code != SUCCESS {
        cold_path();
        if !(spec.has(Role::Status) && is_truncation(code)) {
            recorder.count_posted(&described, -1);
            return code;
        }
    }
    if let Some(status) = call.status().filter(|_| is_wildcard) {
        recorder.count_matched(described.comm, status);
    }
    let ordinal = recorder.count_sent(&described, serial).unwrap_or(0);
    requests::remember(recorder, call, &described, recorder.mark(serial), ordinal);
    code
}

/// Dropped only if an error handler throws.
pub struct OnUnwind(pub Recorder);

impl Drop for OnUnwind {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.abandon_call();
    }
}

/// A receive that fails for lack of room has still taken its message.
#[cold]
pub fn is_truncation(code: c_int) -> bool {
    Rank::get().is_some_and(|rank| rank.queries.error_class(code) == Some(rank.abi.constants().err_truncate))
}

/// `MPI_Mprobe` and `MPI_Improbe`, which take a message off the queue. It is kept like a request until
/// it is received.
#[inline(always)]
pub fn matched_probe(recorder: Recorder, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    recorder.provide_statuses(call, 1);
    let code = run();
    if code == SUCCESS && call.get(Role::Flag).is_none_or(|flag| flag.stored_int() != 0) {
        let probe = arguments::describe(recorder.format(), call);
        if let Some(transfer) = call.status().and_then(|status| recorder.count_matched(probe.comm, status))
            && let Some(slot) =
                message_handle(recorder, call).and_then(|handle| requests::claim(recorder, handle, true))
        {
            slot.fill(
                recorder.mark(recorder.local.serial.get()),
                &RawCall { transfer, ..probe },
                RequestState::Matched.into(),
            );
        }
    }
    code
}

/// `MPI_Mrecv` and `MPI_Imrecv`, which get their envelope from the probe.
pub fn matched_receive(recorder: Recorder, call: &Invocation) -> c_int {
    let mut described = arguments::describe(recorder.format(), call);
    let entry =
        |handle| recorder.region().find(&recorder.region().requests, handle, |slot| slot.is_idle_entry_of(handle));
    if let Some(slot) = message_handle(recorder, call).and_then(entry)
        && let Some(probe) = slot.call()
    {
        (described.comm, described.transfer.peer, described.transfer.tag) =
            (probe.comm, probe.transfer.peer, probe.transfer.tag);
        slot.free();
    }
    super::publish_as(recorder, call, &described)
}

fn message_handle(recorder: Recorder, call: &Invocation) -> Option<u64> {
    call.get(Role::Message)?.handle_at(0, recorder.format().wide())
}
