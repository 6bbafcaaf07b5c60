//! A true deadlock is no longer called one when its books have a flaw, and the diagnosis says which.
#![cfg(test)]

use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::{Doubt, Flaw, Uncertainty};
use mpitask_analysis::why::{Verdict, diagnose};
use mpitask_analysis::{Located, System, motion};
use mpitask_model::reference::Statement::{Blocking, Compute, Start, Waitall};
use mpitask_model::reference::{
    Action, Address, Collective, Comm, Library, Mode, Pattern, Program, Rank, Run, Statement,
};
use mpitask_protocol::channel::Direction;
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::ids::{CommId, ObjectId};
use mpitask_protocol::snapshot::{Loss, Process, RequestState};

fn send(to: Rank, tag: i32) -> Action {
    Action::Send(Mode::Standard, Address { comm: Comm::Split, to, tag })
}

fn receive(from: Rank, tag: i32) -> Action {
    Action::Receive(Pattern { comm: Comm::Split, from: Some(from), tag: Some(tag) })
}

/// After one message, ranks 0 and 1 each wait for another.
fn crossed_receives() -> Vec<Vec<Statement>> {
    vec![vec![Blocking(receive(1, 0)), Blocking(receive(1, 1))], vec![Blocking(send(0, 0)), Blocking(receive(0, 1))]]
}

fn split(process: &mut Process) -> &mut Communicator {
    let comms = process.books.communicators.iter_mut().map(|(_, comm)| comm);
    comms.filter(|comm| comm.kind == CommKind::Derived).last().unwrap()
}

/// A closure that tests its argument against a pattern.
macro_rules! is {
    ($($pattern:tt)+) => {
        |value| matches!(value, $($pattern)+)
    };
}

type Expected<'e> = &'e dyn Fn(Option<Uncertainty>) -> bool;

fn ranks_of<const N: usize>(processes: [Located; N]) -> [u32; N] {
    processes.map(|at| at.rank().0)
}

/// The verdict a minute after the ranks have got as far as they can without computing, whether it is certain, and whether
/// the uncertainty is as `expected`.
fn judge(
    bodies: &[Vec<Statement>],
    stall: f64,
    expected: Expected,
    change: impl Fn(&mut [Process]),
) -> (Verdict, bool, bool) {
    let program = Program::new(vec![(0..bodies.len()).collect()], bodies.to_vec());
    let mut run = Run::new(&program, Library { buffers: 1.0, exits_early: 1.0, shares_handles: 0.0 }, 0);
    run.run_until_computing();
    run.pause(60.0);
    let mut node = run.look(0);
    motion::compare(&mut node.snapshot, &run.look(0).snapshot);
    change(&mut node.snapshot.processes);
    let system = System::new(std::slice::from_ref(&node), &[]);
    let diagnosis = diagnose(&system, &system.jobs[0], stall, &SourceMap::default());
    (diagnosis.verdict, diagnosis.certain, expected(diagnosis.uncertainty))
}

#[track_caller]
fn assert_doubted(bodies: &[Vec<Statement>], is_flaw: fn(Flaw) -> bool, change: impl Fn(&mut [Process])) {
    assert_eq!(judge(bodies, 10.0, &|it| it.is_none(), |_| {}), (Verdict::Deadlock, true, true));
    let flawed: Expected = &is!(Some(Uncertainty::Flaw(flaw)) if is_flaw(flaw));
    for (stall, verdict) in [(10.0, Verdict::Stalled), (100.0, Verdict::Unknown)] {
        assert_eq!(judge(bodies, stall, flawed, &change), (verdict, false, true));
    }
    // A rank that computes may be the one that is really waited for.
    let (verdict, _, is_flawed) = judge(&[bodies, &[vec![Compute]]].concat(), 10.0, flawed, &change);
    assert!(!verdict.is_hang() && is_flawed, "{verdict:?}");
}

#[test]
fn more_received_than_sent() {
    assert_doubted(
        &crossed_receives(),
        is!(Flaw::MoreReceivedThanSent { sender, receiver, comm } if ranks_of([sender, receiver]) == [1, 0] && comm.kind == CommKind::Derived),
        |ranks| {
            ranks[1].books.channels.retain(|channel| channel.direction != Direction::Sent);
        },
    );
}

