//! Warnings about placement and links, and `mpitask nodes -l`.

use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Job, MPITASK, Mpi, Site, eventually};

fn two_cpus() -> [String; 2] {
    let allowed = sched_getaffinity(Pid::this()).unwrap();
    let mut cpus = (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu).unwrap());
    [(); 2].map(|()| cpus.next().expect("this test needs two CPUs").to_string())
}

/// A healthy job, with a rank on each of `cpus`.
fn start_on(site: &Site, cpus: [&String; 2], program: &str, argument: &str) -> Job {
    let mpi = Mpi::any().spinning();
    let script = r#"shift $PMI_RANK; cpu=$1; shift $((2 - PMI_RANK)); exec taskset -c $cpu "$@""#;
    let mut command = site.mpiexec(&mpi, 2);
    command.args(["sh", "-c", script, "sh"]).args(cpus).args([MPITASK, "run"]).arg(mpi.compile(program)).arg(argument);
    Job::start(&mut command)
}

fn finding(site: &Site, kind: &str) -> Value {
    let answer = site.why("");
    answer["findings"].as_array().into_iter().flatten().find(|it| it["kind"] == kind).cloned().unwrap_or_default()
}

#[test]
fn two_ranks_on_one_core_are_warned_of_and_the_verdict_stands() {
    let (site, [cpu, _]) = (Site::new(), two_cpus());
    let job = start_on(&site, [&cpu, &cpu], "programs/across.c", "never");
    job.await_output("ready");
    let warning = eventually(|| finding(&site, "cpu-overlap"), |warning| warning["ranks"] == json!([0, 1]));
    assert!(warning["summary"].as_str().unwrap().contains(&format!("confined to CPU {cpu}, though their cpuset has")));
    let report = eventually(|| site.view("why"), |report| report.starts_with("PROGRESSING"));
    assert!(report.contains("Warning: CPU overlap") && report.contains(&format!("binding {cpu}, cpuset ")), "{report}");
    assert!(site.view("nodes -l").contains("Warning: CPU overlap"));
}

#[test]
fn a_well_placed_job_gets_no_warning_until_a_stranger_takes_its_core() {
    let (site, [first, second]) = (Site::new(), two_cpus());
    let job = start_on(&site, [&first, &second], "programs/across.c", "never");
    job.await_output("ready");
    let nodes = eventually(|| site.json("nodes -l"), |nodes| nodes["nodes"][0]["ranks"] == json!([0, 1]));
    let node = &nodes["nodes"][0];
    assert_eq!(
        [&node["processes"][0]["binding"], &node["processes"][1]["binding"]],
        [&first, &second].map(|it| it.as_str())
    );
    let parts: Vec<&Value> = node["builds"].as_array().unwrap().iter().map(|build| &build["part"]).collect();
    assert_eq!(parts[..2], ["executable", "libmpi"]);
    let age = |job: &Value| std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - job["started"].as_f64().unwrap();
    eventually(|| site.why(""), |answer| age(answer) > 5.5);
    assert_eq!(site.why("")["findings"], json!([]));
    drop(job);

    let spin = || Job::start(site.command("taskset").args(["-c", &second, "sh", "-c", "while :; do :; done"]));
    let _strangers = [spin(), spin()];
    let _job = start_on(&site, [&first, &second], "programs/lost.c", "computing");
    let warning = eventually(|| finding(&site, "cpu-overlap"), |warning| warning["ranks"] == json!([1]));
    assert!(warning["summary"].as_str().unwrap().contains("rank 1 has waited for a CPU"), "{warning}");
}

#[test]
fn two_executables_under_one_name_differ_even_in_init() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let [plain, optimized] = [&["-g"][..], &["-g", "-O2"]].map(|flags| mpi.compile_with("programs/lost.c", flags));
    let mut command = site.monitored(&mpi, 3, &plain);
    command.args(["late", ":", "-n", "1", MPITASK, "run"]).arg(&optimized).arg("late");
    let _job = Job::start(&mut command);
    eventually(|| finding(&site, "version-drift"), |warning| warning["ranks"] == json!([3]));
    let answer = eventually(|| site.why(""), |answer| answer["findings"][0]["kind"] == "startup");
    assert!(answer["findings"][1]["details"][0].as_str().unwrap().contains(optimized.to_str().unwrap()), "{answer:#}");
}

/// No InfiniBand device is at hand, so the job gets a tree of files in the place of sysfs's.
#[test]
#[ignore = "needs root"]
fn a_device_with_no_active_port_is_warned_of() {
    let (site, mpi) = (Site::new(), Mpi::any());
    for (port, values) in [
        ("mlx5_0/ports/1", ["4: ACTIVE", "5: LinkUp", "100 Gb/sec (4X EDR)", "InfiniBand"]),
        ("mlx5_0/ports/2", ["1: DOWN", "3: Disabled", "10 Gb/sec (4X SDR)", "InfiniBand"]),
        ("mlx5_1/ports/1", ["1: DOWN", "2: Polling", "10 Gb/sec (4X SDR)", "InfiniBand"]),
        ("mlx5_2/ports/1", ["1: DOWN", "3: Disabled", "40 Gb/sec (4X QDR)", "Ethernet"]),
    ] {
        let folder = site.scratch.path().join("class/infiniband").join(port);
        fs::create_dir_all(&folder).unwrap();
        for (name, value) in ["state", "phys_state", "rate", "link_layer"].iter().zip(values) {
            fs::write(folder.join(name), format!("{value}\n")).unwrap();
        }
    }
    // The library keeps the real tree: only the daemon, which the first rank starts, is shown ours.
    let daemon = site.scratch.path().join("daemon");
    let script = format!(
        "#!/bin/sh\nexec unshare -m sh -c 'mount --bind class /sys/class && exec \"$@\"' sh {MPITASK} \"$@\"\n"
    );
    fs::write(&daemon, script).unwrap();
    fs::set_permissions(&daemon, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = site.monitored(&mpi, 2, "env".as_ref());
    command.arg(format!("MPITASK_AGENT={}", daemon.display())).arg(mpi.compile("programs/across.c")).arg("never");
    let _job = Job::start(command.env("PATH", "/usr/bin:/bin"));
    let warning = eventually(|| finding(&site, "link-down"), |warning| !warning.is_null());
    assert!(warning["summary"].as_str().unwrap().starts_with("Link down: mlx5_1 on "), "{warning}");
    let listing = site.view("nodes -l");
    for line in [
        "mlx5_0 port 1: PORT_ACTIVE, LINK_UP, 4X 25.0 Gbps, InfiniBand",
        "mlx5_1 port 1: PORT_DOWN, POLLING, 4X 2.5 Gbps",
    ] {
        assert!(listing.contains(line), "{listing}");
    }
}
