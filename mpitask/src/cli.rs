//! The command line. Help, manual pages and completions all come from these definitions.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueHint};
use mpitask_analysis::select::Selector;
use mpitask_client::unmonitored::SURVEYOR_SUBCOMMAND;
use mpitask_client::{GATEWAY_SUBCOMMAND, Via};
use mpitask_protocol::environment::{AGENT_SUBCOMMAND, KEEPER_SUBCOMMAND, TRACER_SUBCOMMAND};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::wire::{DaemonKey, Occasion};

pub use crate::check::Ignored;
pub use crate::shell_settings::Syntax;
use crate::times::{interval, seconds, window};

/// In seconds.
pub const WHY_STALL: f64 = 10.0;

const SELECTORS: &str = "\
Selectors (a LIST is like 0-3,5):
  nLIST       nodes; N or C is all, h this host, o the node of rank 0
  @HOSTS      the nodes on these hosts, like @node7 or @node[01-04],gpu1
  cLIST       the nodes of these CPUs, counting one CPU per process
  iLIST       processes by their index on each selected node; also %LIST
  rLIST       processes by their rank in MPI_COMM_WORLD
  pLIST       processes by pid
  n0,i9       one process, as -gps prints it

Examples:
  mpitask why --job 4242           why a Slurm job hangs, however it was started
  mpirun -n 4 mpitask run ./app    start a job, monitored
  mpitask why                      whether it is stuck, and whose fault that is
  mpitask top                      the same, live, with the source
  mpitask profile                  why it is slow, and which rank the others wait for
  mpitask check mpirun -n 4 ./app  the MPI errors that do not hang yet
  mpitask stack                    where each rank is, even without `mpitask run`
  mpitask -l                       what each rank waits for, and at which line
  mpitask -c n0 i9                 the communicator that one process is using";

/// Show what each rank of an MPI job is waiting for
///
/// Prints one line for each process of your jobs that were started with `mpitask run`: the MPI call
/// that it is in, with its peer or root, tag, communicator, count and datatype. Looking does not
/// disturb the job. With --job it also reads a job that was started without, by pausing each rank for a moment.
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

/// Which jobs to look at.
#[derive(Args, Default)]
pub struct JobChoice {
    /// Only this job, by the id that `mpitask jobs` lists, or by Slurm's; it may have been started without `mpitask run`
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Read a file that `mpitask save` wrote, instead of the live jobs; it may be gzipped, and - is standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub from: Option<PathBuf>,
    /// Read what was kept of the last job that crashed or was killed
    #[arg(long, conflicts_with = "from")]
    pub last: bool,
    /// Reach the nodes through one of them, if a firewall is in the way: ssh:HOST or slurm:JOB; for a job without
    /// `mpitask run` or Slurm, list them all: ssh:node[01-04]
    #[arg(long, value_name = "GATEWAY", conflicts_with_all = ["from", "last"])]
    pub via: Option<Via>,
}

/// What every view takes.
#[derive(Args, Default)]
pub struct Scope {
    #[command(flatten)]
    pub choice: JobChoice,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Which processes to show; all, by default
    #[arg(value_name = "SELECTOR")]
    pub selectors: Vec<Selector>,
}

#[derive(Args)]
pub struct Why {
    /// How long nothing must have moved before a job is stalled, as in 30, 90s, 5min or 1:30:00
    #[arg(long, value_name = "TIME", default_value_t = WHY_STALL, value_parser = seconds)]
    pub stall: f64,
    /// Print who waits for whom as a graph for Graphviz
    #[arg(long, conflicts_with = "json")]
    pub dot: bool,
    /// Leave nothing out, even if the report does not fit the screen
    #[arg(short = 'l')]
    pub long: bool,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Args)]
pub struct Stack {
    /// Show every frame and thread, and do not fold those of libraries
    #[arg(short = 'l')]
    pub long: bool,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Args)]
pub struct Traffic {
    /// List every flow, with exact bytes, and not only the largest
    #[arg(short = 'l')]
    pub long: bool,
    /// Write the flows between hosts as a schedule file for InfiniBand congestion analysis
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "order")]
    pub schedule: Option<PathBuf>,
    /// Write the order file that goes with the schedule: each rank's host
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "schedule")]
    pub order: Option<PathBuf>,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Args)]
