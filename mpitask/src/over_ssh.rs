//! Open MPI passes no environment over ssh. This module makes Open MPI pass ours, unless doing so could change how the job starts:
//! remote ranks that run unmonitored are the lesser harm.
//!
//! Open MPI's own list of variables is fatal beside a `-x`, and a wrapper for the ranks changes how their program is found.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use mpitask_protocol::environment;

/// For Open MPI 5: the variables that ranks get, after the two patterns that are the default.
const FORWARDED: (&str, &str) =
    ("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*,LD_PRELOAD,ASAN_OPTIONS,MPITASK_*");
/// From these folders, other hosts could not load the shim, and would say so in the job's output.
const NOT_SHARED: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

/// `variables` must preload nothing but the shim. `program` may be the launcher.
pub fn forward(variables: &mut BTreeMap<OsString, OsString>, shim: &Path, program: &OsStr) {
    let is_rank = ["PMIX_RANK", "PMI_RANK"].iter().any(|name| variables.contains_key(OsStr::new(name)));
    if is_rank || NOT_SHARED.iter().any(|folder| shim.starts_with(folder)) {
        return;
    }
    // For Open MPI 4. The shim does the rest inside the launcher.
    variables.insert(environment::OVER_SSH.into(), "1".into());
    let sets_forwarded =
        |text: String| text.lines().any(|line| line.trim_start().starts_with("pmdl_ompi_include_envars"));
    if !parameter_files(program).into_iter().flat_map(fs::read_to_string).any(sets_forwarded) {
        variables.entry(FORWARDED.0.into()).or_insert(FORWARDED.1.into());
    }
}

/// Open MPI's parameter files: the user's, the distribution's, those of `program` and of the Open MPI on the `PATH`, and
/// those that variables name.
fn parameter_files(program: &OsStr) -> Vec<PathBuf> {
    let users = env::home_dir()
        .into_iter()
        .flat_map(|home| [".openmpi", ".pmix"].map(|folder| home.join(folder).join("mca-params.conf")));
    let prefix_of = |tool| Some(which::which(tool).ok()?.canonicalize().ok()?.ancestors().nth(2)?.to_owned());
    let named_prefixes = ["OPAL_PREFIX", "PMIX_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let prefixes = [program, "ompi_info".as_ref()].into_iter().filter_map(prefix_of).chain(named_prefixes);
    let sites = prefixes
        .map(|prefix| prefix.join("etc"))
        .chain(["/etc", "/etc/openmpi", "/etc/pmix", "/etc/openmpi-x86_64", "/etc/openmpi-aarch64"].map(PathBuf::from));
    let sites = sites.flat_map(|etc| ["openmpi", "pmix"].map(|part| etc.join(format!("{part}-mca-params.conf"))));
    let lists = ["OMPI", "PMIX"].map(|part| env::var(format!("{part}_MCA_mca_base_param_files")).unwrap_or_default());
    let named = lists.iter().flat_map(|list| list.split([',', ':'])).map(PathBuf::from);
    users.chain(sites).chain(named).collect()
}
