//! States that the analysis once misjudged, each beside a twin that differs in just what matters.

use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::{Verdict, diagnose};
use mpitask_analysis::{System, motion};
use mpitask_model::reference::Statement::{Blocking, Compute, Sendrecv, Start, Waitall};
use mpitask_model::reference::{
    Action, Address, Collective, Comm, Library, Mode, Pattern, Program, Rank, Run, Statement,
};

const LENIENT: Library = Library { buffers: 1.0, exits_early: 1.0, shares_handles: 0.0 };

fn to(to: Rank, tag: i32) -> Address {
    Address { comm: Comm::World, to, tag }
}

fn from(from: Rank, tag: i32) -> Pattern {
    Pattern { comm: Comm::World, from: Some(from), tag: Some(tag) }
}

fn send(peer: Rank, tag: i32) -> Action {
    Action::Send(Mode::Standard, to(peer, tag))
}

fn receive(peer: Rank, tag: i32) -> Action {
    Action::Receive(from(peer, tag))
}

/// The verdict a minute after the ranks have got as far as they can without computing, and the one a minute
/// after they have got as far as they can.
fn verdicts(library: Library, bodies: &[Vec<Statement>]) -> [Verdict; 2] {
    let program = Program::new(vec![vec![0, 1], (2..bodies.len()).collect()], bodies.to_vec());
    let verdict = |run: &mut Run| {
        run.pause(60.0);
        let mut node = run.look(0);
        motion::compare(&mut node.snapshot, &run.look(0).snapshot);
        let system = System::new(std::slice::from_ref(&node), &[]);
        let diagnosis = diagnose(&system, &system.jobs[0], 10.0, &SourceMap::default());
        assert_eq!(diagnosis.certain, diagnosis.verdict == Verdict::Deadlock);
        diagnosis.verdict
    };
    let mut run = Run::new(&program, library, 0);
    run.run_until_computing();
    let early = verdict(&mut run);
    while run.step() {}
    [early, verdict(&mut run)]
}

/// Rank 0 does `first`, which also needs rank 2, and only then lets rank 1 do its part, `second`.
fn check_hidden_leeway(mut first: Vec<Statement>, second: Vec<Statement>, third: Vec<Statement>) {
    first.push(Blocking(send(1, 9)));
    let bodies = [first, [vec![Blocking(receive(0, 9))], second].concat(), third];
    assert_eq!(verdicts(LENIENT, &bodies), [Verdict::Waiting, Verdict::Progressing]);
    assert_eq!(verdicts(Library::STRICT, &bodies), [Verdict::Waiting, Verdict::Deadlock]);
}

#[test]
fn a_sendrecv_that_lacks_its_message_may_have_buffered_its_send() {
    let first = vec![Sendrecv(to(1, 0), from(2, 0))];
    check_hidden_leeway(first, vec![Blocking(receive(0, 0))], vec![Compute, Blocking(send(0, 0))]);
}

#[test]
fn a_waitall_that_lacks_a_message_may_have_buffered_its_send() {
    let first = vec![Start(send(1, 0), 1), Start(receive(2, 0), 2), Waitall(vec![1, 2])];
    check_hidden_leeway(first, vec![Blocking(receive(0, 0))], vec![Compute, Blocking(send(0, 0))]);
}

#[test]
fn a_matched_message_may_be_held_up_by_a_sender_that_computes() {
    let bodies = [
        vec![Start(send(1, 0), 1), Start(receive(2, 0), 2), Waitall(vec![1, 2]), Blocking(send(1, 9))],
        vec![Blocking(receive(0, 9)), Blocking(receive(0, 0))],
        vec![Start(send(0, 0), 1), Compute, Waitall(vec![1])],
    ];
    // The books are the same as if the send were buffered, and the message too large to move by itself.
    assert_eq!(verdicts(Library::STRICT, &bodies), [Verdict::Waiting, Verdict::Deadlock]);
}

#[test]
fn a_waitall_that_lacks_a_message_may_have_left_its_collective_early() {
    let bcast = Start(Action::Collective(Comm::Split, Collective::Bcast(0)), 1);
    let first = vec![bcast.clone(), Start(receive(2, 0), 2), Waitall(vec![1, 2])];
    check_hidden_leeway(first, vec![bcast, Waitall(vec![1])], vec![Compute, Blocking(send(0, 0))]);
}

#[test]
fn neighbors_that_wait_for_a_slow_rank_are_not_stalled_by_their_matched_messages() {
    let exchange = |[left, right]: [Rank; 2]| {
        let actions = [receive(left, 0), receive(right, 0), send(left, 0), send(right, 0)];
        let starts = (0..).zip(actions).map(|(handle, action)| Start(action, handle));
        starts.chain([Waitall(vec![0, 1, 2, 3])]).collect::<Vec<_>>()
    };
    let mut bodies = [exchange([2, 1]), exchange([0, 2]), [vec![Compute], exchange([1, 0])].concat()];
    assert_eq!(verdicts(Library::STRICT, &bodies), [Verdict::Waiting, Verdict::Progressing]);
    bodies[2].truncate(1);
    assert_eq!(verdicts(Library::STRICT, &bodies), [Verdict::Waiting, Verdict::Deadlock]);
}
