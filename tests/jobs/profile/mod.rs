//! `mpitask profile` on real jobs. `tests/model/tests/profiles.rs` has large ones.

mod accuracy;
mod command;
pub mod run;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use self::run::{C, FORTRAN, PYTHON, Run, lines_of};
use crate::support::{Job, Mpi, Site, Terminal, eventually, line_of, squeezed, test_each_family};

/// Waits until `accept` takes the profile of the only job.
#[track_caller]
fn await_profile(site: &Site, words: &str, accept: impl Fn(&Value) -> bool) -> Value {
    eventually(|| site.json(&format!("profile {words}"))["jobs"][0].clone(), accept)
}

fn await_named(site: &Site, run: &Run) -> (Job, Value) {
    let job = Job::start(&mut run.under(site, "run"));
    (job, await_profile(site, "", |job| run.is_named_by(&job["findings"][0])))
}

fn call<'v>(job: &'v Value, function: &str) -> &'v Value {
    let found = job["calls"].as_array().unwrap().iter().find(|call| call["function"] == function);
    found.unwrap_or_else(|| panic!("no {function} in {job:#}"))
}

test_each_family!(every_view_names_the_slow_rank_and_its_lines, Mpi::both());
fn every_view_names_the_slow_rank_and_its_lines(mpi: Mpi) {
    let (site, run) = (Site::new(), Run { mpi: mpi.napping(), ..Run::plain("stencil") });
    let (job, profile) = await_named(&site, &run);
    let [before, after] = [0, 1].map(|side| run.lines()[side].clone());
    assert_eq!(call(&profile, "MPI_Allreduce")["waits_for"], "late-ranks");

    let text = squeezed(&site.view("profile --svg ranks.svg")).join(" ");
    assert!(
        text.starts_with("uneven (4 ranks, 1 node), last ") && text.contains("the others wait for rank 2 ("),
        "{text}"
    );
    assert!(text.contains(&format!("between uneven.c:{before} (Allreduce) and uneven.c:{after} (Sendrecv)")), "{text}");
    assert!(
        text.contains(&format!("% Allreduce uneven.c:{before} rank 2 ")) && text.contains("Parallel efficiency 0."),
        "{text}"
    );
    let picture = fs::read_to_string(site.scratch.path().join("ranks.svg")).unwrap();
    assert!(picture.contains("late: rank 2") && picture.matches("<rect").count() > 100, "{picture}");
    let own = &site.json("profile r2")["jobs"][0];
    assert!(
        own["ranks"].as_array().unwrap().len() == 1 && own["in_mpi"].as_f64() < profile["in_mpi"].as_f64(),
        "{own:#}"
    );

    let why = eventually(|| site.why(""), |why| why["verdict"] == "progressing");
    assert!(run.is_named_by(&why["progress"]["finding"]) && why["findings"] == json!([]), "{why:#}");
    assert!((10.0..30.0).contains(&why["progress"]["calls_per_second"].as_f64().unwrap()), "{why:#}");

    let top = Terminal::top(&site, "");
    top.await_text("Imbalance costs").await_text("0-1,3 (3)").await_text("MPI CPU MEMORY").await_text(" MiB");
    top.press("9")
        .await_text("MOSTLY WAITS FOR")
        .press("\r")
        .await_text("Profile › source")
        .await_text("work(0.7 + own_load() - 1);");
    site.view("save slow.json");
    drop((top, job));
    assert!(run.is_named_by(&site.json("profile --from slow.json")["jobs"][0]["findings"][0]));
    assert!(run.is_named_by(&site.json("profile --last")["jobs"][0]["findings"][0]));
}

#[test]
fn waits_are_followed_along_a_chain() {
    let site = Site::new();
    let (_job, profile) = await_named(&site, &Run { ranks: 6, slow_rank: 1, ..Run::plain("chain") });
    assert_eq!(call(&profile, "MPI_Recv")["waits_for"], "late-ranks");
}

#[test]
fn a_rank_that_writes_now_and_then_is_named_for_it() {
    let (site, run) = (Site::new(), Run::plain("writer"));
    let _job = await_named(&site, &run);
    await_profile(&site, "", |job| job["findings"][0]["doing"] == "io");
}

#[test]
fn so_is_one_that_writes_through_mpi() {
    let site = Site::new();
    let _job = Job::start(&mut Run::plain("file").under(&site, "run"));
    let is_named = |it: &Value| it["ranks"] == json!([2]) && lines_of(it) == json!([line_of(C, "// file")]);
    await_profile(&site, "", |job| is_named(&job["findings"][0]));
}

#[test]
fn nonblocking_exchanges_and_polling_loops_count_as_waiting() {
    for (pattern, function) in [("nonblocking", "MPI_Waitall"), ("polling", "MPI_Testall"), ("napping", "MPI_Testall")]
    {
        let site = Site::new();
        let (_job, profile) = await_named(&site, &Run::plain(pattern));
        assert!(call(&profile, function)["share"].as_f64().unwrap() > 0.2, "{profile:#}");
    }
}

