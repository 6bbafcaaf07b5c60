//! Names that come from a job stay text, and odd paths work.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::support::{Job, MPITASK, Mpi, Site, Terminal, eventually, repository, test_each_family};

/// It would clear the screen, set the title, break a line or a label, reverse text, and it is not UTF-8.
const NAME: &[u8] = b"\x1b[2J\x1b]0;owned\x07\n\r\"\\\x7f\xc2\x9b\xe2\x80\xae\xe6\xb5\x81\xff$(x)";
const VIEWS: [&str; 15] = [
    "",
    "-l",
    "-c",
    "-d",
    "--history",
    "msg -l",
    "why",
    "why -l",
    "jobs",
    "nodes -l",
    "stack",
    "stack -l",
    "traffic",
    "profile",
    "-gps",
];

#[track_caller]
fn assert_harmless(view: &str, text: &str) {
    let acts = |it: &char| it.is_control() && !"\n\t".contains(*it) || ('\u{202a}'..='\u{202e}').contains(it);
    assert_eq!(text.chars().find(acts), None, "mpitask {view}:\n{}", text.escape_debug());
    assert!(!text.lines().any(|line| line.starts_with("\\r\"") || line.starts_with("\"\\")), "mpitask {view}:\n{text}");
}

fn assert_all_harmless(site: &Site, origin: &str) {
    for view in VIEWS.iter().flat_map(|view| [format!("{view} {origin}"), format!("{view} {origin} --json")]) {
        let reply = site.mpitask(&view);
        assert!(matches!(reply.status, Some(0 | 3)), "mpitask {view}: {reply:#?}");
        assert_harmless(&view, &(reply.stdout.clone() + &reply.stderr));
        assert!(!view.ends_with("--json") || serde_json::from_str::<Value>(&reply.stdout).is_ok());
    }
    let graph = site.mpitask(&format!("why --dot {origin}")).stdout;
    assert_harmless("why --dot", &graph);
    let label = regex::Regex::new(r#"label="([^"\\]|\\.)*"[];,]"#).unwrap();
    assert!(graph.lines().filter(|line| line.contains("label=")).all(|line| label.is_match(line)), "{graph}");

    let mut top = Terminal::top(site, origin);
    top.resize(200, 50).await_text("DEADLOCK").await_text(r"\u{1b}[2J");
    let screens = [
        ("2", "[2 Why]"),
        ("3", "[3 Map]"),
        ("4", "[4 Graph]"),
        ("5", "[5 M"),
        ("6", "[6 C"),
        ("7", "[7 T"),
        ("8", "[8 T"),
    ];
    let pages = [("1c", "› communicator"), ("1d", "› datatype"), ("1\r", "› rank"), ("v", "› source"), ("J", "› jobs")];
    screens
        .into_iter()
        .chain(pages)
        .for_each(|(keys, text)| _ = top.press(keys).await_text(text).await_text("DEADLOCK"));
    assert!(!top.press("q").await_restored().has_received(b"\x1b]0;owned"));
    assert_eq!(top.finish().code(), Some(0));
}

#[test]
fn escapes_newlines_and_bytes_that_are_not_text_do_nothing_in_any_view() {
    let (site, mpi, name) = (Site::new(), Mpi::any(), OsStr::from_bytes(NAME));
    let named = |ending: &str| site.scratch.path().join(OsStr::from_bytes(&[NAME, ending.as_bytes()].concat()));
    let text = fs::read_to_string(repository("tests/programs/names.c")).unwrap();
    let (before, after) = text.split_once("NAME").unwrap();
    let in_one_line: Vec<u8> = NAME.iter().copied().filter(|byte| !b"\n\r".contains(byte)).collect();
    fs::write(named(".c"), [before.as_bytes(), &in_one_line, after.as_bytes()].concat()).unwrap();
    // The compiler wrapper is a script, which such a name would upset.
    let flags = String::from_utf8(site.command(mpi.tool("mpicc")).arg("-show").output().unwrap().stdout).unwrap();
    let mut compile = site.command("cc");
    compile.args(["-g", "-w", "-o"]).args([named(""), named(".c")]).args(flags.split_whitespace().skip(1));
    assert!(compile.status().unwrap().success());

    let job = Job::start(site.monitored(&mpi, 3, &named("")).arg(name).arg(named(".dat")));
    eventually(|| site.why(""), |answer| answer["certain"] == true && answer["waiting"][0].is_object());
    assert_all_harmless(&site, "");
    assert_eq!(site.tasks("r0")[0]["comm"].as_str().map(|comm| comm.contains('流')), Some(true));
    site.view("save odd.json");
    drop(job);

    // A daemon reduces its host's name to plain characters, but a file may have any.
    let mut saved: Value = serde_json::from_slice(&fs::read(site.scratch.path().join("odd.json")).unwrap()).unwrap();
    saved["nodes"][0]["snapshot"]["host"] = name.to_string_lossy().into();
    fs::write(site.scratch.path().join("odd.json"), saved.to_string()).unwrap();
    assert_all_harmless(&site, "--from odd.json");
}

test_each_family!(mpitask_the_program_and_other_preloads_may_have_spaces_and_colons_around_them, Mpi::both());
fn mpitask_the_program_and_other_preloads_may_have_spaces_and_colons_around_them(mpi: Mpi) {
    let site = Site::new();
    let folder = site.scratch.path().join("my tools:v2");
    fs::create_dir(&folder).unwrap();
    fs::copy(MPITASK, folder.join("mpitask")).unwrap();
    fs::copy(mpi.compile("lam/programs/trivial.c"), folder.join("my app")).unwrap();
    let mut command = site.command(folder.join("mpitask"));
    command.arg("run").arg(mpi.tool("mpiexec")).args(["-n", "2"]).arg(folder.join("my app"));
    let _job = Job::start(command.env("LD_PRELOAD", " libm.so.6 libdl.so.2::librt.so.1 "));
    let answer = eventually(|| site.why(""), |answer| answer["certain"] == true);
    assert!(answer["name"] == "my app" && answer["findings"][0]["sites"][0]["line"].is_u64(), "{answer:#}");
    assert!(site.view("stack").contains("trivial.c:"));
}
