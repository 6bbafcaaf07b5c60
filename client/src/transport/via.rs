//! `--via`: the way to the nodes, for a gateway or for surveyors.

use std::process::Command;
use std::str::FromStr;
use std::{fmt, io};

use itertools::Itertools;
use mpitask_analysis::select::Hosts;

use super::remote;

pub const GATEWAY_SUBCOMMAND: &str = "gateway";
/// Each takes an ssh and a thread here.
const MOST_HOSTS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    /// At least one host. The first is the gateway.
    Ssh(Vec<String>),
    Slurm {
        job: String,
        host: Option<String>,
    },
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
            Some(("ssh", list)) => {
                let hosts: Vec<String> = match list.parse::<Hosts>() {
                    Ok(hosts) => hosts.names().unique().take(MOST_HOSTS + 1).collect(),
                    // Such as `me@node1`.
                    Err(_) => list.split(',').unique().map(str::to_owned).collect(),
                };
                if hosts.len() > MOST_HOSTS {
                    return Err("ssh takes at most 256 hosts; name some of them");
                }
                hosts.iter().all(|host| is_host(host)).then_some(Self::Ssh(hosts))
            }
            Some(("slurm", rest)) => {
                let (job, host) = rest.split_once('@').map_or((rest, None), |(job, host)| (job, Some(host)));
                (is_number(job) && host.is_none_or(is_host))
                    .then(|| Self::Slurm { job: job.to_owned(), host: host.map(str::to_owned) })
            }
            _ => None,
        };
        via.ok_or(
            "give ssh:HOST, a list such as ssh:node[01-04],gpu1, slurm:JOB or slurm:JOB@HOST, where JOB is the number that `mpitask jobs` lists under SLURM",
        )
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh(hosts) => write!(f, "ssh:{}", hosts.join(",")),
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
            None => Self::Ssh(vec![host.to_owned()]),
        }
    }

    pub(crate) fn command(&self, may_prompt: bool) -> io::Result<Command> {
        match self {
            Self::Ssh(hosts) => remote::ssh(&hosts[0], &[GATEWAY_SUBCOMMAND], may_prompt),
            Self::Slurm { job, host } => remote::srun(job, host.as_slice(), GATEWAY_SUBCOMMAND),
        }
    }
}
