//! The shim keeps arrays of requests between calls. Whatever a program does to them meanwhile, the books must be as it says.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Mpi, Site, eventually, is_thorough, test_each_family};

fn tags<'a>(calls: impl Iterator<Item = &'a Value>) -> Vec<u64> {
    let mut tags: Vec<u64> = calls.map(|call| call["tag"].as_u64().unwrap()).collect();
    tags.sort_unstable();
    tags
}

test_each_family!(the_books_follow_arrays_that_change, Mpi::newest());
fn the_books_follow_arrays_that_change(mpi: Mpi) {
    let (program, rounds) =
        (mpi.compile_with("programs/request_arrays.c", &["-g", "-pthread"]), if is_thorough() { 100 } else { 6 });
    for threads in ["1", "3"] {
        let site = Site::new();
        let mut job =
            crate::support::Job::start(site.monitored(&mpi, 1, &program).args([threads, &rounds.to_string(), threads]));
        for round in 0..rounds {
            let line = job.await_line(&format!("round {round}:"));
            let lists = line.split(';').map(|list| list.split_whitespace().map(|tag| tag.parse().unwrap()).collect());
            let lists: Vec<Vec<u64>> = lists.map(|tags: BTreeSet<u64>| Vec::from_iter(tags)).collect();
            let look = || {
                let task = site.tasks("-l").into_iter().find(|task| task["waits_for"].is_array())?;
                let active = task["requests"].as_array()?.iter().filter(|request| request["state"] != "inactive");
                Some([tags(task["waits_for"].as_array()?.iter()), tags(active)])
            };
            eventually(look, |seen| seen.as_ref().is_some_and(|seen| seen == &lists[..2]));
            let reply = site.mpitask("msg --json");
            let messages = &serde_json::from_str::<Value>(&reply.stdout).unwrap()["jobs"][0]["messages"];
            // Every message has its receive. Once tags have outgrown their table, it may be unknown which that is.
            let is_open = |message: &Value| message["tag"].is_null() && message["certain"] == false;
            let messages = messages.as_array().unwrap();
            let explains_the_doubt = |note: &str| !messages.is_empty() && note.contains('?');
            let is_right = messages.iter().all(is_open) && reply.stderr.lines().all(explains_the_doubt);
            // Which tags share a bucket depends on the threads' timing. The short run of one thread has none in doubt.
            let most_in_doubt = if threads == "1" && !is_thorough() { 0 } else { lists[2].len() };
            assert!(is_right && messages.len() <= most_in_doubt, "round {round}: {reply:#?}");
            job.go();
        }
    }
}
