//! Jobs whose ranks all differ, so that daemons leave out most histories until they are asked for.

use mpitask_model::daemons::Daemons;
use mpitask_model::large::{self, RANKS_PER_NODE};
use mpitask_model::synthetic::PROGRAMS;
use mpitask_statedir::StateDirectory;
use serde_json::Value;

use crate::support::{Site, Terminal, eventually};

/// Serves the first node of a ring of so many ranks.
fn serve_ring(site: &Site, size: u32) -> Daemons {
    let ((_, ring, steps), directory) = (PROGRAMS[0], StateDirectory::at(&site.state).unwrap());
    let daemons = Daemons::start(&directory, vec![large::node(&large::with_own_counts(ring(size, steps)), 0)]).unwrap();
    eventually(|| directory.listings().unwrap(), |all| all.iter().any(|it| it.ranks.len() == RANKS_PER_NODE as usize));
    daemons
}

fn history_of_last_rank(site: &Site, words: &str) -> Value {
    let history = site.tasks(&format!("{words} --history r{}", RANKS_PER_NODE - 1))[0]["history"].take();
    assert!(history.as_array().unwrap().len() > 60, "{history}");
    history
}

#[test]
fn watch_reports_what_why_does_and_saves_all_histories() {
    let site = Site::new();
    let _daemons = serve_ring(&site, RANKS_PER_NODE);
    let why = site.mpitask("why").stdout;
    assert!(why.starts_with("DEADLOCK in ring (256 ranks"), "{why}");
    for words in ["watch", "watch --save hang.json"] {
        let reply = site.mpitask(words);
        assert!(reply.stderr.contains(why.split("\n\n").nth(1).unwrap()), "{reply:#?}");
    }
    assert_eq!(history_of_last_rank(&site, "--from hang.json"), history_of_last_rank(&site, ""));
}

#[test]
fn top_fetches_the_history_that_it_shows_and_all_before_it_saves() {
    let site = Site::new();
    let _daemons = serve_ring(&site, 100 * RANKS_PER_NODE);
    let top = Terminal::top(&site, "--interval 0.2 r200");
    top.await_text("200/200").press("p").await_text("PAUSED").press("\r").await_text("not in this sample");
    top.press("p").await_text("Sendrecv").press("S\x15large.json\r").await_text("Saved;");
    assert_eq!(history_of_last_rank(&site, "--from large.json"), history_of_last_rank(&site, ""));
}
