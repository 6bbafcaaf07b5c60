//! The environment variables and hidden subcommands through which `mpitask run`, the shim and the daemon find each
//! other.

use std::env;
use std::path::PathBuf;

/// Where state lives.
pub const DIR: &str = "MPITASK_DIR";
/// Where daemons listen for other hosts.
pub const LISTEN: &str = "MPITASK_LISTEN";
/// The file to which daemons and tracers append their own failures.
pub const LOG: &str = "MPITASK_LOG";
/// The binary that a rank starts as its daemon. Set by `mpitask run`.
pub const AGENT: &str = "MPITASK_AGENT";
/// The largest group whose members a rank looks up itself.
pub const GROUP_LIMIT: &str = "MPITASK_GROUP_LIMIT";
/// For tests: the most slots that each of a rank's tables may use.
pub const TABLE_LIMIT: &str = "MPITASK_TABLE_LIMIT";
/// Set for a daemon that replaces a lost one.
pub const SUCCESSOR: &str = "MPITASK_SUCCESSOR";
/// The hidden subcommand that runs the daemon.
pub const AGENT_SUBCOMMAND: &str = "agentd";
/// The hidden subcommand that takes stacks.
pub const TRACER_SUBCOMMAND: &str = "tracer";
/// The hidden subcommand that does for a daemon what takes a client.
pub const KEEPER_SUBCOMMAND: &str = "keeper";
/// Set for the daemon of a job that a scheduler runs, and may kill together with that daemon.
pub const SCHEDULED: &str = "MPITASK_SCHEDULED";
/// If this is set to anything but nothing or 0, nothing is monitored.
pub const DISABLE: &str = "MPITASK_DISABLE";
/// If this is 1, each rank allows its user to take its stack where Yama would forbid that.
pub const PTRACE: &str = "MPITASK_PTRACE";

/// Names the `mpitask watch` that started the job.
pub const WATCH: &str = "MPITASK_WATCH";
/// Set by `mpitask check`, to 1 and then `:NAME` for each file whose calls may be buffered as usual. An empty name is any file.
pub const CHECK: &str = "MPITASK_CHECK";
/// Set by a `mpitask run` that has said that the job runs unmonitored, so that nested ones do not.
pub const UNMONITORED: &str = "MPITASK_UNMONITORED";
/// Set by `mpitask run` if Open MPI may pass the shim on to the hosts that it reaches over ssh.
pub const OVER_SSH: &str = "MPITASK_OVER_SSH";
/// In `ASAN_OPTIONS`. AddressSanitizer otherwise ends a program that has anything preloaded before it.
pub const ANY_LINK_ORDER: &str = "verify_asan_link_order=0";
/// How the file of a program begins that cannot load the shim.
pub const ELF_32: &[u8] = b"\x7fELF\x01";

pub fn is_disabled() -> bool {
    env::var_os(DISABLE).is_some_and(|value| !value.is_empty() && value != "0")
}

/// The user's state directory, in the one spelling by which ranks and clients know it.
pub fn state_directory() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    // The shim must not ask the user database, which may load libraries and use the network.
    let state_home = || variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    let path = variable(DIR).or_else(|| Some(state_home()?.join("mpitask")))?;
    Some(std::path::absolute(path).ok()?.components().collect())
}

/// Whether an entry of `LD_PRELOAD` is the shim of some release.
pub fn is_shim(path: &[u8]) -> bool {
    path.rsplit(|byte| *byte == b'/').next().is_some_and(|name| name.starts_with(b"libmpitask-"))
}

/// The entries of a value of `LD_PRELOAD`.
pub fn preloads(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| b": ".contains(byte)).filter(|path| !path.is_empty())
}
