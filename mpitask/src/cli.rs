//! The command line. Help, manual pages and completions all come from these definitions.

use std::ffi::OsString;

use clap::{Args, Parser, Subcommand, ValueHint};
use mpitask_analysis::select::Selector;
use mpitask_protocol::environment::AGENT_SUBCOMMAND;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::DaemonKey;

const SELECTORS: &str = "\
Selectors (a LIST is like 0-3,5):
  nLIST       nodes; N or C is all, h this host, o the node of rank 0
  cLIST       the nodes of these CPUs, counting one CPU per process
  iLIST       processes by their index on each selected node; also %LIST
  rLIST       processes by their rank in MPI_COMM_WORLD
  pLIST       processes by pid
  n0,i9       one process, as -gps prints it

Examples:
  mpirun -n 4 mpitask run ./app    start a job, monitored
  mpitask -l                       what each rank waits for, and at which line
  mpitask -c n0 i9                 the communicator that one process is using";

/// Show what each rank of an MPI job is waiting for
///
/// Prints one line for each process of your jobs that were started with `mpitask run`: the MPI call
/// that it is in, with its peer or root, tag, communicator, count and datatype. Looking does not
/// disturb the job.
#[derive(Parser)]
#[command(name = "mpitask", version, args_conflicts_with_subcommands = true, after_help = SELECTORS)]
#[command(disable_help_subcommand = true, args_override_self = true, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub layout: Layout,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Layout {
    /// Describe the communicator of each process's call
    #[arg(short = 'c', conflicts_with = "datatypes")]
    pub communicators: bool,
    /// Describe the datatype of each process's call
    #[arg(short = 'd')]
    pub datatypes: bool,
    /// Name processes by node and index, not by world rank; also written -gps
    #[arg(long)]
    pub gps: bool,
    /// Add host, pid, time in the call, source line, and each process's requests and epochs
    #[arg(short = 'l')]
    pub long: bool,
    /// List the latest calls of each thread
    #[arg(long, conflicts_with_all = ["communicators", "datatypes"])]
    pub history: bool,
}

/// What every view takes.
#[derive(Args, Default)]
pub struct Scope {
    /// Show only this job, as `mpitask jobs` lists it
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Which processes to show; all, by default
    #[arg(value_name = "SELECTOR")]
    pub selectors: Vec<Selector>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program or a launcher, monitored
    ///
    /// Put it before the program (`srun mpitask run ./app`) or before the launcher
    /// (`mpitask run mpirun -n 4 ./app`). The command takes the place of mpitask, so streams, signals and
    /// exit status are its own. If monitoring cannot be set up, the command runs without.
    Run {
        /// The command and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// List the messages that were sent and not received
    ///
    /// A message that a posted receive has matched counts as received. Selectors pick the destination.
    /// The list is exact for ranks that stand still; for others it may include messages in flight.
    Msg {
        /// Name processes by node and index, not by world rank; also written -gps
        #[arg(long)]
        gps: bool,
        /// Add the call that sent each message, and its source line
        #[arg(short = 'l')]
        long: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// List the running jobs
    Jobs {
        #[command(flatten)]
        scope: Scope,
    },
    /// Start a small job that hangs, show it, and end it
    ///
    /// It needs an MPI's mpicc and mpiexec on the PATH.
    Demo,
    /// Print a completion script for a shell
    ///
    /// For bash, add `source <(mpitask completions bash)` to ~/.bashrc.
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// The node daemon, which ranks start by themselves
    #[command(hide = true, name = AGENT_SUBCOMMAND)]
    Agentd {
        job: JobId,
        #[arg(value_parser = |name: &str| DaemonKey::from_name(name).ok_or("not a daemon's name"))]
        key: DaemonKey,
    },
}

/// Exits on a usage error, or after printing help.
pub fn parse(words: impl Iterator<Item = OsString>) -> Cli {
    let mut words: Vec<OsString> = words.collect();
    // clap would read LAM's spelling as three short options. After `run`, the words are not ours.
    if words.get(1).is_none_or(|first| first != "run") {
        words.iter_mut().filter(|word| *word == "-gps").for_each(|word| *word = "--gps".into());
    }
    Cli::parse_from(words)
}
