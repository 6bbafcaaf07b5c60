//! The calls that start, complete, cancel and free requests. A request whose gate is shut does not complete.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use mpitask_protocol::abi::UNDEFINED;
use mpitask_protocol::calls::{Kind, Role};

use super::intercepted::Intercepted;
use super::library::{OwnRequest, Status, mpi, output, was_cancelled};
use super::operations::{Gate, Outcome, Tracked};
use super::state::{Checker, with_checker};
use crate::rank::Rank;

/// A library that can cancel a send has done so by then.
const CANCELLING_TIME: Duration = Duration::from_millis(50);
/// A larger send would not have been buffered anyway.
const LARGEST_BUFFERED: u64 = 64 << 10;

/// In so many polls, a library has read what a rank has sent to itself.
const POLLS_TO_SELF: usize = 32;

/// The checks' entries for some of a call's requests, each with its position.
type Held = Vec<(usize, Box<Tracked>)>;

fn handles(rank: &Rank, raw: &Intercepted) -> Option<Vec<u64>> {
    if let Some(handle) = raw.get(Role::Polled) {
        return Some(vec![rank.format.handle(handle as u64)]);
    }
    let length = raw.int(Role::Length).map_or(Some(1), |length| usize::try_from(length).ok())?;
    // SAFETY: the role is an array of that many requests.
    unsafe { raw.handles(rank, raw.position(Role::Requests)?, length) }
}

/// Gives the program, in the place of a request, one that is complete and has a handle of its own.
pub fn replace_with_own(rank: &Rank, raw: &Intercepted, role: Role, at: usize) -> Option<()> {
    extern "C" fn do_nothing() -> c_int {
        0
    }
    extern "C" fn describe(_: usize, status: usize) -> c_int {
        // SAFETY: the library passes a status to fill.
        unsafe { mpi!("Status_set_cancelled", status, 0) }
    }
    let (describe, do_nothing) = (describe as *const (), do_nothing as *const ());
    // SAFETY: the callbacks ignore what else they get, and `role` has a handle at `at`, which the call has just read or written.
    unsafe {
        let request = output!(u64, "Grequest_start", describe, do_nothing, do_nothing, 0)?;
        mpi!("Grequest_complete", request);
        raw.store_handle(rank, role, at, request);
    }
    Some(())
}

/// MPI promises that a cancelled request completes. Libraries that cannot cancel a send keep that promise by buffering it.
fn let_go_of_cancelled_sends(rank: &Rank, raw: &Intercepted, held: &Held, handles: &mut [u64]) {
    let is_small = |it: &Tracked| {
        it.plan.send.as_ref().and_then(|it| it.items.as_ref()).is_some_and(|it| it.bytes() <= LARGEST_BUFFERED)
    };
    let is_cancelled = |it: &Tracked| {
        it.started.as_ref().is_some_and(|it| it.is_cancelled) && !it.plan.call.function.spec().persistent
    };
    for (at, _) in held.iter().filter(|(_, it)| is_cancelled(it) && is_small(it) && raw.spec().kind != Kind::Peek) {
        let (Some(handle), started) = (handles.get_mut(*at), Instant::now()) else { continue };
        while !is_complete(*handle) && started.elapsed() < CANCELLING_TIME {}
        if !is_complete(*handle) && replace_with_own(rank, raw, Role::Requests, *at).is_some() {
            OwnRequest(*handle).free();
            *handle = self::handles(rank, raw).and_then(|now| now.get(*at).copied()).unwrap_or(0);
        }
    }
}

/// Programs expect a send to their own rank to be complete once they have received it. MPICH takes a few polls to learn that.
fn hurry_sends_to_self(held: &Held, handles: &[u64]) {
    let is_to_self = |it: &Tracked| {
        it.started.is_some()
            && it.plan.send.as_ref().is_some_and(|it| it.peer == Some(it.context.described.rank.as_recorded().0 as i32))
    };
    for handle in held.iter().filter(|(_, it)| is_to_self(it)).filter_map(|(at, _)| handles.get(*at)) {
        if !(0..POLLS_TO_SELF).any(|_| is_complete(*handle)) {
            break;
        }
    }
}

