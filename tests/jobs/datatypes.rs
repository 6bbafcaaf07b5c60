//! `-d`, against what the library itself packs.

use serde_json::Value;

use crate::support::{Mpi, Site, eventually, line_of, squeezed, test_each_family};

const SOURCE: &str = "programs/datatypes.c";

/// The offset of each byte of data, in order.
fn bytes(pieces: &Value, shift: i64) -> Vec<i64> {
    let of_piece = |piece: &Value| -> Vec<i64> {
        let number = |field: &str| piece[field].as_i64().unwrap_or_else(|| panic!("no {field} in {piece}"));
        if piece["pieces"].is_array() {
            return (0..number("repeat"))
                .flat_map(|turn| bytes(&piece["pieces"], shift + turn * number("stride")))
                .collect();
        }
        (0..number("count") * number("extent")).map(|byte| shift + number("offset") + byte).collect()
    };
    pieces.as_array().unwrap().iter().flat_map(of_piece).collect()
}

/// The first datatypes of the program, each with the lines between DATATYPE and ORIGIN, and its constructor.
const WRITTEN_OUT: [(&str, &str); 8] = [
    (
        "MPI_INDEX (3) (2, 0) (2, 5) (2, 3) MPI_INT|SIZE: 24 bytes|EXTENT: 28 bytes|TYPE MAP:\
         |at 0: 2 x MPI_INT|at 20: 2 x MPI_INT|at 12: 2 x MPI_INT",
        "MPI_Type_create_indexed_block",
    ),
    (
        "MPI_VECTOR (100 x 2, 5) MPI_DOUBLE|SIZE: 1600 bytes|EXTENT: 64 bytes, from -8|TYPE MAP:\
         |100 times, every 40 bytes:|at 0: 2 x MPI_DOUBLE",
        "MPI_Type_create_resized",
    ),
    (
        "MPI_STRUCT (1)|(1, 1224) MPI_HVECTOR (4 x 1, 240)|MPI_VECTOR (5 x 2, 6) MPI_INT|SIZE: 160 bytes\
         |EXTENT: 2400 bytes|TYPE MAP:|4 times, every 240 bytes:|5 times, every 24 bytes:|at 1224: 2 x MPI_INT\
         |SUBARRAY: 4 x 5 x 2 at (5, 1, 0) of 10 x 10 x 6, C order",
        "MPI_Type_create_subarray",
    ),
    (
        "MPI_DARRAY (rank 1 of 4; 4 BLOCK over 2, 7 CYCLIC(2) over 2; C order) MPI_CHAR|SIZE: 6 bytes\
         |EXTENT: 28 bytes|TYPE MAP:|at 2: 2 x MPI_CHAR|at 6: 1 x MPI_CHAR|at 9: 2 x MPI_CHAR|at 13: 1 x MPI_CHAR",
        "MPI_Type_create_darray",
    ),
    // Its component was freed, and thousands of datatypes have come and gone since.
    (
        "MPI_CONTIG (2)|MPI_HVECTOR (2 x 1, 6) MPI_SHORT|SIZE: 8 bytes|EXTENT: 16 bytes|TYPE MAP:\
         |at 0: 1 x MPI_SHORT|at 6: 2 x MPI_SHORT|at 14: 1 x MPI_SHORT",
        "MPI_Type_contiguous",
    ),
    // That component, as `MPI_Type_get_contents` hands it out again.
    (
        "MPI_HVECTOR (2 x 1, 6) MPI_SHORT|SIZE: 4 bytes|EXTENT: 8 bytes|TYPE MAP:|at 0: 1 x MPI_SHORT|at 6: 1 x MPI_SHORT",
        "MPI_Type_create_hvector",
    ),
    (
        "MPI_STRUCT (3)|(1, 0) MPI_LONG_LONG_INT|(1, 8) MPI_UNSIGNED_LONG_LONG|(2, 16) MPI_WCHAR|SIZE: 24 bytes\
         |EXTENT: 24 bytes|TYPE MAP:|at 0: 1 x MPI_LONG_LONG_INT|at 8: 1 x MPI_UNSIGNED_LONG_LONG|at 16: 2 x MPI_WCHAR",
        "MPI_Type_create_struct",
    ),
    ("MPI_HINDEX (0) MPI_INT|SIZE: 0 bytes|EXTENT: 0 bytes|TYPE MAP: empty", "MPI_Type_create_hindexed_block"),
];

// Intel MPI 2021.17 packs the wrong bytes for some distributed arrays.
test_each_family!(
    every_combiner_gives_the_bytes_that_the_library_packs,
    Mpi::newest().filter(|mpi| mpi.name != "intel")
);
fn every_combiner_gives_the_bytes_that_the_library_packs(mpi: Mpi) {
    let site = Site::new();
    let mut job = site.start(&mpi, 2, SOURCE, &[]);
    for step in 0..job.await_line("datatypes ").parse().unwrap() {
        let truth: Vec<i64> =
            job.await_line(&format!("type {step}:")).split_whitespace().map(|it| it.parse().unwrap()).collect();
        let tasks = eventually(|| site.tasks("-d r1"), |tasks| tasks[0]["tag"] == step);
        let ours = &tasks[0]["definition"];
        let measures = ["size", "lower_bound", "extent"].map(|field| ours[field].as_i64().unwrap());
        assert_eq!([&measures[..], &bytes(&ours["map"], 0)].concat(), truth, "datatype {step}: {ours:#}");

        if let Some((lines, function)) = WRITTEN_OUT.get(step) {
            let origin = format!("ORIGIN: {function} at datatypes.c:{}", line_of(SOURCE, &format!("{function}(")));
            assert_eq!(squeezed(&site.view("-d r1"))[1..].join("|"), format!("DATATYPE: <n>|{lines}|{origin}|"));
        }
        job.go();
    }
    assert_eq!(job.finish().status, Some(0));
}
