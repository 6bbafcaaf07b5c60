//! Open MPI passes no environment over ssh. This makes it pass ours, unless that could change how the job starts:
//! remote ranks that run unmonitored are the lesser harm.
//!
//! Its own list of variables is fatal beside a `-x`, and a wrapper for the ranks changes how their program is found.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

pub const ANY_LINK_ORDER: &str = "verify_asan_link_order=0";

/// For Open MPI 4: the command that starts its remote daemons, whose environment their ranks inherit. Open MPI 5 cuts
/// that at an `=` when one daemon starts another.
const LAUNCH_AGENT: &str = "OMPI_MCA_orte_launch_agent";
/// For Open MPI 5: the variables that ranks get, after the two patterns that are the default.
const HARVEST: (&str, &str) = ("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*,LD_PRELOAD,ASAN_OPTIONS,MPITASK_*");
/// From these, other hosts could not load the shim, and would say so in the job's output.
const NOT_SHARED: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

/// `variables` must preload nothing but the shim.
pub fn forward(variables: &mut BTreeMap<OsString, OsString>, directory: &Path) {
    let is_rank = ["PMIX_RANK", "PMI_RANK"].iter().any(|name| variables.contains_key(OsStr::new(name)));
    if is_rank || NOT_SHARED.iter().any(|folder| directory.starts_with(folder)) {
        return;
    }
    let files: Vec<String> = parameter_files().into_iter().flat_map(fs::read_to_string).collect();
    let is_configured =
        |parameter| files.iter().flat_map(|text| text.lines()).any(|line| line.trim_start().starts_with(parameter));
    if !is_configured("pmdl_ompi_include_envars") {
        variables.entry(HARVEST.0.into()).or_insert(HARVEST.1.into());
    }
    // One from an outer `mpitask run` makes way.
    let is_ours = |agent: &OsString| agent.to_str().is_some_and(|agent| agent.starts_with(&agent_prefix()));
    if variables.get(OsStr::new(LAUNCH_AGENT)).is_none_or(is_ours) && !is_configured("orte_launch_agent") {
        match launch_agent(variables) {
            Some(agent) => variables.insert(LAUNCH_AGENT.into(), agent.into()),
            None => variables.remove(OsStr::new(LAUNCH_AGENT)),
        };
    }
}

fn agent_prefix() -> String {
    format!("env ASAN_OPTIONS={ANY_LINK_ORDER} ")
}

fn launch_agent(variables: &BTreeMap<OsString, OsString>) -> Option<String> {
    let ours =
        variables.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MPITASK_") || *name == "LD_PRELOAD");
    // It goes through a remote shell, unquoted.
    let is_plain = |text: &&str| text.chars().all(|it| it.is_ascii_alphanumeric() || "_-./:@,+".contains(it));
    let settings = ours.map(|(name, value)| {
        Some(format!("{}={} ", name.to_str().filter(is_plain)?, value.to_str().filter(is_plain)?))
    });
    Some(agent_prefix() + &settings.collect::<Option<String>>()? + "orted")
}

/// The user's, the distribution's, and those of the Open MPI on the `PATH`.
fn parameter_files() -> Vec<PathBuf> {
    let users = env::home_dir()
        .into_iter()
        .flat_map(|home| [".openmpi", ".pmix"].map(|folder| home.join(folder).join("mca-params.conf")));
    let prefix =
        which::which("ompi_info").ok().and_then(|tool| Some(tool.canonicalize().ok()?.ancestors().nth(2)?.join("etc")));
    let sites = prefix.into_iter().chain(["/etc", "/etc/openmpi"].map(PathBuf::from));
    users
        .chain(sites.flat_map(|etc| ["openmpi", "pmix"].map(|part| etc.join(format!("{part}-mca-params.conf")))))
        .collect()
}