/// `handle` is an active request, and stays one.
fn is_complete(handle: u64) -> bool {
    let (mut flag, mut status) = (0i32, Status::default());
    // SAFETY: each output has room.
    unsafe { mpi!("Request_get_status", handle, &raw mut flag, &raw mut status) };
    flag != 0
}

/// The positions of the requests whose gates are shut.
fn shut(held: &mut Held) -> Vec<usize> {
    let mut gated = held
        .iter_mut()
        .filter_map(|(at, it)| Some((*at, &mut it.started.as_mut()?.gate)))
        .filter(|(_, it)| it.is_some())
        .peekable();
    let is_shut = |checker: &mut Checker, gate: &mut Option<Gate>| gate.take_if(|gate| checker.is_open(gate)).is_none();
    let look = gated.peek().is_some().then(|| {
        with_checker(|checker| Some(gated.filter_map(|(at, gate)| is_shut(checker, gate).then_some(at)).collect()))
    });
    look.flatten().unwrap_or_default()
}

/// Tests for any or some of the requests, as if those at `hidden` were not complete. `None` if none is.
fn test_others(rank: &Rank, raw: &Intercepted, hidden: &[usize]) -> Option<c_int> {
    let (before, mut has_one) = (handles(rank, raw)?, 0i32);
    let [length, array, index, outcount, indices, status, statuses] =
        [Role::Length, Role::Requests, Role::Index, Role::Outcount, Role::Indices, Role::Status, Role::Statuses]
            .map(|it| raw.get(it).unwrap_or(0));
    // SAFETY: these are the program's own arguments, and its array is restored.
    let code = unsafe {
        hidden.iter().for_each(|at| raw.store_handle(rank, Role::Requests, *at, rank.format.request_null));
        let code = match raw.spec().has(Role::Index) {
            true => mpi!("Testany", length, array, index, &raw mut has_one, status),
            false => mpi!("Testsome", length, array, outcount, indices, statuses),
        };
        hidden.iter().for_each(|at| raw.store_handle(rank, Role::Requests, *at, before.get(*at).copied().unwrap_or(0)));
        code
    };
    let has_found = has_one != 0 && raw.answer(Role::Index) != Some(UNDEFINED) || raw.answer(Role::Outcount) > Some(0);
    raw.set_answer(Role::Flag, has_found.into());
    (code != 0 || has_found).then_some(code)
}

fn forward_past_gates(rank: &Rank, raw: &Intercepted, held: &mut Held) -> c_int {
    let spec = raw.spec();
    let takes_any = spec.kind != Kind::Peek && (spec.has(Role::Index) || spec.has(Role::Outcount));
    loop {
        let hidden = shut(held);
        if hidden.is_empty() || spec.kind == Kind::Peek && spec.has(Role::Length) {
            return raw.forward();
        } else if let Some(code) = takes_any.then(|| test_others(rank, raw, &hidden)).flatten() {
            return code;
        } else if spec.kind != Kind::Wait {
            [(Role::Flag, 0), (Role::Outcount, 0), (Role::Index, UNDEFINED)]
                .into_iter()
                .for_each(|(role, it)| raw.set_answer(role, it));
            return 0;
        }
    }
}

/// For each request that the call has completed, the position of its status.
fn completed(raw: &Intercepted, count: usize) -> Vec<Option<usize>> {
    let mut statuses = vec![None; count];
    let positions = match (raw.answer(Role::Flag), raw.answer(Role::Index), raw.answer(Role::Outcount)) {
        (Some(0), ..) => Vec::new(),
        (_, Some(index), _) => vec![index.into()],
        (.., Some(found)) => {
            // SAFETY: the library has written so many.
            let indices =
                raw.position(Role::Indices).and_then(|at| unsafe { raw.array(at, found.max(0) as usize, false) });
            indices.unwrap_or_default()
        }
        _ => (0..count as i64).collect(),
    };
    positions
        .into_iter()
        .enumerate()
        .for_each(|(nth, at)| statuses.get_mut(at as usize).into_iter().for_each(|it| *it = Some(nth)));
    statuses
}

