//! What the keys and the mouse lead to.

use crossterm::event::{KeyCode, MouseButton, MouseEventKind};
use mpitask_model::synthetic::{half_finished, halo, missing_from_allreduce, ring, wildcards};
use mpitask_tui::{Effect, Focus, Settings};

use crate::support::{Top, developing_hang, look, real_hang, settings};

#[test]
fn the_guilty_line_is_on_the_first_screen_and_two_keys_away_in_full() {
    let mut top = Top::showing(real_hang());
    top.shows("▶ 20          MPI_Ssend(values")
        .press("\n\n")
        .shows("› source")
        .is_on("MPI_Ssend(values, 1, column, 1, 5, ring)");
    // The fault of a rank in a Wait is in the call that made the request.
    top.press("1j\n\n").is_on("MPI_Irecv(values, 4, MPI_INT, 0, 6,");
}

#[test]
fn one_key_follows_the_waiting_and_one_goes_back() {
    let mut top = Top::showing(look(ring(64)));
    top.press("w").shows("Ranks › rank 63 ─").press("ww").shows("rank 63 › rank 62 › rank 61 ─");
    top.press("\x1b").shows("rank 63 › rank 62 ─").press("bb").shows("[1 Ranks]");

    Top::showing(look(missing_from_allreduce(64))).press("jw").shows("Rank 0 waits for rank 21.");
    Top::showing(look(wildcards(64))).press("w").shows("Rank 0 waits for ranks 1-63.");
    Top::showing(developing_hang(64, 8)).press("w").shows("Rank 21 waits for no rank");
}

#[test]
fn rows_fold_and_unfold() {
    let mut top = Top::showing(look(missing_from_allreduce(64)));
    top.is_on("21/21").press("j").is_on("0-20,22-63 (63)").lacks("1/1 all");
    top.press(" j").is_on("0/0").press("G").is_on("63/63").press(" ").is_on("(63)").lacks("63/63");
    top.press("l").shows("1/1 all").press("h").lacks("1/1 all");
    top.press("u").lacks("(63)").is_on("0/0").press("g").is_on("21/21");
    Top::showing(look(ring(64))).is_on("0-63 (64) Recv rank-1 7");
}

#[test]
fn the_filter_takes_selectors_and_text() {
    let mut top = Top::showing(look(missing_from_allreduce(300)));
    for (filter, count) in [
        ("r4-6", 3),
        ("4-6,100", 4),
        ("n1", 128),
        ("n1 i0", 1),
        ("n2,i3", 1),
        ("MPI_Recv", 1),
        ("tag=7", 1),
        ("node0002", 44),
        ("n0 collective", 127),
        ("allreduce.c:11", 299),
        ("nonsense", 0),
    ] {
        top.press(&format!("/{filter}\n"))
            .shows(&format!(": {count} of 300 tasks"))
            .press("\x1b")
            .lacks("of 300 tasks");
    }
    top.press("/4-6,9\n").is_on("4-6,9 (4)").press("3").shows("collective (4)").lacks("to look at");

    let mut top = Top::new(Settings { filter: "r3".to_owned(), ..settings() }, 80, 24);
    top.hear([real_hang()])
        .is_on("3/3")
        .shows("Tag mismatch")
        .press("5")
        .shows("from rank 2 to rank 3")
        .lacks("Near miss");
}

#[test]
fn rows_are_sorted_by_each_column() {
    let mut top = Top::showing(developing_hang(64, 19));
    top.hear([developing_hang(64, 20)]).press("u").is_on("21/21");
    top.press("s").is_on("0/0").press("r").is_on("63/63");
    top.press("s").shows("FUNCTION▲").is_on("Allreduce").press("r").is_on("Recv");
    top.press("s").shows("TIME▼").is_on("15.0s").press("r").is_on("9.0s");
    top.press("s").shows("Order: call rate").press("s").shows("Order: time in MPI").press("sss").is_on("21/21");
}

#[test]
fn the_mouse_does_what_the_keys_do() {
    let mut top = Top::showing(look(missing_from_allreduce(64)));
    top.click("(63)").is_on("(63)").click("(63)").click("5/5").click("5/5").shows("› rank 5");
    top.click("c comm").shows("INTRACOMM").mouse(MouseEventKind::Down(MouseButton::Right), 0, 0).lacks("INTRACOMM");
    top.click("Ranks ›").mouse(MouseEventKind::ScrollDown, 0, 9).is_on("8/8").lacks("(63)");
    top.click("TASK").shows("TASK (G/L)▲").click("3 Map").click("40:c").is_on("40:c").click("40:c").shows("› rank 40");
}

#[test]
fn the_map_and_the_collectives_are_walked_in_two_dimensions() {
    let mut top = Top::showing(look(missing_from_allreduce(64)));
    top.press("3").is_on("21:!").press("jl").is_on("30:c").press("kkh").is_on("13:c");
    top.press("6").is_on("not entered").press("l\n").shows("Collectives › rank 0");
}

#[test]
fn a_message_that_is_only_early_is_no_near_miss() {
    let mut top = Top::showing(look(halo(512)));
    assert_eq!(top.resize(100, 200).press("5").shows("tag 99").text().matches("Near miss").count(), 1);
}

#[test]
fn the_job_that_hangs_is_shown_first_and_another_can_be_chosen() {
    let mut top = Top::new(settings(), 80, 24);
    assert_eq!(top.model.focus(), Focus::All);
    top.hear([developing_hang(8, 0), look(ring(8))]).shows("DEADLOCK  in ring");
    let first = top.model.focus();
    assert_eq!(top.press("J").is_on("ring").model.focus(), Focus::All);
    top.click("PROGRESSING").press("\n").shows("PROGRESSING  allreduce");
    assert!(![first, Focus::All].contains(&top.model.focus()));
}

#[test]
fn saving_takes_the_sample_that_is_shown() {
    let mut top = Top::showing(developing_hang(8, 0));
    top.hear([developing_hang(8, 1)]).press("[S").shows("Save as: mpitask-");
    let Some(Effect::Save(sample, path)) = top.press("x").key(KeyCode::Enter) else { panic!("nothing is saved") };
    assert_eq!(sample.saved().nodes, developing_hang(8, 0).nodes);
    assert!(path.to_str().unwrap().ends_with(".jsonx"));
    assert!(top.press("S\x1b").key(KeyCode::Enter).is_none());
}

#[test]
fn a_tag_is_matched_whole_and_also_in_the_requests_of_a_waitall() {
    let mut top = Top::showing(look(halo(64)));
    top.press("/tag=99\n").shows(": 1 of 64").press("\x1b/tag=9\n").shows(": 0 of 64").shows("No rank passes");
    top.press("7").shows("No rank passes");
}

#[test]
fn keys_of_the_table_do_not_lose_the_way_back() {
    let mut top = Top::showing(real_hang());
    top.press("wsru").shows("Ranks › rank 1").shows("for the table").press("/\n\x1b").shows("Ranks › rank 1 ─");
}

#[test]
fn a_rank_in_finalize_leads_to_no_victim_and_keeps_its_numbers() {
    Top::showing(look(half_finished(10_000)))
        .is_on("5000-9999 (5000)")
        .press("w")
        .shows("Rank 5000 waits for no rank.");
}

#[test]
fn a_rank_that_waits_for_one_that_was_not_heard_from_says_so() {
    let mut nodes = ring(4);
    nodes[0].snapshot.processes.pop();
    let mut top = Top::showing(look(nodes));
    top.press("uw").shows("waits for a rank that was not heard from").press("4").shows("unknown ranks");
}
