//! Real programs give the same results monitored as not, while `mpitask` queries them, and under `mpitask check`.
//! `cargo xtask test-all` installs and runs them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Debug;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use regex::Regex;

use crate::check::{checking, saved_findings};
use crate::support::{Job, MPITASK, Mpi, Reply, Site, installed, package_flags};

const LONGEST_RUN: Duration = Duration::from_secs(600);
const MOST_RUNS: usize = 10;

/// A program whose input is in a site's scratch folder.
pub struct Program {
    pub mpi: Mpi,
    ranks: usize,
    pub words: Vec<OsString>,
}

impl Program {
    fn new(mpi: Mpi, ranks: usize, words: &[&str]) -> Self {
        Self { mpi, ranks, words: words.iter().map(Into::into).collect() }
    }

    /// Debian's HPC Challenge, on 4 ranks and a matrix of this order. It appends to `hpccoutf.txt`.
    pub fn hpcc(site: &Site, order: u32) -> Self {
        let example = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
        let input = Regex::new(r"(?m)^\d+( +Ns)$").unwrap().replace(&example, format!("{order}$1"));
        fs::write(site.scratch.path().join("hpccinf.txt"), input.as_ref()).unwrap();
        Self::new(Mpi::named("openmpi"), 4, &["hpcc"])
    }

    /// The `melt` example of Debian's LAMMPS.
    pub fn lammps(site: &Site, ranks: usize, steps: u32) -> Self {
        let example = fs::read_to_string("/usr/share/lammps/examples/melt/in.melt").unwrap();
        let input = Regex::new(r"(?m)^run\s+\d+").unwrap().replace(&example, format!("run {steps}"));
        fs::write(site.scratch.path().join("in.melt"), input.as_ref()).unwrap();
        Self::new(Mpi::named("openmpi"), ranks, &["lmp", "-in", "in.melt", "-log", "none"])
    }

    pub fn monitored(&self, site: &Site) -> Command {
        self.command(site, &[MPITASK, "run"])
    }

    fn command(&self, site: &Site, before: &[&str]) -> Command {
        let mut command = site.mpiexec(&self.mpi, self.ranks);
        command.args(before).args(&self.words).envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        command
    }

    /// Its `results` under `mpitask check OPTIONS`, and the errors that are reported: each a kind, with a file if it has one.
    fn run_checked<T>(&self, site: &Site, options: &[&str], results: impl Fn(Reply) -> T) -> (T, BTreeSet<String>) {
        let mut reply = run(&mut checking(site, options, &self.command(site, &[])), || ());
        println!("{}", std::mem::take(&mut reply.stderr));
        let error = |finding: &serde_json::Value| {
            let file = finding["sites"][0]["file"].as_str().and_then(|path| path.rsplit('/').next());
            [finding["kind"].as_str(), file].into_iter().flatten().collect::<Vec<_>>().join(" in ")
        };
        (results(reply), saved_findings(site).iter().filter(|finding| finding["kind"] != "leak").map(error).collect())
    }

    /// Its `results`, which are the same bare, monitored, and under `mpitask check OPTIONS`. That finds no error.
    fn run_each_way<T: PartialEq + Debug>(&self, site: &Site, options: &[&str], results: impl Fn(Reply) -> T) -> T {
        let (bare, monitored) = self.run_both_ways(site, &results);
        let (checked, errors) = self.run_checked(site, options, &results);
        assert!(monitored == bare && checked == bare, "{:.2000}", format!("{bare:?}\n{monitored:?}\n{checked:?}"));
        assert_eq!(errors, BTreeSet::new());
        bare
    }

    /// Its `results` when bare, and when monitored and queried.
    fn run_both_ways<T>(&self, site: &Site, results: impl Fn(Reply) -> T) -> (T, T) {
        let bare = results(run(&mut self.command(site, &[]), || ()));
        let (mut rows, mut notes) = (0, BTreeSet::new());
        // A short job may be over before any query has caught it in a call.
        let mut runs = (0..MOST_RUNS).map(|_| {
            let query = || {
                for words in ["-l", "msg", "-c", "-d", "--history"] {
                    let reply = site.mpitask(words);
                    assert_eq!(reply.status, Some(0), "mpitask {words}: {reply:#?}");
                    rows += reply.stdout.lines().filter(|row| words == "-l" && row.starts_with("0/")).count();
                    notes.extend(reply.stderr.lines().map(str::to_owned));
                }
            };
            (results(run(&mut self.monitored(site), query)), rows > 0)
        });
        let (monitored, _) = runs.find(|(_, was_seen)| *was_seen).expect("rank 0 was never seen in a call");
        println!("rank 0 was seen in a call {rows} times; notes: {notes:#?}");
        // Any other note says that something was lost.
        let expected = [
            "no source lines for",
            "nothing is known of rank",
            "has not been seen to start MPI",
            "whose MSG ends in ?",
            "? stands for",
            "spawned world",
            "a collective has failed",
        ];
        notes.retain(|note| !expected.iter().any(|harmless| note.contains(harmless)));
        assert_eq!(notes, BTreeSet::new());
        (bare, monitored)
    }
}

