//! The real shim on real MPIs, under random programs (`tests/programs/random/`). While one rank of a correct program
//! is held back, `why` must find no hang; when a fault is put in, it must find one.
//!
//! A launch runs several correct programs and then a faulty one. The first launches are a test each.
//! `MPITASK_TEST_LAUNCHES` gives `further_launches` a range of its own, such as `17..18`.

use std::ops::Range;
use std::time::{Duration, Instant};

use mpitask_analysis::why::GRACE;
use serde_json::Value;

use crate::support::{Job, Mpi, Site, eventually, is_thorough};

const PROGRAMS: usize = 9;
/// Reasons that would show that the shim has kept its books wrongly.
const WRONG_BOOKS: [&str; 4] = ["has received more", "both claim", "disagree on", "are both rank"];

fn further_numbers() -> Range<usize> {
    let Ok(range) = std::env::var("MPITASK_TEST_LAUNCHES") else { return 11..if is_thorough() { 60 } else { 12 } };
    let (first, end) = range.split_once("..").expect("MPITASK_TEST_LAUNCHES is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

struct Launch {
    site: Site,
    has_small_tables: bool,
}

impl Launch {
    /// The first six launches have both families, threads, small tables and groups of over 16.
    fn start(number: usize) -> (Self, Job) {
        let mpis: Vec<Mpi> =
            Mpi::for_random_programs().filter(|mpi| mpi.is_open_mpi() == number.is_multiple_of(2)).collect();
        let mpi = &mpis[number / 6 % mpis.len()];
        let ranks = if number % 11 == 4 { 19 } else { 3 + number / 2 % 3 };
        let (has_threads, has_small_tables) = (number % 5 < 2, matches!(number % 7, 2 | 3));
        println!(
            "launch {number}: {ranks} ranks of {}, threads {has_threads}, small tables {has_small_tables}",
            mpi.name
        );

        let site = Site::new();
        let program = mpi.compile_with("programs/random/main.c", &["-g", "-O1", "-pthread"]);
        let mut command = site.monitored(mpi, ranks, &program);
        command
            .args([number * (PROGRAMS + 1), PROGRAMS].map(|it| it.to_string()))
            .args(has_threads.then_some("threads"));
        if has_small_tables {
            command.env("MPITASK_TABLE_LIMIT", (32 << (number / 7 % 3)).to_string());
        }
        if number % 4 == 2 {
            command.env("MPITASK_GROUP_LIMIT", "2");
        }
        (Self { site, has_small_tables }, Job::start(&mut command))
    }

    fn why(&self) -> Value {
        let answer = self.site.why("--stall 0.3");
        let reason = answer["reason"].as_str().unwrap_or_default();
        let is_right = self.has_small_tables || !WRONG_BOOKS.iter().any(|words| reason.contains(words));
        assert!(is_right, "{}", self.evidence());
        answer
    }

    fn evidence(&self) -> String {
        ["why --stall 0.3", "", "msg"].map(|view| self.site.mpitask(view).stdout).join("\n")
    }

    /// Looks until all that can wait for `held` have come to do so.
    fn check_correct(&self, held: u32) {
        let start = Instant::now();
        let look = || {
            let answer = self.why();
            assert!(answer["verdict"] != "deadlock", "{answer:#}\n{}", self.evidence());
            answer
        };
        let is_settled = |answer: &Value| match answer["verdict"].as_str() {
            Some("waiting") if answer["findings"][0]["ranks"] == serde_json::json!([held]) => true,
            // With a rank or thread held, a stall can only pass for one on a crowded machine, and not for long.
            Some("stalled") => false,
            _ => start.elapsed() > Duration::from_secs(2),
        };
        eventually(look, is_settled);
    }

    fn check_faulty(&self) -> Value {
        let is_found = |answer: &Value| match answer["verdict"].as_str() {
            Some("deadlock") => true,
            // Until then, it may yet turn out a deadlock.
            Some("stalled") => answer["seconds"].as_f64() > Some(GRACE),
            // Threads that do not fit in the table may be doing anything.
            Some("unknown") => self.has_small_tables && self.site.mpitask("").stderr.contains("too many threads"),
            _ => false,
        };
        eventually(|| self.why(), is_found)
    }
}

fn is_judged_rightly(number: usize) {
    let (launch, job) = Launch::start(number);
    let first = number * (PROGRAMS + 1);
    for seed in first..first + PROGRAMS {
        launch.check_correct(job.await_line(&format!("program {seed} holds rank ")).parse().unwrap());
        std::fs::write(launch.site.scratch.path().join(format!("go.{seed}")), "").unwrap();
    }
    job.await_line(&format!("program {} is faulty", first + PROGRAMS));
    let answer = launch.check_faulty();
    println!("found: {} {} {}", answer["verdict"], answer["findings"][0]["kind"], answer["reason"]);
    if answer["verdict"] != "deadlock" {
        println!("{}", launch.evidence());
    }
    drop(job);
}

macro_rules! launches {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            is_judged_rightly(stringify!($name).trim_start_matches("launch_").parse().unwrap());
        }
    )*};
}

launches! { launch_0 launch_1 launch_2 launch_3 launch_4 launch_5 launch_6 launch_7 launch_8 launch_9 launch_10 }

#[test]
fn further_launches() {
    further_numbers().for_each(is_judged_rightly);
}
