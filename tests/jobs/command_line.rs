//! What needs no job, and the demo.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::{MPITASK, Mpi, Reply, Site, TITLE};

fn quiet_success(stdout: &str) -> Reply {
    Reply { status: Some(0), stdout: stdout.to_owned(), stderr: String::new() }
}

#[test]
fn no_job_is_the_title_line_alone() {
    let site = Site::new();
    for words in ["", "N", "n0", "i3", "h r1"] {
        assert_eq!(site.mpitask(words), quiet_success(TITLE), "{words}");
    }
    assert_eq!(site.mpitask("-c -c"), quiet_success(""));
    assert_eq!(site.mpitask("--json"), quiet_success("{\"format\":1,\"unreachable\":[],\"jobs\":[]}\n"));
    assert!(!site.state.exists());
}

#[test]
fn bad_input_gets_a_clear_error() {
    let site = Site::new();
    for (words, status, says) in [
        ("-c -d", 2, "'-c' cannot be used with '-d'"),
        ("-x", 2, "unexpected argument '-x'"),
        ("local", 2, "selectors look like n0"),
        ("n1-0", 2, "write 0-1"),
        ("n0,,0", 2, "a number is missing"),
        ("watch --stall 5M true", 2, "write minutes as in 5min"),
        ("watch --kill-waiting 1y true", 2, "years are not taken"),
        ("why --stall 1:2:3:4", 2, "as Slurm writes it"),
        ("run", 2, "<CMD>"),
        ("n3", 1, "there is no node n3"),
        ("--job 77", 1, "there is no job '77'"),
        ("run ./nowhere", 127, "cannot run ./nowhere"),
        ("run /", 126, "cannot run /"),
    ] {
        let reply = site.mpitask(words);
        assert!(reply.status == Some(status) && reply.stderr.contains(says), "{words}: {reply:#?}");
    }
}

#[test]
fn help_and_completions_name_the_options() {
    let site = Site::new();
    for words in ["-h", "--help", "completions bash", "completions zsh", "completions fish"] {
        let text = site.view(words);
        assert!(text.contains("gps") && text.contains("demo"), "{words}");
    }
}

#[test]
fn a_closed_pipe_is_silent() {
    let site = Site::new();
    for words in [&[][..], &["--json"], &["jobs"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = site.command(MPITASK).args(words).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(Reply::from(output), quiet_success(""), "{words:?}");
    }
}

#[test]
fn run_leaves_arguments_streams_signals_and_status_to_its_command() {
    let site = Site::new();
    let shell = |script: &str| site.command("sh").args(["-c", script, MPITASK]).output().unwrap();
    let reply = Reply::from(shell(r#"echo in | "$0" run -- sh -c 'cat; echo "$@" >&2; exit 7' sh -gps -h '$HOME'"#));
    assert_eq!(reply, Reply { status: Some(7), stdout: "in\n".into(), stderr: "-gps -h $HOME\n".into() });
    assert_eq!(shell(r#"exec "$0" run sh -c 'kill -USR1 $$'"#).status.signal(), Some(nix::libc::SIGUSR1));
    for setup in ["", "trap '' PIPE;"] {
        let signals =
            |prefix| shell(&format!("{setup} exec {prefix} grep -E '^Sig(Ign|Blk)' /proc/self/status")).stdout;
        assert_eq!(signals(r#""$0" run"#), signals(""));
    }
}

#[test]
fn run_keeps_other_preloads_and_adds_the_shim_once() {
    let site = Site::new();
    let mut command = site.command(MPITASK);
    command.env("LD_PRELOAD", "libm.so.6").args(["run", MPITASK, "run", "printenv", "LD_PRELOAD"]);
    let preload = Reply::from(command.output().unwrap()).stdout;
    let [shim, other] = preload.trim().split(':').collect::<Vec<_>>()[..] else { panic!("{preload}") };
    assert!(shim.starts_with(site.state.to_str().unwrap()) && other == "libm.so.6", "{preload}");
}

#[test]
fn the_demo_shows_its_hang_and_ends_it() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let path = format!("{}:{}", mpi.directory.display(), std::env::var("PATH").unwrap());
    let reply = Reply::from(site.command(MPITASK).arg("demo").env("PATH", path).output().unwrap());
    assert_eq!((reply.status, reply.stderr.as_str()), (Some(0), ""));
    for shown in ["Recv          1/1        456    ring", "ring.c:22", "cartesian 3", "MPI_VECTOR (4 x 1, 8)"] {
        assert!(reply.stdout.contains(shown), "{}", reply.stdout);
    }
    let pids = regex::Regex::new(r"(\d+) +\S+s +ring\.c").unwrap();
    let is_alive =
        |found: regex::Captures| std::fs::read(format!("/proc/{}/cmdline", &found[1])).is_ok_and(|it| !it.is_empty());
    assert_eq!(pids.captures_iter(&reply.stdout).map(is_alive).collect::<Vec<_>>(), [false; 3]);

    let without_mpi = Reply::from(site.command(MPITASK).arg("demo").env("PATH", "").output().unwrap());
    assert!(without_mpi.status == Some(1) && without_mpi.stderr.contains("pip install mpich"));
}
