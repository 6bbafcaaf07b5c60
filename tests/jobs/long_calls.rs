//! A call is allowed time for all the data that it moves, however its arguments state that.

use serde_json::Value;

use crate::support::{Mpi, Site, eventually};

fn assert_given_time(mpi: &Mpi, way: &str) {
    let site = Site::new();
    let job = site.start(mpi, 2, "programs/slow_copy.c", &[way]);
    job.await_output("copying");
    let answer = eventually(|| site.why("--stall 1"), |answer| answer["verdict"] != "progressing");
    let has_reason = answer["reason"].to_string().contains("has 200.0 MiB in matched calls");
    assert!(answer["verdict"] == "waiting" && has_reason, "{answer:#}");
}

#[test]
fn a_collective_with_a_count_for_each_member() {
    Mpi::both().for_each(|mpi| assert_given_time(&mpi, "alltoallv"));
}

#[test]
fn a_partitioned_receive() {
    assert_given_time(&Mpi::wheel("mpich5"), "partitions");
}

#[test]
#[ignore = "needs Debian's Open MPI"]
fn a_target_whose_origin_has_completed() {
    assert_given_time(&Mpi::named("openmpi"), "epoch");
}

#[test]
fn the_counts_of_all_members_are_summed() {
    let expected = [
        ("MPI_Alltoall", [6, 6, 6]),
        ("MPI_Allgatherv", [6, 6, 6]),
        ("MPI_Alltoallv", [3, 6, 9]),
        ("MPI_Ialltoallw", [6, 6, 6]),
        ("MPI_Gatherv", [0, 6, 0]),
        ("MPI_Scatter", [12, 0, 0]),
        ("MPI_Reduce_scatter", [7, 7, 7]),
        ("MPI_Neighbor_alltoallv", [10, 10, 10]),
        ("MPI_Allgather", [2, 1, 1]),
    ];
    for mpi in Mpi::both() {
        let site = Site::new();
        let _job = site.start(&mpi, 3, "programs/shares.c", &[]);
        site.await_all_in(3, "MPI_Probe");
        site.view("save saved.json");
        let saved: Value =
            serde_json::from_slice(&std::fs::read(site.scratch.path().join("saved.json")).unwrap()).unwrap();
        for (function, sizes) in expected {
            let kibibytes = |rank: usize| {
                let history =
                    saved["nodes"][0]["snapshot"]["processes"][rank]["books"]["threads"][0]["history"].as_array();
                let past = history.unwrap().iter().find(|past| past["call"]["function"] == function).unwrap();
                past["call"]["detail"]["Collective"]["kibibytes"].as_u64().unwrap_or(0)
            };
            assert_eq!([0, 1, 2].map(kibibytes), sizes, "{function}");
        }
    }
}
