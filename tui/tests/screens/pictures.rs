//! A snapshot of each screen.

use insta::assert_snapshot;
use mpitask_model::profiled::one_slow_rank;
use mpitask_model::synthetic::{half_finished, halo, missing_from_allreduce, ring};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::traffic::{Destination, Volume};
use mpitask_tui::Settings;

use crate::support::{Top, developing_hang, look, real_hang, settings};

#[test]
fn each_screen_of_a_small_job() {
    for (name, keys) in [
        ("ranks", ""),
        ("why", "2"),
        ("map", "3"),
        ("graph", "4"),
        ("messages", "5"),
        ("collectives", "6"),
        ("rank", "j\n"),
        ("rank_with_epoch", "jj\n"),
        ("communicator", "c"),
        ("datatype", "d"),
        ("source", "v"),
        ("help", "?"),
    ] {
        assert_snapshot!(name, Top::showing(real_hang()).press(keys).text());
    }
}

#[test]
fn a_wide_window() {
    let mut top = Top::showing(real_hang());
    assert_snapshot!("wide_ranks", top.resize(160, 50).text());
    assert_snapshot!("wide_rank", top.press("j\n").text());
}

#[test]
fn ten_thousand_ranks() {
    let mut top = Top::showing(look(missing_from_allreduce(10_000)));
    assert_snapshot!("large_ranks", top.text());
    assert_snapshot!("large_map", top.press("3").is_on("!").text());
    assert_snapshot!("large_map_in_a_small_window", top.resize(40, 12).is_on("!").text());
    assert_snapshot!("large_collectives", top.resize(80, 24).press("6").text());
}

#[test]
fn only_a_cycle_of_ranks_is_marked() {
    assert_snapshot!("graph_of_a_ring", Top::showing(look(ring(4))).press("4").text());
    assert_snapshot!("graph_of_a_folded_ring", Top::showing(look(ring(64))).press("4").text());
    // The victims of the halo wait for one another as a group, but no two of them do.
    assert_snapshot!("graph_of_a_halo", Top::showing(look(halo(64))).press("4").text());
    Top::showing(look(half_finished(64))).press("4").shows("waits for ranks 32-63").lacks("cycle");
}

#[test]
fn a_hang_as_it_develops() {
    let mut top = Top::new(settings(), 80, 24);
    assert_snapshot!("waiting_for_a_job", top.hear([]).text());
    (0..3).for_each(|second| _ = top.hear([developing_hang(64, second)]));
    assert_snapshot!("progressing", top.text());
    (3..10).for_each(|second| _ = top.hear([developing_hang(64, second)]));
    assert_snapshot!("straggler", top.text());
    (10..20).for_each(|second| _ = top.hear([developing_hang(64, second)]));
    assert_snapshot!("timeline", top.press("7[[[").text());
    assert_snapshot!("jobs", top.press("p").hear([developing_hang(64, 20), look(ring(8))]).press("J").text());
}

#[test]
fn a_slow_rank_stands_alone_and_leads_to_its_source() {
    let mut top = Top::showing(look(one_slow_rank(64)));
    assert_snapshot!("slow_ranks", top.is_on("21 stencil").text());
    assert_snapshot!("slow_map_by_time_in_mpi", top.press("3s").is_on("21:0").text());
    assert_snapshot!("slow_map_by_memory", top.press("ss").text());
    top.press("1u").shows("MEMORY▼").is_on("15 stencil");
    assert_snapshot!("slow_profile", top.press("9").is_on("stencil.c:11").text());
    top.press("j\n").shows("Profile › source").shows("MPI_Sendrecv(...);");
}

#[test]
fn traffic_has_amounts_where_they_fit_and_shades_where_not() {
    for (name, size) in [("traffic_of_few", 6u32), ("traffic_of_many", 64)] {
        let mut nodes = ring(size);
        for (rank, process) in (0..).zip(nodes.iter_mut().flat_map(|node| &mut node.snapshot.processes)) {
            let flow = |step: u32, bytes| {
                (Destination::World(WorldRank((rank + step) % size)), Volume { bytes, messages: 10 })
            };
            process.books.traffic = Some(vec![flow(1, 3 << 20), flow(size / 2, u64::from(rank + 1) * 9000)]).into();
        }
        assert_snapshot!(name, Top::showing(look(nodes)).press("8").text());
    }
}

#[test]
fn without_colour_or_unicode() {
    let mut top = Top::new(Settings { color: false, unicode: false, ..settings() }, 80, 24);
    assert_snapshot!("ascii_graph", top.hear([real_hang()]).press("4").text());
}
