//! `mpitask traffic` on one host. `cluster/machines.rs` has the files for congestion analysis.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Job, Mpi, Site, Terminal, repository, squeezed, test_each_family};

fn flows(site: &Site, words: &str) -> Value {
    let flow = |flow: &Value| json!([flow["source"], flow["destination"], flow["messages"], flow["bytes"]]);
    site.json(&format!("traffic {words}"))["jobs"][0]["flows"].as_array().unwrap().iter().map(flow).collect()
}

test_each_family!(every_way_to_send_is_counted_to_the_byte, Mpi::newest());
fn every_way_to_send_is_counted_to_the_byte(mpi: Mpi) {
    let site = Site::new();
    let job = site.start(&mpi, 2, "programs/flows.c", &[]);
    job.await_output("ready");
    assert_eq!(flows(&site, ""), json!([[0, 1, 1602, 4000], [1, 0, 6003, 6024]]));
}

#[test]
fn the_table_selectors_saved_files_and_top_agree() {
    let (site, mpi) = (Site::new(), Mpi::wheel("openmpi5"));
    let job = site.start(&mpi, 3, "programs/flows.c", &[]);
    job.await_output("ready");
    let table = squeezed(&site.view("traffic"));
    assert_eq!(table[0], "flows: 9.8 KiB in 7605 messages, point to point");
    assert_eq!(table[3..6], ["2 0 6003 5.9 KiB", "0 2 1500 2.9 KiB", "0 1 102 1000 B"]);
    assert!(table[8].starts_with("n0 ") && table[8].ends_with(" 7605 9.8 KiB"), "{table:?}");
    assert_eq!(flows(&site, "r1"), json!([[0, 1, 102, 1000]]));

    let top = Terminal::top(&site, "");
    top.await_text("8 Traffic")
        .press("8")
        .await_text("2 █ 5.9K")
        .await_text("rank 2 to rank 0: 5.9 KiB in 6003 messages");
    site.view("save flows.json");
    drop((top, job));
    assert_eq!(squeezed(&site.view("traffic --from flows.json")), table);
}

#[test]
fn what_went_on_large_communicators_that_are_freed_is_in_no_flow() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let job = Job::start(site.monitored(&mpi, 2, &mpi.compile("programs/flows.c")).env("MPITASK_GROUP_LIMIT", "1"));
    job.await_output("ready");
    let (all, reply) = (flows(&site, ""), site.mpitask("traffic"));
    assert!(all[2][1].is_null() && reply.stderr.contains("are in no flow"), "{all} {reply:#?}");
    assert_eq!(all[0][3].as_u64().unwrap() + all[2][3].as_u64().unwrap(), 4000);
}

#[test]
fn a_file_from_before_bytes_were_counted_says_so() {
    let site = Site::new();
    fs::copy(repository("tests/saved/format-1.json"), site.scratch.path().join("old.json")).unwrap();
    assert!(site.mpitask("traffic --from old.json").stderr.contains("what ranks 0-3 sent is not known"));
    assert!(site.mpitask("stack --from old.json").stderr.contains("no stack of ranks 0-3 was kept"));
    let reply = site.mpitask("traffic --from old.json --schedule s --order o");
    assert!(reply.status == Some(1) && !site.scratch.path().join("o").exists(), "{reply:#?}");
}
