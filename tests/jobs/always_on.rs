//! `mpitask env`: jobs are monitored with nothing on their command line.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Job, MPITASK, Mpi, Reply, Site, Testbed, eventually, test_each_family};

/// A shell that has read the settings, twice, and then runs `script` with `words`.
fn shell(site: &Site, script: &str) -> Command {
    let mut shell = site.command("sh");
    let settings = format!(r#"eval "$({MPITASK} env --shell sh)""#);
    shell.args(["-c", &format!("{settings}; {settings}; {script}"), "sh"]);
    shell
}

test_each_family!(a_job_of_such_a_shell_is_monitored_unless_it_opts_out, Mpi::newest());
fn a_job_of_such_a_shell_is_monitored_unless_it_opts_out(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile("programs/dies.c"));
    let start =
        |script| Job::start(shell(&site, script).arg(mpi.tool("mpiexec")).args(["-n", "2"]).arg(&program).arg("hang"));
    let job = start(r#"exec "$@""#);
    eventually(|| site.why(""), |answer| answer["certain"] == true);
    drop(job);
    eventually(|| site.processes(), Vec::is_empty);

    let job = start(r#"MPITASK_DISABLE=1 exec "$@""#);
    job.await_output("ready");
    assert_eq!((site.daemons(), site.json("jobs")["jobs"].clone()), (vec![], serde_json::json!([])));
}

#[test]
fn other_programs_run_as_before_and_write_nothing() {
    let site = Site::new();
    let script = r#"echo 'int main(void) { return 3; }' | cc -xc - && ./a.out; python3 -c "print($?)"; echo "$LD_PRELOAD $ASAN_OPTIONS""#;
    let reply = Reply::from(shell(&site, script).output().unwrap());
    let shim = fs::read_dir(site.state.join("lib"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .find(|it| it.extension().unwrap() == "so");
    let expected = format!("3\n{} verify_asan_link_order=0\n", shim.unwrap().display());
    assert_eq!(reply, Reply { status: Some(0), stdout: expected, stderr: String::new() });
    assert_eq!(fs::read_dir(&site.state).unwrap().count(), 1);
}

#[test]
fn each_syntax_quotes_its_values() {
    let site = Site::new();
    let line = |shell: &str| {
        let printed = site.command(MPITASK).args(["env", "--shell", shell]).env("ASAN_OPTIONS", "a='$b!'").output();
        Reply::from(printed.unwrap()).stdout.lines().next().unwrap().replace(":verify_asan_link_order=0", "")
    };
    assert_eq!(line("bash"), r"export ASAN_OPTIONS='a='\''$b!'\''';");
    assert_eq!(line("tcsh"), r"setenv ASAN_OPTIONS 'a='\''$b\!'\''';");
    assert_eq!(line("fish"), r"set -gx ASAN_OPTIONS 'a=\'$b!\'';");
    assert_eq!(line("prolog"), "export ASAN_OPTIONS=a='$b!'");

    assert!(site.mpitask("env --shell lua").stderr.contains("name its folder with --lib"));
    let shared = site.scratch.path().join("shared");
    let module = site.view(&format!("env --shell tcl --lib {}", shared.display()));
    let shim = fs::read_dir(&shared).unwrap().next().unwrap().unwrap().path();
    assert!(module.contains(&format!("prepend-path LD_PRELOAD {}\n", shim.display())), "{module}");
    assert_eq!(shim.metadata().unwrap().permissions().mode() & 0o777, 0o644);
}

#[test]
#[ignore = "needs root"]
fn on_a_cluster_with_ssh_and_sbatch() {
    let testbed = Testbed::up("--slurm");
    let script =
        r#"eval "$(mpitask env)"; ssh n1 hostname; sbatch --parsable -N3 --wrap 'srun --mpi=pmix across.openmpi'"#;
    let reply = testbed.run_as("alice", "login", script);
    assert_eq!(reply, Reply { status: Some(0), stdout: "n1\n1\n".to_owned(), stderr: String::new() });
    assert_eq!(testbed.await_deadlock(1, "")["slurm"], "1.0");
    testbed.on("alice", "login", "scancel 1");
    testbed.await_idle();
}

/// As an administrator's TaskProlog would, from a folder that users cannot write to.
#[test]
#[ignore = "needs root"]
fn a_site_monitors_each_user_in_their_own_directory() {
    let testbed = Testbed::up("--slurm");
    testbed.on("root", "login", "HOME=/nowhere mpitask env --shell sh --lib /home/site/lib > /usr/local/bin/settings");
    let job = Job::start(&mut testbed.command(
        "bob",
        "login",
        ". /usr/local/bin/settings; exec srun -N3 --mpi=pmi2 across.mpich",
    ));
    eventually(|| testbed.run_as("bob", "login", "mpitask why").stdout, |report| report.starts_with("DEADLOCK"));
    assert_eq!(testbed.view("jobs").lines().count(), 1);
    assert_eq!(testbed.on("bob", "login", "ls .local/state/mpitask | grep -c lib || true"), "0\n");
    testbed.on("bob", "login", "scancel 1");
    job.finish();
}
