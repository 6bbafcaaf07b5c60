//! How often a profile is right, over seeded runs that measure themselves. `docs/performance.md` has the figures.

use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::run::{C, FORTRAN, PYTHON, Run, errors, reported};
use crate::support::{Job, Mpi, Site, Testbed};

const RUNS: u64 = 100;
/// The ranks mostly sleep.
const RUNS_AT_ONCE: usize = 10;
/// With the usual naps, even a balanced job with short steps would wait for a sixth of its time.
const NAP_MICROSECONDS: &str = "400";
const PROGRAMS: [(&str, &str); 8] = [
    (C, "stencil"),
    (C, "chain"),
    (C, "writer"),
    (C, "nonblocking"),
    (C, "polling"),
    (C, "napping"),
    (FORTRAN, "stencil"),
    (PYTHON, "stencil"),
];

fn seeded(seed: u64, factor: f64, seconds: f64) -> Run {
    let (mut random, (source, pattern)) = (fastrand::Rng::with_seed(seed), PROGRAMS[seed as usize % PROGRAMS.len()]);
    let name = if source == PYTHON { "openmpi5" } else { ["openmpi", "mpich"][random.usize(..2)] };
    let (ranks, step_milliseconds) = (random.usize(3..=6), f64::from(random.u8(30..=80)));
    let (mpi, slow_rank) = (Mpi::named(name).napping(), random.usize(..ranks));
    Run { mpi, source, pattern, ranks, slow_rank, factor, step_milliseconds, seconds, seed }
}

/// Each run with its profile, and the error of each rank's share.
type Profiled = Vec<(Run, Value, Vec<f64>)>;

fn on_one_host(runs: impl Iterator<Item = Run> + Send) -> Profiled {
    let site = Site::new();
    profile_all(runs, |run| {
        let mut command = run.under(&site, "profile --json");
        command.env("NAP_MICROSECONDS", NAP_MICROSECONDS);
        command
    })
}

/// The hosts have no mpi4py, and their MPICH may hang in `MPI_Finalize`.
fn on_three_hosts(runs: impl Iterator<Item = Run> + Send) -> Profiled {
    let (testbed, mpi) = (Testbed::up("--slurm"), Mpi::named("openmpi").napping());
    let name = |source: &str| source.replace('/', "-");
    for source in [C, FORTRAN] {
        let program = testbed.site.scratch.path().join(name(source));
        std::fs::copy(mpi.compile(source), &program).unwrap();
        testbed.control(&format!("put {}", program.display()));
    }
    testbed.on("root", "login", &format!("scontrol update PartitionName=main OverSubscribe=FORCE:{RUNS_AT_ONCE}"));
    let runs = runs.map(|run| Run { source: if run.source == PYTHON { C } else { run.source }, ..run });
    profile_all(runs, |run| {
        let srun = format!("srun -N3 -n{} --mpi=pmix {} {}", run.ranks, name(run.source), run.arguments());
        testbed.command(
            "alice",
            "login",
            &format!("NAP_MICROSECONDS={NAP_MICROSECONDS} mpitask profile --json -- {srun}"),
        )
    })
}

fn profile_all(runs: impl Iterator<Item = Run> + Send, command: impl Fn(&Run) -> Command + Sync) -> Profiled {
    let (runs, done) = (Mutex::new(runs), Mutex::new(Vec::new()));
    let next = || runs.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..RUNS_AT_ONCE {
            scope.spawn(|| {
                while let Some(run) = next() {
                    let reply = Job::start(&mut command(&run)).finish();
                    let job = reported(&reply.stderr);
                    let errors = errors(&job, &reply.stdout);
                    done.lock().unwrap().push((run, job, errors));
                }
            });
        }
    });
    done.into_inner().unwrap()
}

fn slower_by(factor: f64, seconds: f64) -> impl Iterator<Item = Run> {
    (1..=RUNS).map(move |seed| seeded(seed, factor, seconds))
}

