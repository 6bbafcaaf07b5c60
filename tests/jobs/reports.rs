//! The forms that `why` prints a diagnosis in.

use std::fs::{self, File};
use std::io::BufWriter;

use mpitask_model::synthetic::{self, SHAPES};
use mpitask_protocol::saved::Saved;

use crate::support::{Site, is_thorough, repository};

#[test]
fn a_report_on_10_000_ranks_fits_one_screen() {
    let site = Site::new();
    for (name, shape) in SHAPES.into_iter().filter(|(name, _)| is_thorough() || *name == "missing_from_allreduce") {
        let nodes = shape(10_000);
        let saved = Saved::new(String::new(), nodes.as_slice().into(), Vec::new(), synthetic::sources(&nodes));
        serde_json::to_writer(BufWriter::new(File::create(site.scratch.path().join(name)).unwrap()), &saved).unwrap();
        let report = site.mpitask(&format!("why --from {name}")).stdout;
        println!("{report}");
        assert!(report.starts_with("DEADLOCK") && report.contains("(10000 ranks"));
        assert!(report.lines().map(|line| line.len().div_ceil(80).max(1)).sum::<usize>() < 24);
        if name == "missing_from_allreduce" {
            let culprit = synthetic::culprit(10_000);
            assert!(report.contains(&format!("0-{},{}-9999", culprit - 1, culprit + 1)));
        }
    }
}

fn site_with_saved_hang() -> Site {
    let site = Site::new();
    fs::copy(repository("tests/saved/format-1.json"), site.scratch.path().join("hang.json")).unwrap();
    site
}

#[test]
fn the_graph_folds_ranks_and_points_to_those_that_they_wait_for() {
    let reply = site_with_saved_hang().mpitask("why --dot --from hang.json");
    assert_eq!(reply.status, Some(3));
    let pairs = |pattern: &str| -> Vec<[&str; 2]> {
        regex::Regex::new(pattern).unwrap().captures_iter(&reply.stdout).map(|found| found.extract().1).collect()
    };
    let labels = pairs(r#""(\S+)" \[label="ranks? ([\d-]+)"#);
    let ranks = |vertex| labels.iter().find(|[name, _]| *name == vertex).unwrap()[1];
    let edges: Vec<_> = pairs(r#""(\S+)" -> "(\S+)""#).into_iter().map(|edge| edge.map(ranks)).collect();
    assert_eq!(edges, [["0", "1"], ["1", "0"], ["2-3", "0"], ["2-3", "1"]]);
}

#[test]
fn a_selector_narrows_the_report_and_not_the_analysis() {
    let site = site_with_saved_hang();
    let answer = site.why("--from hang.json r3");
    assert_eq!((&answer["verdict"], &answer["findings"][0]["kind"]), (&"deadlock".into(), &"tag-mismatch".into()));
    assert_eq!(site.mpitask("why --from hang.json r9").status, Some(3));
    assert!(
        site.mpitask("why --from hang.json r3")
            .stdout
            .contains("Rank 3 waits in MPI_Allreduce (saved.c:29) for ranks 0-1")
    );
}
