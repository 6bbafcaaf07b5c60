//! The shim's shortcuts against its general path. Calls by their `PMPI_` names take no shortcut, so the same calls by
//! both names must leave the same books.

use std::fs;

use serde_json::Value;

use crate::support::{Job, Mpi, Site, eventually, test_each_family};

const SEED: &str = "1";
/// The history holds most of a round's calls, and the other books hold the effects of all.
const ROUNDS: usize = 20;

/// All that the only rank has recorded, without what differs between any two launches.
fn books(site: &Site, file: &str) -> Value {
    site.view(&format!("save {file}"));
    let mut saved: Value = serde_json::from_slice(&fs::read(site.scratch.path().join(file)).unwrap()).unwrap();
    let mut books = saved["nodes"][0]["snapshot"]["processes"][0]["books"].take();
    books["modules"].take();
    books["profile"].take();
    for thread in books["threads"].as_array_mut().unwrap() {
        thread["tid"].take();
        thread["seconds"].take();
    }
    books
}

/// The books after each round, and then in the last call, which hangs.
fn play(mpi: &Mpi, names: &str) -> Vec<Value> {
    let site = Site::new();
    // At a fixed address, the program has the same sites in each launch.
    let program = mpi.compile_with("programs/shortcuts.c", &["-g", "-pthread", "-no-pie"]);
    let mut job = Job::start(site.monitored(mpi, 1, &program).args([names, SEED, &ROUNDS.to_string()]));
    let mut seen = Vec::new();
    for round in 0..ROUNDS {
        job.await_output(&format!("round {round}."));
        if round == 0 {
            eventually(|| site.tasks(""), |tasks| tasks.len() == 1);
        }
        seen.push(books(&site, &format!("{round}.json")));
        job.go();
    }
    job.await_output("hangs");
    site.await_all_in(1, "MPI_Waitall");
    seen.push(books(&site, "last.json"));
    seen
}

/// The innermost part in which two values differ, and the way to it.
fn difference(first: &Value, second: &Value) -> Option<String> {
    let within = match (first, second) {
        (Value::Object(first), Value::Object(second)) => {
            first.iter().find_map(|(key, value)| Some(format!(".{key}{}", difference(value, second.get(key)?)?)))
        }
        (Value::Array(first), Value::Array(second)) => {
            first.iter().zip(second).zip(0..).find_map(|((a, b), at)| Some(format!("[{at}]{}", difference(a, b)?)))
        }
        _ => None,
    };
    within.or_else(|| (first != second).then(|| format!(": {first} against {second}")))
}

test_each_family!(shortcuts_leave_the_same_books_as_the_general_path, Mpi::both());
fn shortcuts_leave_the_same_books_as_the_general_path(mpi: Mpi) {
    let (short, general) = (play(&mpi, "MPI"), play(&mpi, "PMPI"));
    for (round, (short, general)) in short.iter().zip(&general).enumerate() {
        assert_eq!(difference(short, general), None, "after round {round}");
    }
    let last = &general[ROUNDS];
    for book in [&last["channels"], &last["requests"], &last["traffic"], &last["threads"][0]["history"]] {
        assert!(book.as_array().is_some_and(|entries| !entries.is_empty()), "{last}");
    }
    assert_eq!(last["threads"][0]["requests"].as_array().map(Vec::len), Some(3), "{last}");
    assert_eq!(last["losses"], serde_json::json!({}));
}