/// Waits, tests, and `MPI_Request_get_status`.
pub fn complete(rank: &Rank, raw: &Intercepted) -> c_int {
    let Some(mut before) = handles(rank, raw) else { return raw.forward() };
    let take = |checker: &mut Checker| {
        Some(before.iter().enumerate().filter_map(|(at, it)| Some((at, checker.books.requests.remove(it)?))).collect())
    };
    let Some(mut held) = with_checker(take).filter(|held: &Held| !held.is_empty()) else { return raw.forward() };
    let_go_of_cancelled_sends(rank, raw, &held, &mut before);
    if raw.spec().kind != Kind::Wait {
        hurry_sends_to_self(&held, &before);
    }

    let (format, role) = (rank.format, if raw.spec().has(Role::Statuses) { Role::Statuses } else { Role::Status });
    let is_ignored = raw.get(role) == Some(format.status_ignore());
    let mut space = vec![
        Status::default();
        if !is_ignored {
            0
        } else if role == Role::Statuses {
            before.len()
        } else {
            1
        }
    ];
    // SAFETY: the space has room for all statuses, and outlives the call.
    let raw = &if is_ignored { unsafe { raw.with(role, space.as_mut_ptr().addr()) } } else { *raw };
    let code = forward_past_gates(rank, raw, &mut held);

    let (statuses, after) =
        if code == 0 { (completed(raw, before.len()), None) } else { (Vec::new(), handles(rank, raw)) };
    let status = |nth: usize| {
        let (first, mut status) = (raw.get(role)?, Status::default());
        // SAFETY: the library has just written that status.
        unsafe {
            std::ptr::copy(
                (first + nth * format.status_size()) as *const u8,
                status.as_mut_ptr().cast(),
                format.status_size(),
            )
        };
        Some(status)
    };
    with_checker(|checker| {
        for (at, mut tracked) in held {
            let (nth, is_persistent) =
                (statuses.get(at).copied().flatten(), tracked.plan.call.function.spec().persistent);
            let has_failed = after.as_ref().is_some_and(|after| is_persistent || after.get(at) != before.get(at));
            if raw.spec().kind == Kind::Peek {
                tracked.started.iter_mut().filter(|_| nth.is_some()).for_each(|it| checker.release(&mut it.uses, true));
            } else if let Some(started) = tracked.started.take_if(|_| nth.is_some() || has_failed) {
                let status =
                    started.receive.and(nth).and_then(status).filter(|it| !(started.is_cancelled && was_cancelled(it)));
                let arrival = || checker.library.arrival(rank, &status?);
                let outcome = if has_failed { Outcome::Failed } else { Outcome::Completed(arrival()) };
                checker.finish(&tracked.plan, started, outcome);
            }
            if is_persistent || tracked.started.is_some() {
                checker.books.requests.insert(*before.get(at)?, tracked);
            }
        }
        Some(())
    });
    code
}

/// Starts, `MPI_Cancel` and `MPI_Request_free`.
pub fn change(rank: &Rank, raw: &Intercepted) -> c_int {
    let kind = raw.spec().kind;
    for handle in handles(rank, raw).unwrap_or_default() {
        with_checker(|checker| {
            let mut tracked = checker.books.requests.remove(&handle)?;
            let Tracked { plan, started, barrier } = &mut *tracked;
            match (kind, started) {
                (Kind::Start, started @ None) => {
                    let gate = barrier.as_mut().map(|barrier| {
                        barrier.start();
                        Gate::Barrier(OwnRequest(barrier.0))
                    });
                    started.insert(checker.start(plan, true)).gate = gate;
                }
                (Kind::Cancel, Some(started)) => {
                    started.is_cancelled = true;
                    checker.doubt_send(plan);
                }
                (Kind::RequestFree, started) => {
                    if let Some(mut started) = started.take() {
                        started.gate.take_if(|_| barrier.is_some());
                        checker.finish(plan, started, Outcome::Abandoned);
                    }
                    barrier.take().into_iter().for_each(OwnRequest::free);
                    return None;
                }
                _ => {}
            }
            checker.books.requests.insert(handle, tracked)
        });
    }
    raw.forward()
}
