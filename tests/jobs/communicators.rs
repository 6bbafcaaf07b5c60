//! `-c`, for each way of making a communicator.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Job, Mpi, Site, line_of, squeezed};

const SOURCE: &str = "programs/communicators.c";

fn origin(function: &str, marker: &str) -> String {
    format!("ORIGIN: {function} at communicators.c:{}", line_of(SOURCE, marker))
}

/// Each step of the program, and rank 1's block of `-c` after its TASK line.
fn steps() -> Vec<(Vec<&'static str>, String)> {
    let whole = |label| vec![label, "SIZE: 4", "GROUP: 0 1 2 3"];
    let with = |mut lines: Vec<&'static str>, more: &[&'static str]| {
        lines.extend(more);
        lines
    };
    let grid = ["TOPOLOGY: cartesian 2 x 2", "PERIODIC: (yes, no)", "COORDINATES: (0, 1)"];
    let inter = ["LOCAL SIZE: 1", "LOCAL GROUP: 1", "REMOTE GROUP: 3 2 0", "REMOTE SIZE: 3"];
    let made = |function: &str| origin(function, &format!("{function}("));
    vec![
        (vec!["INTRACOMM: odd\\nhalf", "SIZE: 2", "GROUP: 3 1"], origin("MPI_Comm_split", "rank % 2")),
        (vec!["INTRACOMM: <n>", "SIZE: 2", "GROUP: 3 1"], made("MPI_Comm_idup")),
        (with(whole("INTRACOMM: <n>"), &grid), made("MPI_Cart_create")),
        (with(whole("INTRACOMM: <n>"), &grid), origin("MPI_Comm_dup", "MPI_Comm_dup(grid")),
        (
            vec![
                "INTRACOMM: <n>",
                "SIZE: 2",
                "GROUP: 1 3",
                "TOPOLOGY: cartesian 2",
                "PERIODIC: (yes)",
                "COORDINATES: (0)",
            ],
            made("MPI_Cart_sub"),
        ),
        (
            with(whole("INTRACOMM: <n>"), &["TOPOLOGY: graph of 4 nodes and 6 edges", "NEIGHBORS: 0 2"]),
            made("MPI_Graph_create"),
        ),
        (
            with(whole("INTRACOMM: <n>"), &["TOPOLOGY: distributed graph", "SOURCES: 0", "DESTINATIONS: 2"]),
            made("MPI_Dist_graph_create_adjacent"),
        ),
        (with(vec!["INTERCOMM: bridge"], &inter), made("MPI_Intercomm_create")),
        (with(vec!["INTERCOMM: <n>"], &inter), origin("MPI_Comm_dup", "MPI_Comm_dup(bridge")),
        (vec!["INTRACOMM: <n>", "SIZE: 4", "GROUP: 3 2 0 1"], made("MPI_Intercomm_merge")),
        (vec!["INTRACOMM: <n>", "SIZE: 4", "GROUP: 2 0 3 1"], made("MPI_Comm_create_group")),
        (whole("INTRACOMM: <n>"), origin("MPI_Comm_dup", "after a split")),
    ]
}

fn check(mpi: &Mpi, group_limit: &str) {
    let site = Site::new();
    let mut job = Job::start(site.monitored(mpi, 4, &mpi.compile(SOURCE)).env("MPITASK_GROUP_LIMIT", group_limit));
    let mut ids_so_far = Vec::new();
    for (step, (lines, origin)) in steps().into_iter().enumerate() {
        let is_at_step = |tasks: &Vec<serde_json::Value>| tasks.iter().filter(|task| task["tag"] == step).count() == 4;
        let tasks = crate::support::eventually(|| site.tasks("-c"), is_at_step);
        let block = squeezed(&site.view("-c r1"));
        assert_eq!(block[1..block.len() - 2], lines, "step {step}");
        assert_eq!(block[block.len() - 2], origin);

        // Members, and only they, agree on the id, and no earlier communicator had it.
        let own = &tasks[1]["communicator"];
        let members =
            [&own["group"], &own["remote_group"]].map(|group| group.as_array().cloned().unwrap_or_default()).concat();
        for task in &tasks {
            assert_eq!(task["communicator"]["id"] == own["id"], members.contains(&task["rank"]), "step {step}");
        }
        assert!(!ids_so_far.contains(&own["id"]));
        ids_so_far.push(own["id"].clone());
        job.go();
    }
    assert_eq!(job.finish().status, Some(0));
}

#[test]
fn every_constructor_is_described() {
    Mpi::newest().for_each(|mpi| check(&mpi, ""));
}

#[test]
fn groups_too_large_to_look_up_are_rebuilt_from_their_members() {
    Mpi::both().for_each(|mpi| check(&mpi, "0"));
}

#[test]
fn a_group_of_over_64_prints_as_ranges() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let _job = site.start(&mpi, 65, "programs/sleepers.c", &[]);
    crate::support::eventually(|| site.view("-c r0"), |block| block.contains("GROUP:\t\t0-64\n"));
    assert!(site.view("-c -gps r0").contains("GROUP:\t\tn0,i0-64\n"));
}

#[test]
fn members_agree_on_ids_and_no_two_communicators_share_one() {
    let site = Site::new();
    // Two ranks make thousands of communicators, which naps would drag out.
    let mpi = Mpi::open_mpi().spinning();
    let mut command = site.monitored(&mpi, 19, &mpi.compile("programs/alike.c"));
    // No group is kept, as in a large job.
    let job = Job::start(command.env("MPITASK_GROUP_LIMIT", "2"));
    job.await_output("ready");
    let mut members = BTreeMap::new();
    for request in site.tasks("-l").iter().flat_map(|task| task["requests"].as_array().unwrap()) {
        *members.entry((request["tag"].as_u64().unwrap(), request["comm"].to_string())).or_insert(0) += 1;
    }
    let labels: BTreeSet<&String> = members.keys().map(|(_, label)| label).collect();
    let sizes: Vec<i32> = members.values().copied().collect();
    assert_eq!((labels.len(), sizes), (7, vec![18, 18, 18, 3, 19, 19, 19]), "{members:#?}");
}
