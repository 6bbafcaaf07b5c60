//! One-sided communication: what a call that has succeeded opens, closes or leaves unflushed.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{EpochStep, Kind, Role};
use mpitask_shm::{Object, RawCall, RawId, Target};

use super::publish::{describe_and_count, publish_as};
use super::{arguments, communicators};
use crate::handles::look_up;
use crate::invocation::{Invocation, SUCCESS};
use crate::rank::{CONCURRENT, Rank};
use crate::thread::Recorder;

/// `MPI_Put` and its like.
#[inline(always)]
pub fn operation(recorder: Recorder, call: &Invocation) -> c_int {
    let described = arguments::describe(recorder.format(), call);
    let code = publish_as(recorder, call, &described);
    if let (SUCCESS, Ok(target)) = (code, u32::try_from(described.transfer.peer)) {
        let size = call.get(Role::Type).map_or(0, |datatype| look_up(recorder.format().handle(datatype.word())).size());
        // An atomic operation has no count, and moves one item.
        let count = if call.spec().has(Role::Count) { described.transfer.count } else { 1 };
        let bytes = (count as u64).wrapping_mul(size.max(0) as u64);
        recorder.region().count_operation(target, &described, bytes, CONCURRENT.load(Relaxed));
    }
    code
}

/// A flush, which comes after each operation in some programs.
#[inline(always)]
pub fn epoch_step(recorder: Recorder, call: &Invocation) -> c_int {
    let described = describe_and_count(recorder, call);
    synchronize(recorder, call, described.comm, publish_as(recorder, call, &described))
}

/// `call` has returned `code`.
#[inline(always)]
pub fn synchronize(recorder: Recorder, call: &Invocation, window: RawId, code: c_int) -> c_int {
    let Kind::Epoch(step) = call.spec().kind else { return code };
    let int = |role| call.get(role).map(|argument| argument.int());
    let has_happened = code == SUCCESS && !call.has_found_nothing();
    // `MPI_PROC_NULL` is no target.
    let target = int(Role::Peer).map_or(Ok(Target::All), |peer| u32::try_from(peer).map(Target::Rank));
    let (true, Ok(target), region) = (has_happened, target, recorder.region()) else { return code };
    if matches!(step, EpochStep::Fence | EpochStep::Complete | EpochStep::Unlock | EpochStep::Flush) {
        region.flush(window, target);
    }
    if step == EpochStep::Flush {
        return code;
    }
    let Some(rank) = Rank::get() else { return code };
    let constants = rank.abi.constants();
    let exclusive = int(Role::Lock) == Some(constants.lock_exclusive);
    let open = |target| region.open_epoch(window, target, RawCall::origin(call.function, call.site), exclusive);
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
            let target = if step == EpochStep::Post { Target::Exposure } else { target };
            note_partners(rank, call, window, step, region.count_epoch(window, target) == Some(0));
            open(target);
        }
        EpochStep::Wait => region.close_epoch(window, Target::Exposure),
        EpochStep::Flush => {}
    }
    code
}

fn note_partners(rank: &Rank, call: &Invocation, id: RawId, step: EpochStep, is_first: bool) {
    let (Some(Object::Communicator(mut window)), Some(given)) =
        (rank.region.object(id), call.accepted_group(rank.format))
    else {
        return;
    };
    let group = rank.queries.borrow_group(given);
    let partners = rank.world().and_then(|world| communicators::members(rank, &group, &world, 0)?.group);
    let (known, count) = match step {
        EpochStep::Post => (&mut window.exposed_to, &mut window.posts),
        _ => (&mut window.accessing, &mut window.starts),
    };
    // The number itself is kept with the epochs, so that a repeated group costs no update.
    let is_steady = partners.is_some() && (is_first || *known == partners);
    if *known != partners || count.is_some() && !is_steady {
        (*known, *count) = (partners, count.filter(|_| is_steady));
        rank.objects().store.update(id, &Object::Communicator(window));
    }
}
