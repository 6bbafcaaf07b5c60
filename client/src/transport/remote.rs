//! Runs this binary on other hosts. Starting and ending it there is left to ssh and Slurm.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use mpitask_analysis::text::printable;

pub const START_TIME: Duration = Duration::from_secs(20);
pub const START_TIME_WITH_PASSWORD: Duration = Duration::from_secs(120);
/// In bytes.
const MOST_QUOTED: u64 = 400;

pub fn ssh(host: &str, words: &[&str], may_prompt: bool) -> io::Result<Command> {
    let program = env::current_exe()?.to_string_lossy().into_owned();
    let line = shlex::try_join(["exec", &program].iter().chain(words).copied()).map_err(io::Error::other)?;
    let mut command = Command::new("ssh");
    command.args(["-T", "-x", "-o", "ConnectTimeout=5"]).args((!may_prompt).then_some("-oBatchMode=yes"));
    command.args(["--", host, &line]);
    Ok(command)
}

/// A step of `job` that shares its CPUs, with a task on each of `nodes`, or else on any one node.
pub fn srun(job: &str, nodes: &[String], subcommand: &str) -> io::Result<Command> {
    let mut command = Command::new("srun");
    // Inside an allocation, these would give the step the shape of the job.
    let inherited = env::vars_os().map(|(name, _)| name).filter(|name| {
        name.to_str().is_some_and(|name| {
            ["SLURM_", "SRUN_"].iter().any(|it| name.starts_with(it)) && !name.starts_with("SLURM_CONF")
        })
    });
    inherited.for_each(|name| _ = command.env_remove(name));
    command.args([
        "--overlap",
        "--mem=0",
        "--gres=none",
        "--cpu-bind=none",
        "--mpi=none",
        "--quiet",
        "--job-name=mpitask",
    ]);
    command.arg(format!("--jobid={job}")).args(["nodes", "ntasks"].map(|it| format!("--{it}={}", nodes.len().max(1))));
    command.args((!nodes.is_empty()).then(|| format!("--nodelist={}", nodes.join(","))));
    // The output of several tasks must be merged by whole lines, and one's failure must not end the others.
    command.args(if nodes.len() > 1 {
        &["--ntasks-per-node=1", "--kill-on-bad-exit=0", "--wait=0"][..]
    } else {
        &["--unbuffered"]
    });
    command.arg(env::current_exe()?).arg(subcommand);
    Ok(command)
}

/// What a command has written to its standard error.
pub struct Complaints(File);

impl Complaints {
    pub fn of(command: &mut Command) -> io::Result<Self> {
        let file = mpitask_shm::create_memfd("errors")?;
        command.stderr(file.try_clone()?);
        Ok(Self(file))
    }

    /// The last few lines, as one.
    pub fn latest(&self) -> Option<String> {
        let length = self.0.metadata().ok()?.len();
        let mut end = vec![0; length.min(MOST_QUOTED) as usize];
        self.0.read_exact_at(&mut end, length.saturating_sub(MOST_QUOTED)).ok()?;
        let said = String::from_utf8_lossy(&end);
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).map(printable).collect();
        (!lines.is_empty()).then(|| lines.join("; "))
    }
}
