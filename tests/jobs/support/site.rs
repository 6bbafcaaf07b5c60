//! One test's own state directory, and everything that runs under it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::{Job, MPITASK, Mpi, eventually, squeezed};

/// Lets Open MPI run as root on few cores, start and end promptly, and nap while it waits.
const OPEN_MPI: [(&str, &str); 8] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    // Otherwise the first ranks of all tests would share one core.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
];

pub struct Site {
    pub scratch: TempDir,
    pub state: PathBuf,
    _turn: Option<File>,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Reply {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// mpitask sees all of a user's MPI processes, so tests take turns, unless `tests/jobs/isolate` keeps them apart.
fn take_turn() -> Option<File> {
    if std::env::var_os("MPITASK_TEST_ISOLATED").is_some() {
        return None;
    }
    let turn = File::create(std::env::temp_dir().join(format!("mpitask-tests-{}", nix::unistd::geteuid()))).unwrap();
    turn.lock().unwrap();
    Some(turn)
}

/// Launchers of Open MPI 4 share a folder, and each removes it if it is empty. Another that is starting just then fails.
fn keep_launchers_folder(temporary: &Path) {
    let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
    let folder = format!("ompi.{}.{}", host.split('.').next().unwrap(), nix::unistd::geteuid());
    fs::create_dir_all(temporary.join(folder).join("kept")).unwrap();
}

impl Site {
    pub fn new() -> Self {
        let turn = take_turn();
        let scratch = tempfile::tempdir().unwrap();
        keep_launchers_folder(scratch.path());
        Self { state: scratch.path().join("state"), scratch, _turn: turn }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.scratch.path()).envs(OPEN_MPI).env("TMPDIR", self.scratch.path());
        command.env("MPITASK_DIR", &self.state).env("MPITASK_LISTEN", "127.0.0.1").env_remove("LD_LIBRARY_PATH");
        command
    }

    /// `mpiexec -n RANKS`, for the caller to complete.
    pub fn mpiexec(&self, mpi: &Mpi, ranks: usize) -> Command {
        let mut command = self.command(mpi.tool("mpiexec"));
        command.args(["-n", &ranks.to_string()]);
        command
    }

    pub fn monitored(&self, mpi: &Mpi, ranks: usize, program: &Path) -> Command {
        let mut command = self.mpiexec(mpi, ranks);
        command.args([MPITASK, "run"]).arg(program);
        command
    }

    /// Compiles a program under `tests/` and starts it, monitored.
    pub fn start(&self, mpi: &Mpi, ranks: usize, source: &str, arguments: &[&str]) -> Job {
        Job::start(self.monitored(mpi, ranks, &mpi.compile(source)).args(arguments))
    }

    pub fn mpitask(&self, words: &str) -> Reply {
        self.command(MPITASK).args(words.split_whitespace()).output().unwrap().into()
    }

    /// The output of a view that must succeed.
    #[track_caller]
    pub fn view(&self, words: &str) -> String {
        let reply = self.mpitask(words);
        assert_eq!(reply.status, Some(0), "mpitask {words}: {reply:#?}");
        reply.stdout
    }

    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.view(&format!("{words} --json"))).unwrap()
    }

    /// What `why --json` says of the only job; null until there is one.
    #[track_caller]
    pub fn why(&self, words: &str) -> Value {
        let reply = self.mpitask(&format!("why --json {words}"));
        let job =
            serde_json::from_str::<Value>(&reply.stdout).unwrap_or_else(|_| panic!("{reply:#?}"))["jobs"][0].clone();
        let is_hang = job["verdict"] == "deadlock" || job["verdict"] == "stalled";
        assert_eq!(reply.status, Some(if is_hang { 3 } else { 0 }), "{reply:#?}");
        job
    }

    /// The tasks of all jobs.
    pub fn tasks(&self, words: &str) -> Vec<Value> {
        let jobs = self.json(words)["jobs"].as_array().unwrap().clone();
        jobs.iter().flat_map(|job| job["tasks"].as_array().unwrap().clone()).collect()
    }

    /// Waits until the table's rows, squeezed, are `rows`.
    #[track_caller]
    pub fn await_rows(&self, rows: &[impl AsRef<str>]) {
        eventually(|| squeezed(&self.view("")), |seen| seen[1..].iter().eq(rows.iter().map(AsRef::as_ref)));
    }

    /// Waits until there are `count` tasks, all blocked in `function`.
    #[track_caller]
    pub fn await_all_in(&self, count: usize, function: &str) -> Vec<Value> {
        eventually(
            || self.tasks(""),
            |tasks| tasks.len() == count && tasks.iter().all(|task| task["function"] == function),
        )
    }

    /// The pid and command line of each process that runs under this site.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let marker = [b"MPITASK_DIR=", self.state.as_os_str().as_bytes()].concat();
        let process = |entry: fs::DirEntry| {
            let variables = fs::read(entry.path().join("environ")).ok()?;
            variables.split(|byte| *byte == 0).find(|variable| *variable == marker)?;
            let command = String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).replace('\0', " ");
            Some((entry.file_name().to_str()?.parse().ok()?, command))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
    }

    pub fn daemons(&self) -> Vec<Pid> {
        let daemons = self.processes().into_iter().filter(|(_, command)| command.contains(" agentd "));
        daemons.map(|(pid, _)| Pid::from_raw(pid)).collect()
    }
}

impl Drop for Site {
    /// Every test also shows that nothing outlives its jobs.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            eventually(|| self.processes(), Vec::is_empty);
        }
        for (pid, _) in self.processes() {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}
