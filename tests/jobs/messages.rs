//! `mpitask msg`, against what the programs know that they left unreceived.

use std::collections::BTreeMap;

use crate::support::{Mpi, Site, eventually, line_of, squeezed, test_each_family};

/// For each envelope, its messages in order.
fn by_envelope<'a>(messages: impl Iterator<Item = &'a str>) -> BTreeMap<String, Vec<String>> {
    let mut queues: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (envelope, data) in messages.map(|message| message.split_once('=').unwrap()) {
        queues.entry(envelope.to_owned()).or_default().push(data.to_owned());
    }
    queues
}

fn listed(site: &Site) -> Vec<String> {
    let document = site.json("msg");
    let copies = |message: &serde_json::Value| {
        assert_eq!(message["certain"], true, "{message}");
        let [source, dest, comm, tag, count, datatype] = ["source", "dest", "comm", "tag", "count", "datatype"]
            .map(|field| message[field].to_string().replace('"', ""));
        vec![format!("{source}>{dest},{comm},{tag}={count}x{datatype}"); message["copies"].as_u64().unwrap() as usize]
    };
    document["jobs"][0]["messages"].as_array().unwrap().iter().flat_map(copies).collect()
}

#[test]
fn random_traffic_leaves_exactly_what_is_listed() {
    for (mpi, first_seed) in Mpi::newest().zip((0..).step_by(2)) {
        for (seed, tags_used_up) in [(first_seed, "0"), (first_seed + 1, "20000")] {
            let site = Site::new();
            let job = site.start(&mpi, 2, "programs/traffic.c", &[&seed.to_string(), tags_used_up]);
            let left = job.await_line("left:");
            assert!(left.split_whitespace().count() > 20);
            site.await_rows(&["0 traffic <running>", "1 traffic <running>"]);
            assert_eq!(
                by_envelope(listed(&site).iter().map(String::as_str)),
                by_envelope(left.split_whitespace()),
                "seed {seed}"
            );
            assert_eq!(site.mpitask("msg").stderr, "");
        }
    }
}

test_each_family!(posted_wildcards_take_what_they_must_and_cast_doubt_on_the_rest, Mpi::newest());
fn posted_wildcards_take_what_they_must_and_cast_doubt_on_the_rest(mpi: Mpi) {
    let source = "programs/wildcards.c";
    let expected = [
        "1/1 0/0 1 WORLD 1 INT n0,#0?",
        "1/1 0/0 3 WORLD 1 INT n0,#1",
        "1/1 0/0 8 ordered 1 INT n0,#2",
        "2/2 0/0 1 WORLD 1 INT n0,#3?",
        "2/2 0/0 3 WORLD 1 INT n0,#4",
        "2/2 1/1 5 WORLD 1 INT n0,#5-24",
    ];
    let site = Site::new();
    let _job = site.start(&mpi, 3, source, &[]);
    eventually(|| squeezed(&site.view("msg")), |rows| rows[1..] == expected);
    assert!(site.mpitask("msg").stderr.contains("may have taken"));
    let to_rank_1 =
        format!("2/2 1/1 5 WORLD 1 INT n0,#0-19 Send wildcards.c:{}", line_of(source, "1, 5, MPI_COMM_WORLD"));
    assert_eq!(squeezed(&site.view("msg -l r1"))[1..], [to_rank_1]);
}

test_each_family!(repeated_transfers_follow_reused_handles_and_failures, Mpi::newest());
fn repeated_transfers_follow_reused_handles_and_failures(mpi: Mpi) {
    let source = "programs/routes.c";
    let site = Site::new();
    let job = site.start(&mpi, 1, source, &[]);
    let said = job.await_line("failures ");
    assert!(said == "2, reused 2" || said == "2, reused 1" && !mpi.is_open_mpi(), "{said}");
    site.await_rows(&["0/0 routes Recv 0/0 7 WORLD 4 INT"]);
    assert_eq!(site.tasks("")[0]["line"], line_of(source, "// hangs"));
    let mut left = listed(&site);
    left.sort();
    assert_eq!(left, ["0>0,SELF,1=1xfive", "0>0,WORLD,1=3xMPI_INT", "0>0,second,1=1xMPI_INT"]);
    assert_eq!(site.json("traffic")["jobs"][0]["bytes"], 4 * (6 + 3 * 2 + 3 * 5 + 3 + 5 + 6));
}