pub struct Profile {
    /// Profile the next TIME, as in 30, 90s, 5min or 1:30:00, and not the time since the job began
    #[arg(long = "for", value_name = "TIME", value_parser = window, conflicts_with_all = ["from", "last"])]
    pub window: Option<Duration>,
    /// Also draw the ranks against time
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub svg: Option<PathBuf>,
    #[command(flatten)]
    pub scope: Scope,
    /// The command to run, monitored; its profile goes to stderr when it ends
    #[arg(last = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    #[arg(conflicts_with_all = ["window", "job", "from", "last"])]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Top {
    /// How long nothing must have moved before a job is stalled, as in 30, 90s, 5min or 1:30:00
    #[arg(long, value_name = "TIME", default_value_t = WHY_STALL, value_parser = seconds)]
    pub stall: f64,
    /// The time between samples, from 0.2 s to 1 h
    #[arg(long, value_name = "TIME", default_value = "1", value_parser = interval)]
    pub interval: Duration,
    /// Draw with ASCII only, as in a locale that is not UTF-8
    #[arg(long)]
    pub ascii: bool,
    #[command(flatten)]
    pub choice: JobChoice,
    /// Which processes to list at first; all, by default
    #[arg(value_name = "SELECTOR", value_parser = |word: &str| word.parse::<Selector>().map(|_| word.to_owned()))]
    pub selectors: Vec<String>,
}