fn assert_mostly_named(all: &Profiled) {
    let missed: Vec<_> = all.iter().filter(|(run, job, _)| !run.is_named_by(&job["findings"][0])).collect();
    missed.iter().for_each(|(run, job, _)| {
        println!("missed {} in {}: {} {}", run.arguments(), run.source, job["ranks"], job["findings"])
    });
    println!("named in {} of {RUNS} runs", all.len() - missed.len());
    assert!(missed.len() as u64 <= RUNS / 20);
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn a_rank_that_is_a_fifth_slower_is_named_in_10_seconds() {
    assert_mostly_named(&on_one_host(slower_by(1.2, 10.0)));
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn so_is_it_across_nodes() {
    assert_mostly_named(&on_three_hosts(slower_by(1.2, 10.0)));
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn across_nodes_one_that_is_a_tenth_slower_is_named_in_30() {
    assert_mostly_named(&on_three_hosts(slower_by(1.1, 30.0)));
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn one_that_is_a_tenth_slower_in_30_with_shares_within_3_points() {
    let all = on_one_host(slower_by(1.1, 30.0));
    assert_mostly_named(&all);
    for (run, _, errors) in all.iter().filter(|(.., errors)| errors.iter().any(|error| error.abs() > 0.02)) {
        println!("{} in {} on {} is off by {errors:.3?}", run.arguments(), run.source, run.mpi.name);
    }
    let mut errors: Vec<_> = all.iter().flat_map(|(.., errors)| errors).map(|error| error.abs()).collect();
    errors.sort_by(f64::total_cmp);
    let [median, largest] = [errors.len() / 2, errors.len() - 1].map(|position| errors[position] * 100.0);
    println!(
        "the shares of {} ranks are off by {median:.1} points in the median, and {largest:.1} at most",
        errors.len()
    );
    assert!(largest <= 3.0);
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn so_are_shares_of_short_steps_on_a_full_node() {
    let runs = [
        ("stencil", 0.03, 1.0),
        ("stencil", 1.0, 2.0),
        ("nonblocking", 0.1, 1.5),
        ("polling", 0.1, 1.5),
        ("testing", 0.3, 1.5),
        ("bursting", 0.5, 2.0),
        ("peeking", 2.0, 1.5),
    ];
    for ((pattern, step, factor), name) in runs.into_iter().zip(["openmpi", "mpich"].into_iter().cycle()) {
        let (job, errors) =
            Run { factor, ..Run::in_short_steps(Mpi::named(name), pattern, step, 60.0) }.on_a_full_node();
        println!("{pattern} in steps of {step} ms on {name} is off by {errors:.3?}, with {} samples", job["samples"]);
        let late = job["findings"].as_array().unwrap().iter().flat_map(|it| it["ranks"].as_array().unwrap().clone());
        assert_eq!(late.collect::<Value>(), if factor > 1.0 { json!([1]) } else { json!([]) }, "{job:#}");
        assert!(errors.iter().all(|error| error.abs() <= 0.03), "{job:#}");
    }
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn very_frequent_calls_shift_shares_by_less_than_is_stated_and_cause_no_finding() {
    for (pattern, step) in [("chatting", 0.2), ("chatting", 0.05), ("bursting", 0.05)] {
        let run = Run { factor: 1.0, ..Run::in_short_steps(Mpi::named("openmpi"), pattern, step, 20.0) };
        let (job, errors) = run.on_a_full_node();
        println!("{pattern} in steps of {step} ms is off by {errors:.3?}, of {} stated", job["disturbance"]);
        assert!(errors.iter().all(|error| Some(error.abs()) <= job["disturbance"].as_f64()), "{job:#}");
        assert_eq!(job["findings"], json!([]), "{job:#}");
    }
}

/// With the timing, the burst would take a third of each step.
#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn a_rank_leaves_its_own_timing_out() {
    let run = Run::in_short_steps(Mpi::named("openmpi"), "bursting", 0.05, 20.0);
    let (job, errors) = Run { ranks: 1, factor: 1.0, ..run }.on_a_full_node();
    println!("off by {errors:.3?}");
    // The program counts the loop around its calls as time in MPI.
    assert!(errors[0] <= 0.03 && job["in_mpi"].as_f64() > Some(0.0), "{errors:?} in {job:#}");
}

/// Each fourth run has steps of exactly the sampler's mean period.
#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn balanced_runs_have_no_finding() {
    let balanced = |seed| match seeded(seed, 1.0, 10.0) {
        run if seed % 32 < 8 => Run { step_milliseconds: 20.0, seed: 0, ..run },
        run => run,
    };
    let all = on_one_host((1..=RUNS).map(balanced));
    let found: Vec<_> = all.iter().filter(|(_, job, _)| job["findings"] != json!([])).collect();
    found.iter().for_each(|(run, job, _)| {
        println!("{} in {}: {} {}", run.arguments(), run.source, job["ranks"], job["findings"])
    });
    assert_eq!(found.len(), 0);
}
