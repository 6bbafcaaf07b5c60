//! The classic views against LAM/MPI's own output; see `tests/lam/README.md`.

use std::collections::BTreeSet;
use std::fs;

use regex::{Captures, Regex};

use crate::support::{Case, Mpi, Site, eventually, repository};

/// Hides the numbers in `<n>` without moving any column, and drops trailing spaces.
fn comparable(text: &str) -> String {
    let label = Regex::new(r"<[0-9]+>(\*?)( *)").unwrap();
    let hide = |found: &Captures| format!("{:1$}", format!("<n>{}", &found[1]), found[0].len());
    label.replace_all(text, hide).lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn expected(program: &str, view: &str) -> Option<String> {
    let read = |folder| fs::read_to_string(repository(&format!("tests/lam/{folder}/{program}.{view}.txt"))).ok();
    let from_0 = |text: String| {
        // In a table, the space that a shorter index saves goes to the end of its cell.
        let cell = if view == "gps" { r"n0,i([0-9]+)([!-~]*(?: [a-z][!-~]*)?)" } else { r"n0,i([0-9]+)()" };
        let padding = if view == "gps" { " " } else { "" };
        let renumber =
            |found: &Captures| format!("n0,i{}{}{padding}", found[1].parse::<u32>().unwrap() - 11, &found[2]);
        Regex::new(cell).unwrap().replace_all(&text, renumber).into_owned()
    };
    read("corrected").or_else(|| read("recorded").map(from_0)).map(|text| comparable(&text))
}

/// Each block starts with exactly LAM's lines, and whatever follows them starts with a title of ours.
fn assert_blocks(ours: &str, lams: &str) {
    let blocks = |text: &str| text.split_terminator("\n\n").map(|block| format!("{block}\n")).collect::<Vec<_>>();
    let added = Regex::new("^($|SIZE:|REMOTE SIZE:|KIND:|TOPOLOGY:|ORIGIN:|COLLECTIVES:|EPOCH:|UNFLUSHED:)").unwrap();
    assert_eq!(blocks(ours).len(), blocks(lams).len(), "{ours}");
    for (ours, lams) in blocks(ours).iter().zip(blocks(lams)) {
        assert!(ours.strip_prefix(&lams).is_some_and(|rest| added.is_match(rest)), "ours:\n{ours}\nLAM's:\n{lams}");
    }
}

/// How many different labels the table must have. LAM gives different objects the same one.
fn distinct_labels(program: &str) -> usize {
    match program {
        "cart" | "dup" | "intercomm" => 1,
        "lossy" | "split" | "window" => 2,
        "construct" | "nested" | "rooted" => 5,
        "types" => 6,
        "unrooted" => 7,
        _ => 0,
    }
}

fn looks_as_in_lam(case: &Case, mpi: &Mpi) {
    let (site, program) = (Site::new(), case.name.trim_end_matches(".c"));
    let label = Regex::new(r"<[0-9]+>").unwrap();
    let _job = site.start(mpi, case.ranks(), &format!("lam/programs/{program}.c"), &[]);
    let table = expected(program, "table").unwrap();
    // A rank can pass through a state that looks like its last.
    let has_settled = || site.tasks("").iter().all(|task| task["seconds"].as_f64().is_none_or(|time| time >= 0.1));
    let (ours, _) =
        eventually(|| (site.view(""), has_settled()), |(ours, settled)| *settled && comparable(ours) == table);
    let labels: BTreeSet<_> = label.find_iter(&ours).map(|label| label.as_str()).collect();
    assert_eq!(labels.len(), distinct_labels(program), "{ours}");

    assert_eq!(comparable(&site.view("-gps")), expected(program, "gps").unwrap());
    for (view, flags) in [("c", "-c"), ("d", "-d"), ("c-gps", "-c -gps"), ("d-gps", "-gps -d")] {
        if let Some(lams) = expected(program, view) {
            assert_blocks(&comparable(&site.view(flags)), &lams);
        }
    }
    for (view, words) in [("msg", "msg"), ("msg-gps", "msg -gps")] {
        if let Some(lams) = expected(program, view) {
            assert_eq!(comparable(&site.view(words)), lams);
        }
    }
    assert_eq!(site.mpitask("").stderr, "");
}

mpitask_cases::test_each_lam_program!(looks_as_in_lam);
