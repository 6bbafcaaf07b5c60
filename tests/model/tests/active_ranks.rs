//! The signs of life that keep `mpitask watch` from ending a job.
#![allow(clippy::unwrap_used)]

use mpitask_analysis::System;
use mpitask_analysis::watch::active_ranks::{ActiveRanks, SignOfLife, of, quiet_seconds};
use mpitask_model::synthetic;
use mpitask_protocol::calls::Function;
use mpitask_protocol::snapshot::{Activity, Liveness, Node, Process};
use mpitask_protocol::vitals::{OsThread, ThreadState};

/// Four ranks in a certain deadlock, after `change` to rank 2.
fn active_after(change: impl FnOnce(&mut Process)) -> Option<ActiveRanks> {
    let mut nodes = blocked();
    change(&mut nodes[0].snapshot.processes[2]);
    of(&System::new(&nodes, &[]).jobs[0], |_| false)
}

fn blocked() -> Vec<Node> {
    let mut nodes = synthetic::ring(4);
    for process in &mut nodes[0].snapshot.processes {
        process.vitals.threads = vec![thread(process.books.threads[0].tid, ThreadState::Running)].into();
    }
    nodes
}

fn thread(tid: u32, state: ThreadState) -> OsThread {
    OsThread { tid, state, cpu_seconds: 1.0, ..OsThread::default() }
}

fn enter(process: &mut Process, function: &str) {
    let Activity::Inside(call) = &mut *process.books.threads[0].activity else { panic!("it is in no call") };
    call.function = Function::all().find(|it| it.name() == function).unwrap();
}

#[test]
fn blocked_ended_and_finalizing_ranks_are_at_rest() {
    assert_eq!(active_after(|_| {}), None);
    assert_eq!(active_after(|it| it.liveness = Liveness::Exited), None);
    assert_eq!(active_after(|it| (it.identity.finishing = true, enter(it, "MPI_Finalize")).0), None);
    // As a pool of OpenMP threads does, which may not call MPI.
    assert_eq!(active_after(|it| it.vitals.threads.push(thread(7, ThreadState::Sleeping))), None);
}

#[test]
fn any_sign_of_life_in_one_rank_counts() {
    type Change = fn(&mut Process);
    let cases: [(Change, SignOfLife); 18] = [
        (|it| it.books.threads[0].activity = Activity::Outside.into(), SignOfLife::OutsideMpi),
        (|it| it.books.threads[0].raising = true, SignOfLife::OutsideMpi),
        (|it| enter(it, "MPI_Finalize"), SignOfLife::OutsideMpi),
        (|it| it.motion.as_mut().unwrap().moved = true, SignOfLife::CompletesCalls),
        (|it| it.books.threads[0].seconds = 0.1, SignOfLife::CompletesCalls),
        (|it| it.motion.as_mut().unwrap().computing.push(7), SignOfLife::WorkingThread),
        (
            |it| (it.identity.concurrent = true, it.vitals.threads.push(thread(7, ThreadState::Sleeping))).0,
            SignOfLife::SleepingThread,
        ),
        (
            |it| {
                it.books.threads[0].activity = Activity::Polling { polls: Vec::new(), more: false, inside: 1.0 }.into()
            },
            SignOfLife::Polling,
        ),
        (|it| enter(it, "MPI_File_write_at"), SignOfLife::FileAccess),
        (|it| it.vitals.threads[0].state = ThreadState::DiskWait, SignOfLife::FileAccess),
        (|it| (it.identity.finishing, it.identity.finalized) = (true, true), SignOfLife::PastFinalize),
        (|it| it.vitals.is_in_callback = true, SignOfLife::WorkingCall),
        (|it| it.vitals.seconds_since_work = Some(0.5), SignOfLife::WorkingCall),
        (|it| it.vitals.handles_alarm = true, SignOfLife::AlarmHandler),
        (|it| it.liveness = Liveness::Stopped, SignOfLife::Stopped),
        (|it| it.identity.abi = None, SignOfLife::Unknown),
        (|it| it.books.threads.clear(), SignOfLife::Unknown),
        (|it| it.motion = None, SignOfLife::Unknown),
    ];
    for (number, (change, sign)) in cases.into_iter().enumerate() {
        assert_eq!(active_after(change), Some(ActiveRanks { sign, ranks: vec![2], world: None }), "case {number}");
    }
}

#[test]
fn a_rank_that_was_not_heard_from_or_whose_call_may_return_counts() {
    let mut nodes = blocked();
    let active = of(&System::new(&nodes, &[]).jobs[0], |at| at.position > 1).unwrap();
    assert_eq!(active, ActiveRanks { sign: SignOfLife::CallMayReturn, ranks: vec![2, 3], world: None });
    nodes[0].snapshot.processes.pop();
    assert_eq!(
        of(&System::new(&nodes, &[]).jobs[0], |_| false),
        Some(ActiveRanks { sign: SignOfLife::Unknown, ranks: vec![3], world: None })
    );
}

#[test]
fn a_job_is_as_quiet_as_its_liveliest_rank() {
    let mut nodes = blocked();
    nodes[0].snapshot.processes[1].books.threads[0].seconds = 4.0;
    assert_eq!(quiet_seconds(&System::new(&nodes, &[]).jobs[0]), 4.0);
    nodes[0].snapshot.processes[3].motion.as_mut().unwrap().moved = true;
    assert_eq!(quiet_seconds(&System::new(&nodes, &[]).jobs[0]), 0.0);
}
