//! The findings of a profile, on synthetic jobs whose truth is known.

use mpitask_analysis::System;
use mpitask_analysis::profile::{Holdup, JobProfile, ProfileCause};
use mpitask_analysis::sources::{SourceMap, Sources};
use mpitask_model::profiled::{EXCHANGE_LINE, SUM_LINE, one_slow_rank, stepping};
use mpitask_model::synthetic::{self, RANKS_PER_NODE};
use mpitask_protocol::snapshot::Node;

fn with_profile<T>(nodes: &[Node], look: impl FnOnce(JobProfile, &SourceMap) -> T) -> T {
    let (system, sources) = (System::new(nodes, &[]), synthetic::sources(nodes).into_iter().collect());
    look(JobProfile::of(&system.jobs[0], &sources).expect("the job has samples"), &sources)
}

fn findings(nodes: &[Node]) -> Vec<(&'static str, Vec<u32>)> {
    with_profile(nodes, |profile, _| {
        let ranks = |late: &[mpitask_analysis::Located]| {
            let mut ranks: Vec<u32> = late.iter().map(|at| at.rank().0).collect();
            ranks.sort_unstable();
            ranks
        };
        profile.findings.iter().map(|finding| (finding.kind(), ranks(finding.ranks()))).collect()
    })
}

fn random(seed: u64, rank: u32, step: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(mpitask_protocol::fingerprint((seed, rank, step)))
}

#[test]
fn one_slow_rank_is_named_with_its_lines_and_its_cost() {
    for size in [2, 7, 1500] {
        with_profile(&one_slow_rank(size), |profile, sources| {
            let [finding] = &profile.findings[..] else {
                panic!("{size} ranks have {} findings", profile.findings.len())
            };
            assert_eq!(finding.ranks().iter().map(|at| at.rank().0).collect::<Vec<_>>(), [synthetic::culprit(size)]);
            let lines = finding.calls().into_iter().map(|call| sources.source(call.at.books(), call.origin.site).line);
            assert!(lines.eq([Some(SUM_LINE), Some(EXCHANGE_LINE)]));
            let lost = (0.96 - 0.96 / 1.3) * (1.0 - 1.0 / f64::from(size));
            assert!((finding.lost - lost).abs() < 0.02, "{size} ranks: {} and not {lost}", finding.lost);
            assert!((profile.efficiency.load_balance - (1.0 - lost / 0.96)).abs() < 0.02);
            assert_eq!(profile.calls(|_| true)[0].holdup, Some(Holdup::LateRanks));
        });
    }
}

#[test]
fn waits_that_the_timing_of_frequent_calls_can_explain_are_no_finding() {
    let found = |work: [f64; 4], calls_per_second: [u64; 4]| {
        let mut nodes = stepping(4, 30.0, 0.001, |rank, _| work[rank as usize]);
        for (process, rate) in nodes.iter_mut().flat_map(|node| &mut node.snapshot.processes).zip(calls_per_second) {
            process.books.profile.as_mut().unwrap().calls_made = 30 * rate;
        }
        findings(&nodes)
    };
    let (one_ahead, late) = ([0.88, 0.96, 0.88, 0.88], [("imbalance", vec![1])]);
    assert_eq!(found(one_ahead, [0, 2_000_000, 0, 0]), []);
    assert_eq!(found(one_ahead, [2_000_000, 100_000, 0, 0]), late);
    assert_eq!(found([0.6, 0.96, 0.6, 0.6], [2_000_000; 4]), late);
    assert_eq!(found([0.7; 4], [100_000; 4]), [("communication", vec![])]);
    assert_eq!(found([0.7; 4], [5_000_000; 4]), []);
}

#[test]
fn balanced_jobs_have_no_finding_whatever_their_period() {
    for seed in 0..100 {
        let (size, step) = (random(seed, 0, 0).u32(2..20), [0.02, 0.04, 0.001, 0.0137, 0.9][seed as usize % 5]);
        assert_eq!(
            findings(&stepping(size, 10.0, step, |rank, step| 0.9 + 0.08 * random(seed, rank, step).f64())),
            [],
            "{seed}"
        );
    }
}

/// Here each rank's share is off by several points, and the luckiest by far more than a slow rank's lead.
#[test]
fn among_many_ranks_luck_names_none_and_does_not_count_as_imbalance() {
    let nodes = stepping(3000, 5.0, 0.003, |rank, step| 0.98 * random(1, rank, step).f64());
    assert_eq!(findings(&nodes), [("moving-imbalance", vec![])]);
    with_profile(&nodes, |profile, _| {
        assert!(profile.efficiency.load_balance > 0.97 && profile.seconds_to_wait > Some(5.0))
    });
}

#[test]
fn a_late_rank_that_changes_is_not_named_however_long_the_steps() {
    for (seed, (size, step)) in (0..).zip([(4, 0.01), (4, 0.5), (3, 0.2), (500, 0.05), (500, 0.6)]) {
        let nodes =
            stepping(size, 20.0, step, |rank, step| if random(seed, 0, step).u32(..size) == rank { 0.97 } else { 0.6 });
        assert_eq!(findings(&nodes), [("moving-imbalance", vec![])], "{size} ranks, steps of {step} s");
    }
}

#[test]
fn time_in_which_all_are_in_mpi_is_communication() {
    assert_eq!(findings(&stepping(50, 10.0, 0.013, |_, _| 0.5)), [("communication", vec![])]);
    let both = stepping(50, 10.0, 0.013, |rank, _| if rank == 7 { 0.6 } else { 0.4 });
    assert_eq!(findings(&both), [("imbalance", vec![7]), ("communication", vec![])]);
}

#[test]
fn a_slow_host_is_named() {
    let slow = RANKS_PER_NODE..2 * RANKS_PER_NODE;
    let nodes = stepping(2 * RANKS_PER_NODE, 10.0, 0.013, |rank, _| if slow.contains(&rank) { 0.97 } else { 0.8 });
    assert_eq!(findings(&nodes), [("imbalance", slow.collect())]);
    with_profile(&nodes, |it, _| {
        assert!(matches!(&it.findings[0].cause, ProfileCause::Imbalance(late) if late.share_a_host))
    });
}

#[test]
fn a_rank_with_too_little_work_matters_only_among_few() {
    let work = |rank, _| if rank == 0 { 0.3 } else { 0.97 };
    assert_eq!(findings(&stepping(4, 10.0, 0.013, work)), [("imbalance", vec![1, 2, 3])]);
    assert_eq!(findings(&stepping(100, 10.0, 0.013, work)), []);
}

#[test]
fn waits_for_a_node_that_is_missing_are_not_taken_for_communication() {
    let mut nodes = one_slow_rank(3 * RANKS_PER_NODE);
    nodes.remove((synthetic::culprit(3 * RANKS_PER_NODE) / RANKS_PER_NODE) as usize);
    assert_eq!(findings(&nodes), []);
}