#[derive(Args)]
pub struct Watch {
    /// How long nothing must have moved before a job is stalled, as in 30, 90s, 5min or 1:30:00
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = seconds)]
    pub stall: f64,
    /// After the stall time, also end a job whose hang is not certain or spares some ranks; and one that it did not start
    #[arg(long)]
    pub kill_stalled: bool,
    /// End a job that waits for ranks outside MPI, once no rank has completed a call for this long
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub kill_waiting: Option<f64>,
    /// With each report, save the job as `mpitask save` does
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub save: Option<PathBuf>,
    /// With each report of a hang, crash, SIGTERM or silent node, run this shell command, with the facts in MPITASK_* variables
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub exec: Option<OsString>,
    /// Watch only this running job, by the id that `mpitask jobs` lists, or by Slurm's
    #[arg(long, value_name = "ID", conflicts_with = "command")]
    pub job: Option<String>,
    /// Reach the nodes through one of them, if a firewall is in the way: ssh:HOST or slurm:JOB
    #[arg(long, value_name = "GATEWAY")]
    pub via: Option<Via>,
    /// The command to run, monitored
    #[arg(trailing_var_arg = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Check {
    /// Leave out findings of this kind, or those whose library, source file or function has PATTERN in its name; * is any text
    #[arg(long, value_name = "KIND[:PATTERN]")]
    pub ignore: Vec<Ignored>,
    /// Save the jobs with their findings, for `mpitask why --from FILE`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub save: Option<PathBuf>,
    /// How long nothing must have moved before a job that only polls is ended, as in 30, 90s or 5min
    #[arg(long, value_name = "TIME", default_value_t = WHY_STALL, value_parser = seconds)]
    pub stall: f64,
    /// Reach the nodes through one of them, if a firewall is in the way: ssh:HOST or slurm:JOB
    #[arg(long, value_name = "GATEWAY")]
    pub via: Option<Via>,
    /// The command to run: a launcher, or whatever starts launchers
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Doctor {
    /// Reach the nodes through one of them, if a firewall is in the way: ssh:HOST or slurm:JOB
    #[arg(long, value_name = "GATEWAY")]
    pub via: Option<Via>,
    /// The launcher and its options, without a program; by default `mpiexec -n 2`
    #[arg(trailing_var_arg = true, value_name = "LAUNCHER", value_hint = ValueHint::CommandWithArguments)]
    pub launcher: Vec<OsString>,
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
    /// Say whether a job is stuck, who causes it, at which line, and what to do
    ///
    /// The verdict is progressing, waiting, stalled, deadlock or unknown. Selectors narrow what is
    /// printed, never what is analysed. The exit status is 3 for a deadlock or a stall.
    Why(Why),
    /// Say where a job's time goes, and which rank and lines the others wait for
    ///
    /// Every monitored job is sampled from its start, so there is nothing to turn on, and no rank is paused.
    /// Selectors narrow the shares of time, and not the findings. Given a command after --, it runs that
    /// monitored, reports on stderr when that ends, however it ends, and exits with its status.
    Profile(Profile),
    /// Show a job live, and find your way from its verdict to the source line
    ///
    /// The cursor starts on the rank at fault. Enter opens it, w goes to the rank that it waits for, ? lists
    /// all keys and q quits. If no job runs yet, it waits for one.
    Top(Top),
    /// Stay silent until a job hangs or crashes, then report on stderr
    ///
    /// Given a command, it runs it monitored. A job with a certain deadlock is ended once all its ranks are
    /// stuck or finished; the command and its other jobs go on, and the status is then 3, not the command's.
    /// Any other hang or long wait is reported once, after the stall time, and so is the job shortly before
    /// Slurm's time limit. Without a command it watches your running jobs, until one hangs or all have ended.
    Watch(Watch),
    /// Run a command with nothing buffered, and report its MPI errors, also those that do not hang
    ///
    /// Every send waits for its receive, and every collective for all members. Types, counts, roots and operations are
    /// compared, buffers are watched, and what is left at MPI_Finalize is listed. A job that hangs is ended. The report
    /// goes to stderr. The exit status is 3 after an error, and otherwise the command's.
    Check(Check),
    /// Save all that the views need in one file, for --from
    Save {
        /// The file to write
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        #[command(flatten)]
        choice: JobChoice,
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
    /// Show the stacks of all ranks, merged into one tree, the odd ones first
    ///
    /// Each selected rank is paused for a moment. It also finds a job on this host that was started without
    /// `mpitask run`. Of several jobs it takes those whose ranks wait, unless --job or a node or pid names one.
    Stack(Stack),
    /// Show who has sent how much to whom, between ranks and between nodes
    ///
    /// It counts point-to-point messages since the job began, and neither collectives nor one-sided
    /// operations. Selectors keep the flows from and to the selected ranks.
    Traffic(Traffic),
    /// List the running jobs
    Jobs {
        /// List the jobs that are kept, with when and how each ended; --last --job ID opens one
        #[arg(long, conflicts_with_all = ["from", "last", "via", "selectors"])]
        ended: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// List the nodes of the running jobs: their ids, hosts, ranks and CPUs, and whether they answer
    Nodes {
        /// Add each rank's binding, cpuset and activity, and each node's library builds, ports and stuck sockets
        #[arg(short = 'l')]
        long: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Print the settings that monitor every job of a shell
    ///
    /// Add `eval "$(mpitask env)"` to ~/.bashrc, and start your jobs as usual. MPITASK_DISABLE=1 opts a job out.
    Env {
        /// What will read the settings; by default, your login shell
        #[arg(long, value_name = "SHELL")]
        shell: Option<Syntax>,
        /// For a whole site: put the library that is preloaded in this folder, for all users to read
        #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        lib: Option<PathBuf>,
    },
    /// Start a small job that hangs, show it, and end it
    ///
    /// It needs an MPI's mpicc and mpiexec on the PATH.
    Demo,
    /// Check with a job of two ranks that mpitask works at this site, and say how to fix what does not
    ///
    /// It needs an MPI's mpicc on the PATH. To check other hosts too, give a launcher that starts the ranks there,
    /// as in `mpitask doctor srun -N 2`. The exit status is 1 if a check fails.
    Doctor(Doctor),
    /// Print a completion script for a shell
    ///
    /// For bash, add `source <(mpitask completions bash)` to ~/.bashrc.
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// The other end of --via
    #[command(hide = true, name = GATEWAY_SUBCOMMAND)]
    Gateway,
    /// Reads one node's jobs that have no shim
    #[command(hide = true, name = SURVEYOR_SUBCOMMAND)]
    Surveyor { node: Option<String> },
    /// Takes stacks for a daemon or for `stack`
    #[command(hide = true, name = TRACER_SUBCOMMAND)]
    Tracer,
    /// The node daemon, which ranks start by themselves
    #[command(hide = true, name = AGENT_SUBCOMMAND)]
    Agentd {
        job: JobId,
        #[arg(value_parser = daemon_key)]
        key: DaemonKey,
    },
    /// Runs an errand of a daemon's
    #[command(hide = true, name = KEEPER_SUBCOMMAND)]
    Keeper {
        job: JobId,
        #[arg(value_parser = daemon_key)]
        key: DaemonKey,
        #[command(subcommand)]
        errand: Errand,
    },
}

#[derive(Subcommand)]
pub enum Errand {
    /// Looks up the source lines of the node that the daemon has written
    Lines {
        #[arg(long)]
        sparing: bool,
    },
    /// Has the job's other daemons write their nodes
    Alert {
        #[arg(value_parser = |name: &str| Occasion::ALL.into_iter().find(|it| format!("{it:?}") == name).ok_or("not an occasion"))]
        occasion: Occasion,
    },
    /// Prints the seconds until a job's time limit
    TimeLeft { slurm_job: u32 },
}

fn daemon_key(name: &str) -> Result<DaemonKey, &'static str> {
    DaemonKey::from_name(name).ok_or("not a daemon's name")
}

/// Exits on a usage error, or after printing help.
pub fn parse(words: impl Iterator<Item = OsString>) -> Cli {
    let mut words: Vec<OsString> = words.collect();
    // clap would read LAM's spelling as three short options. A command's words are not ours.
    if words.get(1).is_none_or(|first| !["run", "watch", "check", "doctor"].map(OsString::from).contains(first)) {
        let ours = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let words = &mut words[..ours];
        words.iter_mut().filter(|word| *word == "-gps").for_each(|word| *word = "--gps".into());
        // Of any other option the last counts, but here that would drop a file in silence.
        let is_from = |word: &&OsString| *word == "--from" || word.as_encoded_bytes().starts_with(b"--from=");
        if words.iter().filter(is_from).count() > 1 {
            Cli::command().error(ErrorKind::ArgumentConflict, "--from is given twice; read one file at a time").exit();
        }
    }
    Cli::parse_from(words)
}
