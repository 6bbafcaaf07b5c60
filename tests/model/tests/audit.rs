//! A true deadlock is no longer called one when its books have a flaw, and the report says which.
#![cfg(test)]

use mpitask_analysis::why::{Verdict, diagnose};
use mpitask_analysis::{System, motion};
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

/// The verdict a minute after the ranks have got as far as they can without computing, whether it is certain, and why not.
fn judge(bodies: &[Vec<Statement>], stall: f64, change: impl Fn(&mut [Process])) -> (Verdict, bool, String) {
    let program = Program::new(vec![(0..bodies.len()).collect()], bodies.to_vec());
    let mut run = Run::new(&program, Library { buffers: 1.0, exits_early: 1.0, shares_handles: 0.0 }, 0);
    run.run_until_computing();
    run.pause(60.0);
    let mut node = run.look(0);
    motion::compare(&mut node.snapshot, &run.look(0).snapshot);
    change(&mut node.snapshot.processes);
    let system = System::new(std::slice::from_ref(&node), &[]);
    let diagnosis = diagnose(&system, &system.jobs[0], stall);
    (diagnosis.verdict, diagnosis.certain, diagnosis.reservation.unwrap_or_default())
}

#[track_caller]
fn assert_doubted(bodies: &[Vec<Statement>], reason: &str, change: impl Fn(&mut [Process])) {
    assert_eq!(judge(bodies, 10.0, |_| {}), (Verdict::Deadlock, true, String::new()));
    for (stall, expected) in [(10.0, Verdict::Stalled), (100.0, Verdict::Unknown)] {
        let (verdict, _, given) = judge(bodies, stall, &change);
        assert!(verdict == expected && given.contains(reason), "{verdict:?}: {given}");
    }
    // A rank that computes may be the one that is really waited for.
    let (verdict, _, given) = judge(&[bodies, &[vec![Compute]]].concat(), 10.0, &change);
    assert!(!verdict.is_hang() && given.contains(reason), "{verdict:?}: {given}");
}

#[test]
fn more_received_than_sent() {
    assert_doubted(&crossed_receives(), "rank 0 has received more on communicator", |ranks| {
        ranks[1].books.channels.retain(|channel| channel.direction != Direction::Sent);
    });
}

#[test]
fn one_local_rank_claimed_twice() {
    let bodies = [crossed_receives(), vec![vec![Blocking(receive(0, 5))]]].concat();
    assert_doubted(&bodies, "ranks 1 and 2 both claim to be rank 1 of", |ranks| {
        split(&mut ranks[2]).rank = split(&mut ranks[1]).rank;
    });
}

#[test]
fn members_that_disagree_on_an_id() {
    assert_doubted(&crossed_receives(), "disagree on which is", |ranks| split(&mut ranks[1]).id.0 += 1);
    assert_doubted(&crossed_receives(), "disagree on which is", |ranks| split(&mut ranks[1]).local.signature += 1);
}

#[test]
fn ids_that_have_slipped_by_one() {
    assert_doubted(&crossed_receives(), "disagree on which is", |ranks| {
        for (rank, id) in ranks.iter_mut().zip([1, 2]) {
            let unshared = Communicator { id: CommId(id), ..split(rank).clone() };
            rank.books.communicators.insert(ObjectId(900), unshared);
        }
    });
}

#[test]
fn an_id_that_was_guessed() {
    assert_doubted(&crossed_receives(), "rank 1 could not tell", |ranks| split(&mut ranks[1]).is_id_guessed = true);
}

#[test]
fn two_processes_with_one_world_rank() {
    let bodies = [crossed_receives(), vec![vec![Blocking(receive(0, 5))]]].concat();
    assert_doubted(&bodies, "two processes are both rank 1", |ranks| {
        ranks[2].identity.rank = ranks[1].identity.rank;
        ranks.iter_mut().for_each(|rank| rank.identity.world_size = Some(2));
    });
}

#[test]
fn a_receive_that_is_being_cancelled() {
    let twice = vec![Start(receive(1, 0), 1), Start(receive(1, 0), 2), Waitall(vec![1, 2])];
    let bodies = [twice, vec![Blocking(send(0, 0)), Blocking(receive(0, 1))]];
    assert_doubted(&bodies, "rank 0 has cancelled a request", |ranks| {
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
        assert_doubted(&[vec![Blocking(call)], vec![elsewhere.clone()]], "rank 1 has no record of", forget);
    }
}

#[test]
fn a_table_at_its_cap() {
    for loss in
        [Loss::Requests, Loss::Objects, Loss::Messages, Loss::Epochs, Loss::UnknownRequests, Loss::OptionalCalls]
    {
        assert_doubted(&crossed_receives(), "the record of rank 1 is incomplete", |ranks| {
            ranks[1].books.losses.insert(loss, 1);
        });
    }
}

#[test]
fn a_flaw_elsewhere_leaves_a_deadlock_certain() {
    let bodies = [crossed_receives(), vec![vec![Blocking(receive(0, 5))]]].concat();
    let found = judge(&bodies, 10.0, |ranks| _ = ranks[2].books.losses.insert(Loss::Requests, 1));
    assert_eq!(found, (Verdict::Deadlock, true, String::new()));
}

#[test]
fn a_handler_for_the_timer_leaves_a_deadlock_uncertain() {
    let (verdict, certain, reason) = judge(&crossed_receives(), 10.0, |ranks| ranks[1].vitals.handles_alarm = true);
    assert!(
        verdict == Verdict::Deadlock && !certain && reason.contains("rank 1 has a handler for SIGALRM"),
        "{reason}"
    );
}
