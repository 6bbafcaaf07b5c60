//! `mpitask save` and `--from`.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Job, MPITASK, Mpi, Reply, Site, eventually, repository, test_each_family};

const VIEWS: [&str; 9] = ["", "-gps", "-c", "-d", "--history", "msg -l", "why --dot", "-l r1", "why"];

fn without_times(text: &str) -> String {
    let times = regex::Regex::new(r" *[\d.]+ ?m?s\b *|\S+T\S+Z").unwrap();
    crate::support::squeezed(&times.replace_all(text, " T ")).join("\n")
}

test_each_family!(every_view_works_after_the_job_and_its_files_have_gone, Mpi::both());
fn every_view_works_after_the_job_and_its_files_have_gone(mpi: Mpi) {
    let site = Site::new();
    let source = site.scratch.path().join("trivial.c");
    fs::copy(repository("tests/lam/programs/trivial.c"), &source).unwrap();
    let program = mpi.compile_with(&source, &["-g"]);
    let job = Job::start(&mut site.monitored(&mpi, 2, &program));
    eventually(|| site.why(""), |answer| answer["certain"] == true);
    let look = |words: &str| {
        let reply = site.mpitask(words);
        (reply.status, without_times(&reply.stdout))
    };
    let live = VIEWS.map(look);
    site.view("save hang.json");
    drop(job);
    fs::remove_file(source).unwrap();
    fs::remove_dir_all(program.parent().unwrap()).unwrap();
    assert_eq!(VIEWS.map(|view| look(&format!("{view} --from hang.json"))), live);
    assert!(live[8].1.contains("| MPI_Ssend("), "{}", live[8].1);
}

/// The file is never to be changed: every release must open it.
#[test]
fn format_1_opens() {
    let site = Site::new();
    fs::copy(repository("tests/saved/format-1.json"), site.scratch.path().join("old.json")).unwrap();
    let answer = site.why("--from old.json");
    assert_eq!((&answer["verdict"], &answer["certain"]), (&json!("deadlock"), &json!(true)));
    let finding = &answer["findings"][0];
    assert_eq!((&finding["kind"], &finding["ranks"]), (&json!("tag-mismatch"), &json!([0, 1])));
    let expected = fs::read_to_string(repository("tests/saved/format-1.txt")).unwrap();
    let views = ["-gps", "-c", "-d", "msg"].map(|view| site.view(&format!("{view} --from old.json")));
    assert_eq!(views.concat(), expected);
    let lines: Vec<Value> = site.tasks("--from old.json").iter().map(|task| task["line"].clone()).collect();
    assert!(lines.len() == 4 && lines.iter().all(Value::is_u64), "{lines:?}");
}

/// Nor is this one, which has the fields that were added to that format.
#[test]
fn format_1_with_stacks_opens() {
    let site = Site::new();
    fs::copy(repository("tests/saved/format-1-stacks.json"), site.scratch.path().join("old.json")).unwrap();
    let outside = &site.why("--from old.json")["findings"][0]["outside"][0];
    assert_eq!(
        (&outside["caller"], &outside["line"], &outside["system_call"]),
        (&json!("wander"), &json!(38), &json!("read"))
    );
    assert!(site.view("stack --from old.json").contains("MPI_Allreduce"));
    assert!(site.view("nodes -l --from old.json").contains("libmpich.so.12.2.2 (build 15ff2924)"));
}

/// Nor is this one, in which rank 1 of 6 sleeps 1.3 times as long as the others.
#[test]
fn format_2_with_a_profile_opens() {
    let site = Site::new();
    fs::copy(repository("tests/saved/format-2-profile.json"), site.scratch.path().join("old.json")).unwrap();
    let job = &site.json("profile --from old.json")["jobs"][0];
    assert_eq!((&job["samples"], &job["in_mpi"]), (&json!(798), &json!(0.199)));
    let finding = &job["findings"][0];
    assert_eq!((&finding["ranks"], &finding["doing"]), (&json!([1]), &json!("sleeping")));
    assert_eq!((&finding["sites"][0]["line"], &finding["sites"][1]["line"]), (&json!(14), &json!(12)));
    assert_eq!((&job["calls"][0]["line"], &job["calls"][0]["waits_for"]), (&json!(14), &json!("late-ranks")));
}

