//! Memory stays flat, and answers right, under programs that never stop making things.

use std::process::Command;

use crate::books::{SOURCE, play};
use crate::support::{Job, MPITASK, Mpi, Site, eventually, squeezed, test_each_family};

fn kibibytes(job: &Job, when: &str) -> i64 {
    job.await_line(&format!("KiB {when} ")).parse().unwrap()
}

fn stays_flat_and_right(scene: &str) {
    let site = Site::new();
    let job = play(&site, &Mpi::any(), scene);
    let growth = -kibibytes(&job, "early") + kibibytes(&job, "late");
    assert!(growth < 512, "grew by {growth} KiB");
    let reply = site.mpitask("msg");
    let mut rows: Vec<_> =
        squeezed(&reply.stdout)[1..].iter().map(|row| row.rsplit_once(' ').unwrap().0.to_owned()).collect();
    rows.sort();
    assert_eq!(rows, ["0/0 0/0 20000000 WORLD 1 INT", "0/0 0/0 20000061 WORLD 2 INT", "0/0 0/0 7 last 3 INT"]);
    assert_eq!(reply.stderr, "");
}

#[test]
fn ten_million_tags() {
    stays_flat_and_right("many_tags");
}

#[test]
fn a_million_communicators_and_datatypes() {
    stays_flat_and_right("many_objects");
}

#[test]
fn the_channels_of_freed_communicators_do_not_pile_up() {
    stays_flat_and_right("many_halos");
}

test_each_family!(a_hundred_thousand_requests, Mpi::newest());
fn a_hundred_thousand_requests(mpi: Mpi) {
    let site = Site::new();
    let _job = play(&site, &mpi, "many_requests");
    site.await_rows(&["0/0 books Waitall", "1 books <running>"]);
    let reply = eventually(|| site.mpitask("-l r0"), |reply| reply.stdout.contains("and 99958 more"));
    assert!(squeezed(&reply.stdout)[2].starts_with("waits for Irecv from 1/1 tag 10, "), "{reply:#?}");
    assert_eq!((reply.stdout.matches("matched: ").count(), reply.stderr.as_str()), (10, ""));
}

test_each_family!(a_usual_rank_adds_at_most_2_mib, Mpi::newest());
fn a_usual_rank_adds_at_most_2_mib(mpi: Mpi) {
    let site = Site::new();
    let program = mpi.compile_with(SOURCE, &["-g", "-pthread"]);
    // How many pages of its libraries a process maps varies by some 300 KiB between launches.
    let samples = [(); 9].map(|()| {
        let bare = kibibytes(&Job::start(site.mpiexec(&mpi, 2).arg(&program).arg("usual")), "late");
        kibibytes(&play(&site, &mpi, "usual"), "late") - bare
    });
    let added = samples.iter().sum::<i64>() / samples.len() as i64;
    println!("adds {added} KiB");
    assert!(added <= 2048, "adds {added} KiB");
}

test_each_family!(a_usual_rank_maps_at_most_16_mib, Mpi::both());
/// What is mapped counts against `ulimit -v`, and `mlockall` makes it resident.
fn a_usual_rank_maps_at_most_16_mib(mpi: Mpi) {
    const RANKS: usize = 3;
    let (site, program) = (Site::new(), mpi.compile("programs/address_space.c"));
    // glibc reserves 64 MiB for each arena, and how many it makes depends on the timing of threads.
    let start = |command: &mut Command| Job::start(command.env("MALLOC_ARENA_MAX", "1"));
    let bare = kibibytes(&start(site.mpiexec(&mpi, RANKS).arg(&program)), "mapped");
    // The daemon inherits the limit, and has all the ranks' regions to map.
    let limited = format!("ulimit -v {} && exec \"$@\"", bare + (64 << 10));
    let job = start(site.mpiexec(&mpi, RANKS).args(["sh", "-c", &limited, "sh", MPITASK, "run"]).arg(&program));
    let added = kibibytes(&job, "mapped") - bare;
    println!("maps {added} KiB more");
    assert!(added <= 16 << 10, "maps {added} KiB more");
    let answer = eventually(|| site.why(""), |answer| answer["verdict"] == "waiting");
    assert_eq!(answer["findings"][0]["ranks"], serde_json::json!([0]));
    assert_eq!(site.mpitask("").stderr, "");
}