#[test]
fn one_local_rank_claimed_twice() {
    let bodies = [crossed_receives(), vec![vec![Blocking(receive(0, 5))]]].concat();
    assert_doubted(
        &bodies,
        is!(Flaw::SharedCommRank(a, b, comm) if ranks_of([a, b]) == [1, 2] && a.books().rank_in(comm).0 == 1),
        |ranks| {
            split(&mut ranks[2]).rank = split(&mut ranks[1]).rank;
        },
    );
}

#[test]
fn members_that_disagree_on_an_id() {
    assert_doubted(&crossed_receives(), is!(Flaw::IdsDiffer(..)), |ranks| split(&mut ranks[1]).id.0 += 1);
    assert_doubted(&crossed_receives(), is!(Flaw::IdsDiffer(..)), |ranks| split(&mut ranks[1]).local.signature += 1);
}

#[test]
fn ids_that_have_slipped_by_one() {
    assert_doubted(&crossed_receives(), is!(Flaw::IdsDiffer(..)), |ranks| {
        for (rank, id) in ranks.iter_mut().zip([1, 2]) {
            let unshared = Communicator { id: CommId(id), ..split(rank).clone() };
            rank.books.communicators.insert(ObjectId(900), unshared.into());
        }
    });
}

#[test]
fn an_id_that_was_guessed() {
    assert_doubted(&crossed_receives(), is!(Flaw::IdGuessed(at, _) if at.rank().0 == 1), |ranks| {
        split(&mut ranks[1]).is_id_guessed = true
    });
}

#[test]
fn two_processes_with_one_world_rank() {
    let bodies = [crossed_receives(), vec![vec![Blocking(receive(0, 5))]]].concat();
    assert_doubted(&bodies, is!(Flaw::SharedRank(a, b) if ranks_of([a, b]) == [1, 1]), |ranks| {
        ranks[2].identity.rank = ranks[1].identity.rank;
        ranks.iter_mut().for_each(|rank| rank.identity.world_size = Some(2));
    });
}

#[test]
fn a_receive_that_is_being_cancelled() {
    let twice = vec![Start(receive(1, 0), 1), Start(receive(1, 0), 2), Waitall(vec![1, 2])];
    let bodies = [twice, vec![Blocking(send(0, 0)), Blocking(receive(0, 1))]];
    assert_doubted(&bodies, is!(Flaw::Cancelling(at, _) if at.rank().0 == 0), |ranks| {
        ranks[0].books.requests[0].state = RequestState::Cancelling;
    });
}

#[test]
fn a_member_that_has_forgotten_the_communicator() {
    let elsewhere = Blocking(Action::Receive(Pattern { comm: Comm::World, from: Some(0), tag: Some(1) }));
    let forget = |ranks: &mut [Process]| {
        let id = split(&mut ranks[1]).id;
        ranks[1].books.communicators.retain(|_, comm| comm.id != id);
    };
    for call in [receive(1, 0), Action::Collective(Comm::Split, Collective::Barrier)] {
        assert_doubted(
            &[vec![Blocking(call)], vec![elsewhere.clone()]],
            is!(Flaw::Stranger(at, _) if at.rank().0 == 1),
            forget,
        );
    }
}

#[test]
fn a_table_at_its_cap() {
    for loss in
        [Loss::Requests, Loss::Objects, Loss::Messages, Loss::Epochs, Loss::UnknownRequests, Loss::OptionalCalls]
    {
        assert_doubted(&crossed_receives(), is!(Flaw::Incomplete(at, _) if at.rank().0 == 1), |ranks| {
            ranks[1].books.losses.insert(loss, 1);
        });
    }
}

#[test]
fn a_flaw_elsewhere_leaves_a_deadlock_certain() {
    let bodies = [crossed_receives(), vec![vec![Blocking(receive(0, 5))]]].concat();
    let found = judge(&bodies, 10.0, &|it| it.is_none(), |ranks| _ = ranks[2].books.losses.insert(Loss::Requests, 1));
    assert_eq!(found, (Verdict::Deadlock, true, true));
}

#[test]
fn a_handler_for_the_timer_leaves_a_deadlock_uncertain() {
    let timer: Expected =
        &is!(Some(Uncertainty::Doubt { doubt: Doubt::Timer, ranks }) if matches!(ranks[..], [at] if at.rank().0 == 1));
    let found = judge(&crossed_receives(), 10.0, timer, |ranks| ranks[1].vitals.handles_alarm = true);
    assert_eq!(found, (Verdict::Deadlock, false, true));
}