#[test]
fn work_between_polls_does_not() {
    let (site, run) = (Site::new(), Run { ranks: 1, step_milliseconds: 1.0, ..Run::plain("overlapping") });
    let _job = Job::start(run.under(&site, "run").env("SPIN", "1"));
    let profile = await_profile(&site, "", |job| job["samples"].as_u64() > Some(100));
    assert!(profile["in_mpi"].as_f64().unwrap() < 0.2, "{profile:#}");
}

#[test]
fn nor_does_work_in_a_loop_that_polls_and_naps() {
    let run = Run { ranks: 1, factor: 1.0, step_milliseconds: 3.0, ..Run::plain("dozing") };
    let site = Site::new();
    let _job = Job::start(run.under(&site, "run").env("SPIN", "1"));
    let is_half = |job: &Value| job["in_mpi"].as_f64().is_some_and(|share| (0.35..0.65).contains(&share));
    await_profile(&site, "", |job| job["samples"].as_u64() > Some(200) && is_half(job));
}

#[test]
fn a_rank_that_pages_is_named_for_it() {
    let (site, run) = (Site::new(), Run::plain("paging"));
    // A scratch folder may be in memory.
    let pages = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let _job = Job::start(run.under(&site, "run").env("PAGES", pages.path()));
    await_profile(&site, "", |job| run.is_named_by(&job["findings"][0]) && job["findings"][0]["doing"] == "swapping");
}

#[test]
fn python_has_its_lines() {
    let site = Site::new();
    let _job = await_named(&site, &Run { mpi: Mpi::wheel("openmpi5"), source: PYTHON, ..Run::plain("stencil") });
}

#[test]
#[ignore = "needs Debian's packages"]
fn fortran_has_its_lines() {
    let site = Site::new();
    let _job =
        await_named(&site, &Run { mpi: Mpi::named("openmpi").napping(), source: FORTRAN, ..Run::plain("stencil") });
}

#[test]
fn a_late_rank_that_changes_each_step_is_moving_imbalance() {
    let (site, run) = (Site::new(), Run::plain("moving"));
    let _job = Job::start(&mut run.under(&site, "run"));
    let finding =
        |job: &Value| json!([job["findings"][0]["kind"], job["findings"][0]["ranks"], lines_of(&job["findings"][0])]);
    await_profile(&site, "", |job| finding(job) == json!(["moving-imbalance", [], run.lines()]));
}

#[test]
fn large_messages_are_communication() {
    let (site, run) = (Site::new(), Run { mpi: Mpi::any().spinning(), ranks: 2, ..Run::plain("transfer") });
    let _job = Job::start(&mut run.under(&site, "run"));
    let profile = await_profile(&site, "", |job| job["findings"][0]["kind"] == "communication");
    assert_eq!(lines_of(&profile["findings"][0]), json!([line_of(C, "// transfer")]));
    assert!(
        profile["findings"].as_array().unwrap().len() == 1 && profile["calls"][0]["waits_for"] == "mpi",
        "{profile:#}"
    );
}

#[test]
fn large_messages_from_a_peer_that_is_ahead_do_not_make_it_late() {
    let run = Run { mpi: Mpi::open_mpi().spinning(), ranks: 2, step_milliseconds: 1.0, ..Run::plain("fetching") };
    let site = Site::new();
    let _job = Job::start(&mut run.under(&site, "run"));
    let profile = await_profile(&site, "", |job| job["samples"].as_u64() > Some(250));
    assert!(profile["findings"].as_array().unwrap().iter().all(|it| it["ranks"] == json!([])), "{profile:#}");
    assert_eq!(call(&profile, "MPI_Recv")["waits_for"], "mpi", "{profile:#}");
    drop(_job);

    let (site, run) = (Site::new(), Run { factor: 50.0, ..run });
    let _job = Job::start(&mut run.under(&site, "run"));
    let profile = await_profile(&site, "", |job| job["findings"][0]["ranks"] == json!([0]));
    assert_eq!(call(&profile, "MPI_Recv")["waits_for"], "late-ranks", "{profile:#}");
}

#[test]
fn why_counts_the_calls_of_a_loop_that_has_gone_on_for_long() {
    let (site, run) = (Site::new(), Run { ranks: 2, factor: 1.0, step_milliseconds: 10.0, ..Run::plain("stencil") });
    let _job = Job::start(&mut run.under(&site, "run"));
    let progress = eventually(|| site.why("")["progress"].clone(), |it| it["repeated"][0].is_object());
    let made = site.tasks("--history r0")[0]["history"].as_array().unwrap().last().unwrap()["number"].as_f64().unwrap();
    let repeated = progress["repeated"].as_array().unwrap();
    assert_eq!(repeated.iter().map(|call| call["line"].clone()).collect::<Value>(), run.lines());
    assert!(
        repeated.iter().all(|call| (0.7..=1.0).contains(&(call["count"].as_f64().unwrap() * 2.0 / made))),
        "{progress:#}"
    );
    let text = eventually(|| squeezed(&site.view("why")).join(" "), |text| text.starts_with("PROGRESSING"));
    assert!(text.contains(" calls a second per rank, ") && text.contains("has repeated the same calls"), "{text}");
}

