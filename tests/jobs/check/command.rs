//! The options, the statuses, and jobs that cannot be checked.

use std::process::Command;

use serde_json::{Value, json};

use super::checked;
use crate::support::{MPITASK, Mpi, Reply, Site, line_of, test_each_family};

fn launch(site: &Site, mpi: &Mpi, source: &str) -> Command {
    let mut command = site.mpiexec(mpi, 2);
    command.arg(mpi.compile(source));
    command
}

fn says(reply: &Reply, words: &str) -> bool {
    reply.stderr.split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
}

fn kinds(findings: &[Value]) -> Vec<&str> {
    findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
fn an_error_is_told_once_with_its_count_and_leaks_leave_the_status_alone() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let launch = launch(&site, &mpi, "check/leftovers.c");
    let (reply, findings) =
        checked(&site, &["--ignore", "unfinished-request", "--ignore=leak:leftovers.c:1*"], &launch);
    assert_eq!(
        json!([reply.status, findings[0]["kind"], findings[0]["count"], findings[0]["ranks"]]),
        json!([3, "unreceived-message", 2, [0]])
    );
    assert!(says(&reply, "It happened 2 times.") && kinds(&findings).len() == 1, "{reply:#?}");

    let (reply, findings) = checked(
        &site,
        &["--ignore=unfinished-request", "--ignore=unreceived-message:MPI_Bsend", "--ignore=leak:Comm_"],
        &launch,
    );
    assert_eq!((reply.status, kinds(&findings)), (Some(0), vec!["leak"; 3]));
    assert!(reply.stderr.contains("Warning: The datatype from MPI_Type_contiguous is never freed."), "{reply:#?}");
    assert!(reply.stderr.ends_with("no errors found in 1 job; 3 warnings\n"), "{reply:#?}");
}

#[test]
fn a_hang_is_certain_and_can_be_left_to_buffering() {
    let (site, mpi) = (Site::new(), Mpi::open_mpi());
    let launch = launch(&site, &mpi, "check/both_send_first.c");
    let (reply, _) = checked(&site, &["--stall=1h", "--ignore=needs-buffering:libother"], &launch);
    assert!(reply.stderr.starts_with("DEADLOCK") && says(&reply, "may run today only through"), "{reply:#?}");
    assert_eq!(site.why("--from checked.json")["certain"], true);
    let (reply, findings) = checked(&site, &["--ignore=needs-buffering:both_send"], &launch);
    assert_eq!((reply.status, findings), (Some(0), Vec::new()));
}

#[test]
fn what_a_library_does_is_told_apart_and_can_be_ignored() {
    let (site, mpi, source) = (Site::new(), Mpi::open_mpi(), "programs/careless_library.c");
    let (folder, library) = (site.scratch.path(), mpi.compile_with(source, &["-g", "-shared", "-fPIC"]));
    std::fs::copy(library, folder.join("libpetsc_like.so")).unwrap();
    let program =
        mpi.compile_with(source, &["-g", "-DCALLER", "-Wl,--unresolved-symbols=ignore-all,-z,lazy,-E", "-fPIC"]);
    let mut launch = site.mpiexec(&mpi, 2);
    launch.args(["sh", "-c", r#"LD_PRELOAD="$LD_PRELOAD:./libpetsc_like.so" exec "$0""#]).arg(program);

    let (reply, findings) = checked(&site, &[], &launch);
    assert!(kinds(&findings) == ["needs-buffering"] && says(&reply, "careless_library.c:"), "{}", reply.stderr);
    println!("{}", reply.stderr);
    let (reply, findings) = checked(&site, &["--ignore=needs-buffering:libpetsc"], &launch);
    let libraries: Vec<&Value> = findings.iter().map(|finding| &finding["library"]).collect();
    assert_eq!(json!(libraries), json!([null, "libpetsc_like.so"]), "{}", reply.stderr);
    assert!(says(&reply, "add --ignore type-mismatch:libpetsc_like"), "{}", reply.stderr);
    let (reply, findings) =
        checked(&site, &["--ignore=needs-buffering:libpetsc", "--ignore=type-mismatch:libpetsc"], &launch);
    assert_eq!(
        json!([reply.status, findings.len(), findings[0]["sites"][0]["line"]]),
        json!([3, 1, line_of(source, "/* own")])
    );
}

#[test]
fn each_job_of_a_script_is_checked_and_the_script_goes_on() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let [hanging, mistyped] = ["check/both_send_first.c", "check/signatures.c"].map(|source| mpi.compile(source));
    let mut script = site.command("sh");
    script.args(["-c", r#""$0" -n 2 "$1"; "$0" -n 2 "$2"; "$0" -n 2 "$2" twin; echo over"#]);
    let (reply, findings) = checked(&site, &[], script.args([mpi.tool("mpiexec"), hanging, mistyped]));
    let mut found = kinds(&findings);
    found.sort_unstable();
    assert_eq!((reply.status, found), (Some(3), vec!["needs-buffering", "type-mismatch", "type-mismatch"]));
    assert!(reply.stdout.ends_with("over\n") && reply.stderr.ends_with("errors in 2 of 3 jobs\n"), "{reply:#?}");
}

test_each_family!(a_rank_that_takes_no_part_stops_the_job, Mpi::both());
fn a_rank_that_takes_no_part_stops_the_job(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile("check/signatures.c"));
    let mut launch = site.mpiexec(&mpi, 1);
    let variable = if mpi.is_open_mpi() { "LD_PRELOAD" } else { "MPITASK_CHECK" };
    launch.arg(&program).args(["twin", ":", "-n", "1", "env", "-u", variable]).arg(&program).arg("twin");
    let (reply, _) = checked(&site, &[], &launch);
    assert!(reply.status == Some(1) && reply.stderr.contains("rank 1 takes no part in the check"), "{reply:#?}");
}

#[test]
fn without_an_error_the_status_is_the_commands() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let check = |words: &[&str]| Reply::from(site.command(MPITASK).arg("check").args(words).output().unwrap());
    let reply = check(&["sh", "-c", "exit 7"]);
    assert!(reply.status == Some(7) && reply.stderr.contains("nothing was checked"), "{reply:#?}");
    let reply = check(&["--ignore", "leaks", "true"]);
    assert!(reply.status == Some(2) && reply.stderr.contains("KIND is one of needs-buffering,"), "{reply:#?}");
    let (reply, findings) = checked(&site, &[], launch(&site, &mpi, "programs/crashes.c").arg("abort"));
    assert!(!matches!(reply.status, Some(0 | 3)) && kinds(&findings) == ["rank-exited"], "{reply:#?}");
}
