//! A run of `tests/programs/uneven.c`, or of its twin in another language, and what its profile should say.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{MPITASK, Mpi, Reply, Site, installed, line_of, nap_library, repository};

pub const C: &str = "programs/uneven.c";
pub const FORTRAN: &str = "programs/uneven.f90";
pub const PYTHON: &str = "programs/uneven.py";

#[derive(Clone, Debug)]
pub struct Run {
    pub mpi: Mpi,
    pub source: &'static str,
    pub pattern: &'static str,
    pub ranks: usize,
    pub slow_rank: usize,
    pub factor: f64,
    pub step_milliseconds: f64,
    pub seconds: f64,
    pub seed: u64,
}

impl Run {
    /// Its slow rank shows even on a machine that other tests crowd, and it runs until it is ended.
    pub fn plain(pattern: &'static str) -> Self {
        let mpi = Mpi::any().napping();
        Self {
            mpi,
            source: C,
            pattern,
            ranks: 4,
            slow_rank: 2,
            factor: 2.0,
            step_milliseconds: 40.0,
            seconds: 1e6,
            seed: 1,
        }
    }

    /// Two ranks that never sleep, for `SPIN=1`.
    pub fn in_short_steps(mpi: Mpi, pattern: &'static str, step_milliseconds: f64, seconds: f64) -> Self {
        Self { mpi: mpi.spinning(), ranks: 2, slow_rank: 1, step_milliseconds, seconds, ..Self::plain(pattern) }
    }

    /// Its profile and [`errors`], on two CPUs. So the daemon takes a rank's CPU each time that it wakes.
    pub fn on_a_full_node(&self) -> (Value, Vec<f64>) {
        let site = Site::new();
        let cpus = mpitask_host::cpus::affinity(std::process::id()).into_iter().flatten().take(2);
        let cpus = cpus.map(|cpu| cpu.to_string()).collect::<Vec<_>>().join(",");
        let (launch, mut command) = (self.under(&site, "profile --json"), site.command("taskset"));
        command.args(["-c", &cpus]).arg(launch.get_program()).args(launch.get_args()).env("SPIN", "1");
        let reply = Reply::from(command.output().unwrap());
        let job = reported(&reply.stderr);
        let errors = errors(&job, &reply.stdout);
        (job, errors)
    }

    pub fn arguments(&self) -> String {
        let Self { pattern, slow_rank, factor, step_milliseconds, seconds, seed, .. } = self;
        format!("{pattern} {slow_rank} {factor} {step_milliseconds} {seconds} {seed}")
    }

    /// The launcher under `mpitask WORDS --`.
    pub fn under(&self, site: &Site, words: &str) -> Command {
        let mut command = site.command(MPITASK);
        command.args(words.split(' ')).arg("--").arg(self.mpi.tool("mpiexec")).args(["-n", &self.ranks.to_string()]);
        if self.source == PYTHON {
            command.arg("python3").arg(repository("tests").join(PYTHON)).env("LD_PRELOAD", nap_library());
            command.env("PYTHONPATH", installed("mpi4py")).env("MPI4PY_LIBMPI", self.mpi.library());
        } else {
            command.arg(self.mpi.compile(self.source));
        }
        command.args(self.arguments().split(' '));
        command
    }

    /// The lines on either side of the stretch in which the slow rank takes longer.
    pub fn lines(&self) -> Value {
        json!(["before", "after"].map(|side| line_of(self.source, &format!("{}: {side}", self.pattern))))
    }

    /// Whether the first finding names the slow rank alone, with its lines.
    pub fn is_named_by(&self, finding: &Value) -> bool {
        finding["kind"] == "imbalance"
            && finding["ranks"] == json!([self.slow_rank])
            && lines_of(finding) == self.lines()
    }
}

pub fn lines_of(finding: &Value) -> Value {
    finding["sites"].as_array().into_iter().flatten().map(|site| site["line"].clone()).collect()
}

/// The job of the JSON in `stderr`.
#[track_caller]
pub fn reported(stderr: &str) -> Value {
    let document =
        stderr.lines().find(|line| line.starts_with('{')).unwrap_or_else(|| panic!("no profile in {stderr}"));
    serde_json::from_str::<Value>(document).unwrap()["jobs"][0].clone()
}

/// For each rank, its share of time in MPI by the profile, less the share that it has printed in `stdout`.
#[track_caller]
pub fn errors(job: &Value, stdout: &str) -> Vec<f64> {
    let error = |rank: &Value| {
        let truth = stdout.lines().find_map(|line| line.strip_prefix(&format!("rank {} in MPI ", rank["rank"])));
        rank["in_mpi"].as_f64().unwrap() - truth.unwrap_or_else(|| panic!("{stdout}")).parse::<f64>().unwrap()
    };
    job["ranks"].as_array().unwrap().iter().map(error).collect()
}
