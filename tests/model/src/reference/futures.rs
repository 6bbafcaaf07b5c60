//! Searches all continuations of a state.
//!
//! A library that uses all its leeway can do whatever a stricter one can, since a rank is free to be slow.
//! Only `MPI_ANY_SOURCE` and Waitany make a choice; every other step stays possible until it is taken, and
//! rules out none, so the order of those does not matter.

use std::collections::HashSet;

use super::machine::{Leeway, Machine, Step};
use super::program::{Action, Pattern, Program, Rank};

fn is_choice(machine: &Machine, step: Step) -> bool {
    match step {
        Step::Enter(_) => false,
        Step::Leave(_, chosen) => chosen.is_some(),
        Step::Match { receive: (rank, position), .. } => {
            matches!(machine.ranks[rank].operations[position].action, Action::Receive(Pattern { from: None, .. }))
        }
    }
}

/// Takes steps until only choices are left, and gives those.
fn advance(machine: &mut Machine) -> Vec<Step> {
    loop {
        // A member that arrives gives the library a new chance to end a collective.
        machine.revise_leeway(|machine, rank, operation| {
            (operation.leeway != Leeway::Declined(machine.attendance(rank, operation))).then_some(Leeway::Used)
        });
        let steps = machine.steps();
        let Some(step) = steps.iter().find(|step| !is_choice(machine, **step)) else { return steps };
        machine.take(*step, |_| Leeway::Used);
    }
}

/// The ranks that have not finished, and leave their current call in no continuation.
pub fn trapped(start: &Machine) -> Vec<Rank> {
    let mut trapped: Vec<Rank> = (0..start.ranks.len()).filter(|rank| !start.has_finished(*rank)).collect();
    trapped.retain(|rank| start.ranks[*rank].is_inside);
    let (mut open, mut seen) = (vec![start.clone()], HashSet::new());
    while let Some(mut machine) = open.pop().filter(|_| !trapped.is_empty()) {
        let choices = advance(&mut machine);
        trapped.retain(|rank| machine.ranks[*rank].position == start.ranks[*rank].position);
        if seen.insert(machine.ranks.clone()) {
            open.extend(choices.into_iter().map(|choice| {
                let mut next = machine.clone();
                next.take(choice, |_| Leeway::Used);
                next
            }));
        }
    }
    trapped
}

/// Where the ranks can come to rest if nothing is buffered: for each path, the statement that each rank is left in.
pub fn strict_ends(program: &Program) -> HashSet<Vec<usize>> {
    let (mut open, mut seen, mut ends) = (vec![Machine::new(program)], HashSet::new(), HashSet::new());
    while let Some(machine) = open.pop() {
        let steps = machine.steps();
        if steps.is_empty() {
            let last = |rank: Rank| machine.ranks[rank].position.min(program.statements[rank].len() - 1);
            ends.insert((0..program.size()).map(last).collect());
        }
        let forced = steps.iter().find(|step| !is_choice(&machine, **step)).map(|step| vec![*step]);
        for step in forced.unwrap_or(steps) {
            let mut next = machine.clone();
            next.take(step, |_| Leeway::Open);
            open.extend(seen.insert(next.ranks.clone()).then_some(next));
        }
    }
    ends
}
