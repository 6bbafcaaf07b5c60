//! One-sided communication: what a call that has succeeded opens, closes or leaves unflushed.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{EpochStep, Role};
use mpitask_shm::{Object, RawCall, RawId, Target};

use super::{SUCCESS, arguments, communicators};
use crate::handles::look_up;
use crate::invocation::Invocation;
use crate::rank::{CONCURRENT, Rank};
use crate::thread::Recorder;

/// `MPI_Put` and its like.
#[inline(always)]
pub fn operation(recorder: Recorder, call: &Invocation) -> c_int {
    let described = arguments::describe(recorder.format(), call);
    let code = super::publish_as(recorder, call, &described);
    if let (SUCCESS, Ok(target)) = (code, u32::try_from(described.transfer.peer)) {
        recorder.region().count_operation(target, &described, CONCURRENT.load(Relaxed));
    }
    code
}

pub fn synchronize(rank: &Rank, call: &Invocation, step: EpochStep, code: c_int) -> c_int {
    let int = |role| call.get(role).map(|argument| argument.int());
    let has_happened = code == SUCCESS && call.get(Role::Flag).is_none_or(|flag| flag.stored_int() != 0);
    // `MPI_PROC_NULL` is no target.
    let target = int(Role::Peer).map_or(Ok(Target::All), |peer| u32::try_from(peer).map(Target::Rank));
    let (true, Ok(target), Some(handle)) = (has_happened, target, arguments::comm_handle(rank.format, call)) else {
        return code;
    };
    let (region, window, constants) = (rank.region, look_up(handle).id(), rank.abi.constants());
    let exclusive = int(Role::Lock) == Some(constants.lock_exclusive);
    let open = |target| region.open_epoch(window, target, RawCall::origin(call.function, call.site), exclusive);
    if matches!(step, EpochStep::Fence | EpochStep::Complete | EpochStep::Unlock | EpochStep::Flush) {
        region.flush(window, target);
    }
    match step {
        EpochStep::Fence if int(Role::Assert).is_some_and(|modes| modes & constants.mode_nosucceed == 0) => {
            open(target)
        }
        EpochStep::Fence | EpochStep::Complete | EpochStep::Unlock => region.close_epoch(window, target),
        EpochStep::Lock => {
            // A fence that is followed by a lock has opened nothing.
            region.close_epoch(window, Target::All);
            open(target);
        }
        EpochStep::Start | EpochStep::Post => {
            note_partners(rank, call, window, step);
            open(if step == EpochStep::Post { Target::Exposure } else { target });
        }
        EpochStep::Wait => region.close_epoch(window, Target::Exposure),
        EpochStep::Flush => {}
    }
    code
}

fn note_partners(rank: &Rank, call: &Invocation, id: RawId, step: EpochStep) {
    let (Some(Object::Communicator(mut window)), Some(given)) = (rank.region.object(id), call.get(Role::Group)) else {
        return;
    };
    let group = rank.queries.borrow_group(given.word() & rank.format.mask);
    let partners = rank.world().and_then(|world| communicators::members(rank, &group, &world, 0)?.group);
    let known = if step == EpochStep::Post { &mut window.exposed_to } else { &mut window.accessing };
    if *known != partners {
        *known = partners;
        rank.objects().store.update(id, &Object::Communicator(window));
    }
}
