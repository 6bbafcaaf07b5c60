//! The synthetic jobs get the diagnosis that they were built for.

use std::collections::BTreeSet;

use mpitask_analysis::System;
use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::{FindingKind, Verdict, diagnose};
use mpitask_model::comparison::whole_and_summarized;
use mpitask_model::daemons::as_gathered;
use mpitask_model::large;
use mpitask_model::synthetic::{self, Shape};
use mpitask_protocol::fold::cut_histories;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Thread;

fn check(shape: Shape, kind: FindingKind, culprits: impl Fn(u32) -> Vec<u32>) {
    for size in [2, 7, 64, 10_000] {
        let nodes = shape(size);
        assert_eq!(nodes.len(), size.div_ceil(synthetic::RANKS_PER_NODE) as usize);
        let system = System::new(&nodes, &[]);
        let diagnosis = diagnose(&system, &system.jobs[0], 10.0, &SourceMap::default());
        assert_eq!((diagnosis.verdict, diagnosis.certain), (Verdict::Deadlock, true), "{size} ranks");
        assert_eq!(diagnosis.seconds, synthetic::SECONDS);
        assert_eq!(diagnosis.groups.iter().map(|group| group.members.len()).sum::<usize>(), size as usize);

        let mut expected = culprits(size);
        expected.sort_unstable();
        let findings =
            diagnosis.findings.iter().map(|it| (it.kind(), it.culprits.iter().map(|culprit| culprit.rank.0).collect()));
        assert_eq!(findings.collect::<Vec<(FindingKind, Vec<u32>)>>(), [(kind, expected)], "{size} ranks");
    }
}

#[test]
fn like_ranks_share_their_books_and_get_the_same_report() {
    for (name, program, steps) in synthetic::PROGRAMS {
        let ranks = program(2 * large::RANKS_PER_NODE, steps);
        let whole = [0, 1].map(|id| large::node(&ranks, id));
        let [expected, summarized] = whole_and_summarized(&whole, 10.0, &SourceMap::default());
        assert_eq!(summarized, expected, "{name}");

        let gathered = as_gathered(whole, Level::Diagnosis).unwrap();
        let books = gathered.iter().flat_map(|node| &node.snapshot.processes).map(|it| it.books.common.address());
        // Ranks differ by their faces of the halo's grid, and by their steps.
        let most = if name == "halo" { 200 } else { 6 };
        assert!(BTreeSet::from_iter(books).len() <= most, "{name}");
    }
}

#[test]
fn threads_in_equal_calls_stay_apart_and_addresses_fit_a_double() {
    let mut whole = synthetic::ring(2);
    let threads = &mut whole[0].snapshot.processes[1].books.threads;
    threads.push(threads[0].clone());
    let gathered = as_gathered(whole, Level::Everything).unwrap();
    let books = &gathered[0].snapshot.processes[1].books;
    let [first, second] = Vec::from_iter(books.current_calls())[..] else { panic!("a call is lost") };
    assert!(first == second && !std::ptr::eq(first, second));
    assert!(books.sites().all(|site| site.0 < 1 << 53 && books.module_of(site).is_some()));
}

#[test]
fn a_ring_of_receives_is_a_cycle() {
    check(synthetic::ring, FindingKind::Cycle, |size| (0..size).collect());
}

#[test]
fn one_wrong_tag_is_found_in_a_halo_exchange() {
    check(synthetic::halo, FindingKind::TagMismatch, |size| {
        vec![synthetic::culprit(size), synthetic::halo_victim(size)]
    });
}

#[test]
fn the_rank_that_is_missing_from_an_allreduce_is_named() {
    check(synthetic::missing_from_allreduce, FindingKind::CollectiveMissing, |size| vec![synthetic::culprit(size)]);
}

#[test]
fn wildcards_without_a_sender_are_a_cycle() {
    check(synthetic::wildcards, FindingKind::Cycle, |size| (0..size).collect());
}

#[test]
fn ranks_that_finish_one_allreduce_early_are_one_finding() {
    check(synthetic::half_finished, FindingKind::CollectiveMissing, |size| (size / 2..size).collect());
}

#[test]
fn a_cycle_of_unlike_ranks_needs_few_histories() {
    // Whether a wildcard is meant shows only in the neighbours' histories.
    for (name, program, steps) in synthetic::PROGRAMS.into_iter().filter(|(name, ..)| *name != "wildcards") {
        let ranks = large::with_own_counts(program(2 * large::RANKS_PER_NODE, steps));
        let nodes = as_gathered([0, 1].map(|id| large::node(&ranks, id)), Level::Diagnosis).unwrap();
        let system = System::new(&nodes, &[]);
        assert!(diagnose(&system, &system.jobs[0], 10.0, &SourceMap::default()).certain, "{name}");
        assert!(system.jobs[0].processes.iter().filter(|at| at.process.is_history_cut()).count() > 400, "{name}");
        let missed = system.jobs[0].missed_histories().len();
        assert!(missed <= 65, "{name}: {missed}");
    }
}

#[test]
fn a_history_that_is_fetched_after_its_rank_has_moved_keeps_its_numbers() {
    let mut known = synthetic::ring(2).remove(0).snapshot.processes.remove(0);
    let mut later = known.clone();
    later.books.threads[0].serial += 10;
    cut_histories(&mut known);
    known.adopt_histories(&later);
    let numbers = |it: &Thread| Vec::from_iter(it.history.iter().map(|past| it.serial_of(past)));
    assert_eq!(numbers(&known.books.threads[0]), numbers(&later.books.threads[0]));
    assert!(known.motion.unwrap().moved);
}
