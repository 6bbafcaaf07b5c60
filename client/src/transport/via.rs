//! `--via`: how a gateway is started on a node.

use std::process::Command;
use std::str::FromStr;
use std::{env, fmt, io};

pub const GATEWAY_SUBCOMMAND: &str = "gateway";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Ssh(String),
    Slurm { job: String, host: Option<String> },
}

impl FromStr for Via {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // What begins with a dash would be an option to ssh.
        let is_host = |host: &str| {
            !host.is_empty()
                && !host.starts_with('-')
                && host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_@:".contains(it))
        };
        let is_number = |job: &str| !job.is_empty() && job.chars().all(|it| it.is_ascii_digit());
        let via = match text.split_once(':') {
            Some(("ssh", host)) => is_host(host).then(|| Self::Ssh(host.to_owned())),
            Some(("slurm", rest)) => {
                let (job, host) = rest.split_once('@').map_or((rest, None), |(job, host)| (job, Some(host)));
                (is_number(job) && host.is_none_or(is_host))
                    .then(|| Self::Slurm { job: job.to_owned(), host: host.map(str::to_owned) })
            }
            _ => None,
        };
        via.ok_or(
            "give ssh:HOST, slurm:JOB or slurm:JOB@HOST, where JOB is the number that `mpitask jobs` lists under SLURM",
        )
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh(host) => write!(f, "ssh:{host}"),
            Self::Slurm { job, host: None } => write!(f, "slurm:{job}"),
            Self::Slurm { job, host: Some(host) } => write!(f, "slurm:{job}@{host}"),
        }
    }
}

impl Via {
    /// The way to `host`, which runs a part of Slurm's `job` if there is one.
    pub(crate) fn to(host: &str, job: Option<u32>) -> Self {
        match job {
            // Slurm knows a node by its short name.
            Some(job) => Self::Slurm { job: job.to_string(), host: host.split('.').next().map(str::to_owned) },
            None => Self::Ssh(host.to_owned()),
        }
    }

    pub(crate) fn command(&self, may_prompt: bool) -> io::Result<Command> {
        let program = env::current_exe()?;
        let mut command = Command::new(if matches!(self, Self::Ssh(_)) { "ssh" } else { "srun" });
        match self {
            Self::Ssh(host) => {
                let quoted = shlex::try_quote(&program.to_string_lossy()).map_err(io::Error::other)?.into_owned();
                command.args(["-T", "-x", "-o", "ConnectTimeout=5"]).args((!may_prompt).then_some("-oBatchMode=yes"));
                command.args(["--", host, &format!("exec {quoted} {GATEWAY_SUBCOMMAND}")]);
            }
            Self::Slurm { job, host } => {
                // Inside an allocation, these would give the step the shape of the job.
                let inherited = env::vars_os().map(|(name, _)| name).filter(|name| {
                    name.to_str().is_some_and(|name| name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF"))
                });
                inherited.for_each(|name| _ = command.env_remove(name));
                command.args([
                    "--overlap",
                    "--nodes=1",
                    "--ntasks=1",
                    "--mpi=none",
                    "--unbuffered",
                    "--quiet",
                    "--job-name=mpitask",
                ]);
                command.arg(format!("--jobid={job}")).args(host.iter().map(|host| format!("--nodelist={host}")));
                command.arg(program).arg(GATEWAY_SUBCOMMAND);
            }
        }
        Ok(command)
    }
}