/// Nor is this state directory, or the text that the release which wrote it printed.
#[test]
fn a_kept_crash_of_format_1_opens() {
    let site = Site::new();
    let copied = site.command("cp").arg("-r").arg(repository("tests/saved/format-1-kept")).arg(&site.state).status();
    assert!(copied.unwrap().success());
    fs::set_permissions(&site.state, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let views = ["why", "", "-c", "msg", "--history"].map(|view| site.mpitask(&format!("{view} --last")).stdout);
    // That release did not yet say which job it was.
    let particulars = "Job e1a94691 ended at 2026-12-29T22:06:37Z, on node1; MPICH 4.0.2,\n";
    let (headline, rest) = views[0].split_once(particulars).unwrap();
    let printed = [headline, rest.split_once('\n').unwrap().1, &views[1..].concat()].concat();
    assert_eq!(printed, fs::read_to_string(repository("tests/saved/format-1-kept.txt")).unwrap());
}

#[test]
fn a_file_has_paths_as_text_and_is_read_gzipped_and_from_a_pipe() {
    let site = Site::new();
    fs::copy(repository("tests/saved/format-1.json"), site.scratch.path().join("old.json")).unwrap();
    site.view("save --from old.json new.json");
    let file: Value = serde_json::from_slice(&fs::read(site.scratch.path().join("new.json")).unwrap()).unwrap();
    let module = &file["nodes"][0]["snapshot"]["processes"][0]["books"]["modules"][0];
    assert!(module["path"].is_string() && file["sources"][0]["module"] == module["path"], "{module}");

    let expected = site.mpitask("why --from old.json");
    for script in [
        r#"gzip -k new.json; "$0" why --from new.json.gz"#,
        r#"cat new.json | "$0" why --from -"#,
        r#""$0" why --from - < new.json.gz"#,
    ] {
        assert_eq!(Reply::from(site.command("sh").args(["-c", script, MPITASK]).output().unwrap()), expected);
    }
    let twice = site.mpitask("why --from old.json --from=new.json");
    assert!(twice.status == Some(2) && twice.stderr.contains("--from is given twice"), "{twice:#?}");
}

#[test]
fn a_bad_file_gets_a_clear_error() {
    let site = Site::new();
    let path = site.scratch.path().join("bad.json");
    let good = fs::read_to_string(repository("tests/saved/format-1.json")).unwrap();
    let assert_refused = |reason: &str| {
        let reply = site.mpitask("why --from bad.json");
        assert_eq!((reply.status, reply.stdout.as_str()), (Some(1), ""));
        assert!(reply.stderr.contains("cannot read bad.json") && reply.stderr.contains(reason), "{reply:#?}");
    };
    assert_refused("No such file");
    let nested = format!(r#"{{"kind":"mpitask-save","format":1,"nodes":{}"#, "[".repeat(100_000));
    for (text, reason) in [
        ("", "truncated"),
        (&good[..good.len() / 2], "truncated"),
        ("\x7fELF", "did not write it"),
        (r#"{"format": 1, "unreachable": [], "jobs": []}"#, "did not write it"),
        (&good.replacen(r#""format":1"#, r#""format":3"#, 1), "needs a newer release"),
        (&good.replacen(r#""pid":"#, r#""pid":-"#, 1), "damaged"),
        (&nested, "copy or save it again"),
    ] {
        fs::write(&path, text).unwrap();
        assert_refused(reason);
    }
    File::create(&path).unwrap().set_len(3 << 30).unwrap();
    assert_refused("over 2 GiB");
}

#[test]
fn only_a_regular_file_is_written() {
    let site = Site::new();
    std::os::unix::fs::symlink("nowhere", site.scratch.path().join("link")).unwrap();
    for name in ["-", "/dev/stdout", "link"] {
        let reply = site.mpitask(&format!("save {name}"));
        assert!(reply.status == Some(1) && reply.stderr.contains("give the name of"), "{reply:#?}");
    }
}

#[test]
fn an_earlier_file_is_not_replaced_by_nothing() {
    let site = Site::new();
    let (path, earlier) = (site.scratch.path().join("hang.json"), repository("tests/saved/format-1.json"));
    fs::copy(&earlier, &path).unwrap();
    let reply = site.mpitask("save hang.json");
    assert!(reply.status == Some(1) && reply.stderr.contains("there is no job to save"), "{reply:#?}");
    assert_eq!(fs::read(path).unwrap(), fs::read(earlier).unwrap());
}

#[test]
fn only_a_saved_or_empty_file_is_replaced() {
    let site = Site::new();
    let [source, path] = ["old.json", "target"].map(|name| site.scratch.path().join(name));
    fs::copy(repository("tests/saved/format-1.json"), &source).unwrap();
    std::os::unix::fs::symlink("target", site.scratch.path().join("link")).unwrap();
    for text in
        ["int main() {}", "\x7fELF", r#"{"format":1,"unreachable":[],"jobs":[]}"#, r#"{"kind":"mpitask-saves"}"#]
    {
        fs::write(&path, text).unwrap();
        for name in ["target", "link"] {
            let reply = site.mpitask(&format!("save --from old.json {name}"));
            assert!(reply.status == Some(1) && reply.stderr.contains("mpitask did not write it"), "{reply:#?}");
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    for text in ["", &fs::read_to_string(source).unwrap(), "{\n  \"kind\": \"mpitask-save\",\n  \"form"] {
        fs::write(&path, text).unwrap();
        site.view("save --from old.json target");
        assert_eq!(site.why("--from target")["verdict"], "deadlock");
    }
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    assert!(site.mpitask("save --from old.json target").stderr.contains("it is read-only"));
}