#[test]
fn a_rank_that_computes_more_is_told_from_one_that_shares_its_cpu() {
    let spinning = Run {
        mpi: Mpi::open_mpi().spinning(),
        ranks: 2,
        slow_rank: 1,
        step_milliseconds: 20.0,
        ..Run::plain("stencil")
    };
    let cpus = mpitask_host::cpus::affinity(std::process::id()).into_iter().flatten().collect::<Vec<_>>();
    for (factor, doing) in [(2.0, "computing"), (1.0, "shared-cpu")] {
        let (site, run) = (Site::new(), Run { factor, ..spinning.clone() });
        let _job = Job::start(run.under(&site, "run").env("SPIN", "1").env("OMPI_MCA_mpi_yield_when_idle", "0"));
        for (task, cpu) in eventually(|| site.tasks(""), |tasks| tasks.len() == 2).iter().zip(&cpus) {
            assert!(
                Command::new("taskset")
                    .args(["-pc", &cpu.to_string(), &task["pid"].to_string()])
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
        let hog = ["-c", &cpus[1].to_string(), "sh", "-c", "while :; do :; done"].map(str::to_owned);
        let hog = (doing == "shared-cpu").then(|| Command::new("taskset").args(hog).spawn().unwrap());
        let seen = std::panic::catch_unwind(|| {
            await_profile(&site, "--for 4", |job| {
                job["findings"][0]["ranks"] == json!([1]) && job["findings"][0]["doing"] == doing
            })
        });
        hog.into_iter().for_each(|mut hog| _ = (hog.kill(), hog.wait()));
        seen.unwrap();
    }
}

/// While the daemon looks at a rank whose CPU it has taken, the other runs into its next call and waits there.
#[test]
fn short_steps_on_a_full_node_are_not_taken_for_waiting() {
    for pattern in ["stencil", "polling"] {
        let (job, errors) = Run { factor: 1.0, ..Run::in_short_steps(Mpi::any(), pattern, 0.03, 2.0) }.on_a_full_node();
        assert!(errors.iter().all(|error| error.abs() < 0.2), "{pattern}: {errors:?} in {job:#}");
    }
}

#[test]
fn very_frequent_calls_come_with_the_error_that_they_may_cause() {
    let site = Site::new();
    // Alone, the rank waits for no other that lacks a CPU.
    let _job = site.start(&Mpi::any(), 1, C, &["chatting", "0", "1", "0.01", "1e4"]);
    await_profile(&site, "", |job| job["samples"].as_u64() > Some(20) && job["disturbance"].as_f64() > Some(0.05));
    assert!(site.view("profile").contains("\nCalls are so frequent that a share may be off by up to "));
}

#[test]
fn a_window_has_only_its_own_time() {
    let (site, run) = (Site::new(), Run::plain("stencil"));
    let (_job, _) = await_named(&site, &run);
    let window = &site.json("profile --for 1")["jobs"][0];
    assert!(
        (0.9..2.0).contains(&window["seconds"].as_f64().unwrap()) && window["samples"].as_u64() < Some(55),
        "{window:#}"
    );
    assert!(window["findings"] == json!([]) && window["seconds_to_wait"].as_f64() >= Some(1.0), "{window:#}");
    assert!(site.view("profile --for 1").contains("too few samples"));
    assert!(site.json("profile")["jobs"][0]["samples"].as_u64() > Some(120));
}

#[test]
fn a_hang_is_not_taken_for_communication() {
    let site = Site::new();
    let _job = site.start(&Mpi::any(), 2, "lam/programs/trivial.c", &[]);
    let profile = await_profile(&site, "", |job| job["samples"].as_u64() > Some(200));
    assert!(profile["findings"] == json!([]) && profile["in_mpi"].as_f64() > Some(0.9), "{profile:#}");
    assert!(site.view("profile").contains("`mpitask why` says why"));
}

#[test]
fn bad_input_is_refused_and_nothing_is_lost() {
    let site = Site::new();
    fs::write(site.scratch.path().join("main.c"), "precious").unwrap();
    for (words, status, complaint) in [
        ("profile --svg main.c", 1, "does not end in .svg"),
        ("profile --svg nowhere/a.svg -- true", 1, "directory does not exist"),
        ("profile --svg a.svg", 1, "nothing to draw"),
        ("profile --for 0", 2, "from 1 s"),
        ("profile --for 5 --last", 2, "cannot be used with"),
        ("profile --for 5 -- true", 2, "cannot be used with"),
        ("profile --for 1h --job 7", 1, "there is no job '7'"),
        ("profile --for 1h", 0, "no job is running"),
    ] {
        let reply = site.mpitask(words);
        assert!(reply.status == Some(status) && reply.stderr.contains(complaint), "{words}: {reply:#?}");
    }
    assert_eq!(fs::read_to_string(site.scratch.path().join("main.c")).unwrap(), "precious");
    let old = crate::support::repository("tests/saved/format-1.json");
    assert!(site.view(&format!("profile --from {}", old.display())).contains("no samples"));
}