fn run(command: &mut Command, mut meanwhile: impl FnMut()) -> Reply {
    let (mut job, deadline) = (Job::start(command), Instant::now() + LONGEST_RUN);
    while job.is_running() {
        assert!(Instant::now() < deadline, "the job has not ended");
        // Ranks that spin for one another crawl while anything else wants a core.
        let started = Instant::now();
        meanwhile();
        std::thread::sleep(Duration::from_millis(20) + 2 * started.elapsed());
    }
    job.finish()
}

/// Removes a file that the job has written, and gives its contents.
fn take(site: &Site, name: &str) -> Vec<u8> {
    let path = site.scratch.path().join(name);
    let contents = fs::read(&path).unwrap();
    fs::remove_file(path).unwrap();
    contents
}

fn matches(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().find_iter(text).map(|found| found.as_str().to_owned()).collect()
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn hpcc() {
    let site = Site::new();
    let program = Program::hpcc(&site, 1000);
    // A true error: `cross_ping_pong_set` sends a token and enters a Bcast, and the next rank receives the token only after that Bcast.
    assert_eq!(Vec::from_iter(program.run_checked(&site, &[], drop).1), ["needs-buffering"]);
    take(&site, "hpccoutf.txt");
    let bare = program.run_each_way(&site, &["--ignore=needs-buffering"], |reply| {
        assert_eq!(reply.status, Some(0), "{reply:#?}");
        let report = String::from_utf8(take(&site, "hpccoutf.txt")).unwrap();
        matches(r"(?m)^(Success|HPL_\w*norm\w*|PTRANS_residual|MPIRandomAccess\w*_Errors|MPIFFT_maxErr)=.*", &report)
    });
    assert!(bare.len() >= 10 && bare[0] == "Success=1", "{bare:#?}");
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn lammps() {
    let site = Site::new();
    let bare = Program::lammps(&site, 4, 4000).run_each_way(&site, &[], |reply| {
        assert_eq!(reply.status, Some(0), "{reply:#?}");
        // A step, with its temperature, energies and pressure.
        matches(r"(?m)^ +\d+( +-?[\d.]+){5}", &reply.stdout)
    });
    assert_eq!(bare.len(), 81);
}

/// Three quarters of the atoms lie in rank 0's half of the box.
#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn the_profile_of_an_imbalanced_lammps_agrees_with_its_own_table() {
    let (site, layout) =
        (Site::new(), "processors 2 1 1\nregion box block 0 20 0 10 0 10\nregion atoms block 0 13.5 0 10 0 10");
    let (program, path) = (Program::lammps(&site, 2, 12_000), site.scratch.path().join("in.melt"));
    let input = Regex::new(r"(?m)^region.*").unwrap().replace(&fs::read_to_string(&path).unwrap(), layout).into_owned();
    let input = Regex::new(r"(?m)^create_atoms.*").unwrap().replace(&input, "create_atoms 1 region atoms");
    // Cold, so that the atoms stay where they are.
    fs::write(path, input.replace("create 3.0", "create 0.3")).unwrap();
    let launch = program.command(&site, &[]);
    let mut command = site.command(MPITASK);
    command
        .args(["profile", "--json", "--"])
        .arg(launch.get_program())
        .args(launch.get_args())
        .env("OMP_NUM_THREADS", "1");
    let reply = run(&mut command, || ());
    let job = crate::profile::run::reported(&reply.stderr);

    // The sections that are work, each with its least, mean and largest time. The table does not say whose they are.
    let rows = matches(r"(?m)^(Pair|Neigh|Modify) .*", &reply.stdout);
    let sum = |column: usize| {
        rows.iter().map(|row| row.split('|').nth(column).unwrap().trim().parse::<f64>().unwrap()).sum::<f64>()
    };
    let (own, ours) = (sum(2) / sum(3), job["efficiency"]["load_balance"].as_f64().unwrap());
    println!(
        "load balance: {own:.3} by LAMMPS, {ours:.3} by the profile\n{}\n{}",
        rows.join("\n"),
        job["findings"][0]["summary"]
    );
    assert!(
        job["findings"][0]["ranks"] == serde_json::json!([0]) && own < 0.85 && (own - ours).abs() <= 0.03,
        "{job:#}"
    );
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn the_frames_of_a_packaged_application_are_kept() {
    let site = Site::new();
    let _job = Job::start(&mut Program::lammps(&site, 2, 10_000_000).monitored(&site));
    let stacks = crate::support::eventually(|| site.mpitask("stack").stdout, |stacks| stacks.contains("Verlet::run"));
    assert!(stacks.contains("LAMMPS_NS::Input::file") && !stacks.contains("liblammps.so.0+0x"), "{stacks}");
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn no_false_alarm_in_hpcc_or_lammps() {
    for program in [|site: &Site| Program::hpcc(site, 6000), |site: &Site| Program::lammps(site, 4, 10_000_000)] {
        let site = Site::new();
        let _job = Job::start(&mut program(&site).monitored(&site));
        crate::false_alarms::assert_none(&site, Duration::from_secs(10), 1000);
    }
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn parallel_hdf5() {
    let (site, mpi) = (Site::new(), Mpi::named("openmpi"));
    let program = mpi.compile_with("programs/hdf5.c", &["-g", "-I/usr/include/hdf5/openmpi", "-lhdf5_openmpi"]);
    let bare = Program::new(mpi, 3, &[program.to_str().unwrap()]).run_each_way(&site, &[], |reply| {
        assert_eq!(reply, Reply { status: Some(0), stdout: String::new(), stderr: String::new() });
        take(&site, "out.h5")
    });
    assert!(bare.len() > 400 * 3 * 64 * 128 * 4);
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn petsc_solves() {
    let (site, mpi, flags) = (Site::new(), Mpi::named("openmpi"), package_flags("PETSc") + " -g");
    let program = mpi.compile_with("programs/solve.c", &flags.split_whitespace().collect::<Vec<_>>());
    for method in ["bjacobi", "asm", "gamg"] {
        let program = Program::new(mpi.clone(), 3, &[program.to_str().unwrap(), "-pc_type", method]);
        let bare = program.run_each_way(&site, &[], |reply| (reply.status, reply.stdout));
        assert!(bare.0 == Some(0) && bare.1.starts_with("converged"), "{bare:?}");
    }
}

const TRUE_OF_MPI4PY: [&str; 5] = [
    // Doubles and unsigned chars are received as bytes.
    "type-mismatch in test_msgspec.py",
    "type-mismatch in test_p2p_obj.py",
    // NumPy's `long long` is sent as that, and received as `long`.
    "type-mismatch in test_p2p_buf_matched.py",
    // Between two fences, all ranks put to one place.
    "buffer-conflict in test_rma.py",
    // It tests its sends in a loop that ends for another reason.
    "unfinished-request in test_util_sync.py",
];

/// Some of its tests fail on every MPI, so each one's verdict on each rank is compared.
#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn mpi4py_test_suite() {
    for mpi in ["openmpi5", "mpich5"].map(Mpi::wheel) {
        println!("on {}", mpi.name);
        let site = Site::new();
        let modules = format!("PYTHONPATH={}", installed("mpi4py").display());
        let library = format!("MPI4PY_LIBMPI={}", mpi.library().display());
        let suite = installed("mpi4py-source").join("test/main.py");
        // Fault tolerance is an extension, whose requests are rightly reported as unseen. MPICH 5.0.2 hangs in
        // the tests of spawning, even unmonitored.
        let left_out = if mpi.is_open_mpi() { "test_ulfm" } else { "test_ulfm|test_spawn" };
        let script = r#"exec python3 "$0" --no-builddir -e "$1" --verbose 2> "rank$PMIX_RANK$PMI_RANK""#;
        let words = ["env", &modules, &library, "sh", "-c", script, suite.to_str().unwrap(), left_out];
        let verdicts = |_| {
            let logs = String::from_utf8([take(&site, "rank0"), take(&site, "rank1")].concat()).unwrap();
            matches(r"(?m)^test.* \.\.\. (ok|FAIL|ERROR|skipped)", &logs)
        };
        let program = Program::new(mpi, 2, &words);
        let ((bare, monitored), (checked, errors)) =
            (program.run_both_ways(&site, verdicts), program.run_checked(&site, &[], verdicts));
        let passed = bare.iter().filter(|verdict| verdict.ends_with("ok")).count();
        println!("{passed} of {} passed", bare.len());
        for other in [monitored, checked] {
            let differences: Vec<_> = bare.iter().zip(&other).filter(|(bare, other)| bare != other).collect();
            assert!(passed > 3000 && other.len() == bare.len() && differences.is_empty(), "{differences:#?}");
        }
        assert!(errors.iter().all(|error| TRUE_OF_MPI4PY.contains(&error.as_str())), "{errors:#?}");
    }
}
