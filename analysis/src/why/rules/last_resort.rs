//! Calls that lack no partner and still do not return.

use mpitask_protocol::calls::{EpochStep, Flow, Kind, Making, Role, Spec};
use mpitask_protocol::snapshot::{Call, Epoch, RequestState};
use mpitask_protocol::vitals::SystemCall;

use super::case::Case;
use crate::call_ref::{CallNote, CallRef};
use crate::job::Job;
use crate::matching::MatchState;
use crate::process::Located;
use crate::why::cause::{Cause, Suspect};
use crate::why::finding::Finding;
use crate::why::waits::Need;

pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let calls: Vec<CallRef> = case.waits_for(Need::Progress).map(|(at, wait)| CallRef::new(at, wait.call)).collect();
    (!calls.is_empty()).then(|| finding(case.standstill.model.job, calls)).into_iter().collect()
}

/// All ranks are in `MPI_Finalize`, which some libraries do not leave while a message is on its way or a lock is held.
pub fn in_finalize<'a>(job: &'a Job<'a>, waiters: &[Located<'a>]) -> Vec<Finding<'a>> {
    let unreceived = job.matching().unreceived().filter(|message| message.certain).filter_map(|message| {
        let (send, receiver) =
            (CallRef::new(message.source.at, message.sent_by?).noting(CallNote::Sent), message.destination.at);
        Some(Finding::new(Cause::UnreceivedAtFinalize { send, receiver }, [send.at, receiver], [send]))
    });
    let calls = waiters.iter().filter_map(|at| CallRef::latest(*at)).collect();
    Finding::merge(unreceived.chain([finding(job, calls)]).collect())
}

fn finding<'a>(job: &'a Job<'a>, calls: Vec<CallRef<'a>>) -> Finding<'a> {
    let found = cancelled_send(job, &calls).or_else(|| open_locks(&calls)).or_else(|| asleep_on_a_file(&calls));
    found.unwrap_or_else(|| {
        let waiters: Vec<Located> = calls.iter().map(|call| call.at).collect();
        Finding::new(
            Cause::NoProgress { waiters: waiters.clone(), suspect: suspect(&calls), sockets: Vec::new() },
            waiters,
            calls,
        )
    })
}

/// The standard says that a wait for a cancelled send returns, but libraries go on waiting for its receive.
fn cancelled_send<'a>(job: &'a Job<'a>, calls: &[CallRef<'a>]) -> Option<Finding<'a>> {
    let senders = calls.chunk_by(|a, b| a.at.position == b.at.position).map(|calls| calls[0].at);
    let mut requests = senders.flat_map(|at| {
        let awaited = at.books().threads.iter().flat_map(|thread| &thread.requests);
        awaited.filter_map(move |position| Some((at, *position as usize, at.books().requests.get(*position as usize)?)))
    });
    let (at, _, request) = requests.find(|(at, position, request)| {
        request.state == RequestState::Cancelling
            && job.matching().of_request(*at, *position).send == Some(MatchState::Unmatched)
    })?;
    let send = CallRef::new(at, &request.call);
    Some(Finding::new(Cause::CancelledSend { send }, [at], [send].into_iter().chain(CallRef::latest(at))))
}

/// A window is being freed, by itself or with all of MPI, and a rank has not unlocked it.
fn open_locks<'a>(calls: &[CallRef<'a>]) -> Option<Finding<'a>> {
    let frees = |call: &Call, epoch: &Epoch| {
        matches!(call.function.spec().kind, Kind::Finalize | Kind::SessionFinalize)
            || call.function.spec().is_collective() && call.comm == epoch.call.comm
    };
    let held = calls.iter().flat_map(|waiting| {
        let locks =
            waiting.at.books().epochs.iter().filter(|it| it.call.function.spec().kind == Kind::Epoch(EpochStep::Lock));
        locks
            .filter(|epoch| frees(waiting.call, epoch))
            .map(|epoch| (CallRef::new(waiting.at, &epoch.call).noting(CallNote::HoldsLock), *waiting))
    });
    let (locks, waits): (Vec<CallRef>, Vec<CallRef>) = held.unzip();
    let (lock, holders) = (*locks.first()?, locks.iter().map(|lock| lock.at).collect::<Vec<_>>());
    Some(Finding::new(Cause::LockLeftOpen { lock, holders: holders.clone() }, holders, locks.into_iter().chain(waits)))
}

/// A library that waits for other ranks spins, or sleeps on a socket or a device. One that sleeps on a file is held by that.
fn asleep_on_a_file<'a>(calls: &[CallRef<'a>]) -> Option<Finding<'a>> {
    let on_file = |call: &CallRef<'a>| {
        let is_in_mpi =
            |it: &SystemCall| call.at.books().threads.iter().any(|thread| thread.tid == it.tid && thread.is_in_mpi());
        let is_file =
            |name: &str| !name.contains(":[") && !["/dev/", "anon_inode:"].iter().any(|start| name.starts_with(start));
        let mut system_calls = call.at.process.vitals.system_calls.iter();
        system_calls.find(|it| is_in_mpi(it) && it.file.as_deref().is_some_and(is_file)).map(|it| (*call, it))
    };
    let (held, system_calls): (Vec<CallRef>, Vec<_>) = calls.iter().filter_map(on_file).unzip();
    let cause = Cause::AsleepOnFile { calls: held.clone(), system_call: system_calls.first()? };
    Some(Finding::new(cause, held.iter().map(|call| call.at), held.iter().copied()))
}

fn suspect(calls: &[CallRef]) -> Suspect {
    let any = |test: fn(&Spec) -> bool| calls.iter().any(|call| test(call.call.function.spec()));
    let lacks_counts = |call: &CallRef| {
        let is_listed = || {
            call.at
                .books()
                .member_counts
                .iter()
                .any(|it| (Some(it.comm), Some(it.number)) == (call.call.comm, call.call.number()))
        };
        call.call.function.spec().has_counts_per_member() && !is_listed()
    };
    if any(|spec| matches!(spec.kind, Kind::Init | Kind::SessionInit)) {
        if calls[0].at.process.identity.spawned { Suspect::Parents } else { Suspect::Launcher }
    } else if any(|spec| spec.kind == Kind::NewComm(Making::FromGroup))
        && calls.iter().any(|it| it.at.books().forming.iter().all(|group| group.members.group.is_none()))
    {
        Suspect::GroupMembers
    } else if calls
        .iter()
        .any(|it| it.call.function.spec().has(Role::Op) && it.call.op().is_none() && it.call.number().is_some())
    {
        Suspect::ReductionFunction
    } else if any(|spec| spec.kind == Kind::Collective(Flow::Neighbors)) || calls.iter().any(lacks_counts) {
        Suspect::CountsOrNeighbors
    } else if any(|spec| spec.has(Role::File) || spec.has(Role::FileAt) || spec.kind == Kind::NewFile) {
        Suspect::FileArguments
    } else if any(|spec| matches!(spec.kind, Kind::Finalize | Kind::SessionFinalize)) {
        Suspect::Finalize
    } else if any(|spec| {
        spec.is_collective() || matches!(spec.kind, Kind::Send | Kind::Recv | Kind::Sendrecv | Kind::Mrecv)
    }) {
        Suspect::LibraryOrNetwork
    } else {
        Suspect::Unknown
    }
}
