//! `mpitask run`: puts the shim in the environment, and becomes the command.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use mpitask_analysis::text::printable;
use mpitask_client::{unmonitored, unseen};
use mpitask_host::log_file;
use mpitask_protocol::environment;
use mpitask_protocol::ids::WorldRank;
use mpitask_statedir::StateDirectory;
use nix::errno::Errno;
use nix::unistd::execvpe;

use crate::{note, over_ssh, shim_file};

/// Returns only if the command cannot be started, with the status that a shell would give.
pub fn execute(command: &[OsString]) -> u8 {
    let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
    let was_told = variables.contains_key(OsStr::new(environment::UNMONITORED));
    let launch = unmonitored::own_launch();
    let is_speaker = !was_told && launch.rank.is_none_or(|rank| rank == WorldRank(0));
    let is_wanted = !environment::is_disabled();
    let problem = is_wanted.then(|| add_monitoring(&mut variables, command).err()).flatten();
    let problem = problem.map(|error| format!("{error:#}"));
    let problem = problem.or_else(|| (is_wanted && is_speaker && launch.is_scheduled).then(|| static_mpi(command))?);
    if problem.is_some() {
        variables.insert(environment::UNMONITORED.into(), "1".into());
    }
    problem.filter(|_| is_speaker).iter().map(|text| printable(text)).for_each(mpitask_launch::say_unmonitored);
    let c_string = |text: OsString| CString::new(text.into_vec()).ok();
    let words: Vec<_> = command.iter().cloned().filter_map(c_string).collect();
    let pairs: Vec<_> =
        variables.into_iter().filter_map(|pair| c_string([pair.0, pair.1].join("=".as_ref()))).collect();
    let Err(error) = execvpe(&words[0], &words, &pairs);
    let name = printable(&command[0].to_string_lossy());
    let is_here = error == Errno::ENOENT && Path::new(&command[0]).is_file() && !name.contains('/');
    let hint = if is_here { format!("; write ./{name} for the file in this directory") } else { String::new() };
    note(format_args!("cannot run {name}: {}{hint}", error.desc()));
    if error == Errno::ENOENT { 127 } else { 126 }
}

/// The shim never gets into such a program, and so cannot say so itself.
fn static_mpi(command: &[OsString]) -> Option<String> {
    // The program comes early, and thousands of arguments may follow it.
    let program =
        command.iter().take(32).flat_map(which::which).find(|program| unseen::defines_mpi(program) == Some(true))?;
    Some(format!("MPI is linked into {} statically; link it dynamically", program.display()))
}

fn is_32_bit(program: &OsStr) -> Option<bool> {
    let mut start = [0; environment::ELF_32.len()];
    fs::File::open(which::which(program).ok()?).ok()?.read_exact(&mut start).ok()?;
    Some(start == environment::ELF_32)
}

fn add_monitoring(variables: &mut BTreeMap<OsString, OsString>, command: &[OsString]) -> Result<()> {
    ensure!(is_32_bit(&command[0]) != Some(true), "{} is a 32-bit program", command[0].display());
    preload(variables, &shim_file::install_for_user()?, &command[0])?;
    // Ranks may start in another directory, or change theirs before MPI_Init.
    variables.insert(environment::DIR.into(), StateDirectory::from_environment()?.path().into());
    variables.extend(log_file::path().map(|path| (environment::LOG.into(), path.into())));
    Ok(())
}

/// Sets the variables that every monitored process needs. `program` may be the launcher.
pub fn preload(variables: &mut BTreeMap<OsString, OsString>, shim: &Path, program: &OsStr) -> Result<()> {
    // Two shims would both record, so one from an outer `mpitask run` makes way.
    let preloaded = variables.remove(OsStr::new("LD_PRELOAD")).unwrap_or_default();
    let others = environment::preloads(preloaded.as_bytes()).filter(|path| !environment::is_shim(path));
    let preload: Vec<&[u8]> = [shim.as_os_str().as_bytes()].into_iter().chain(others).collect();
    let preload_is_ours = preload.len() == 1;
    variables.insert("LD_PRELOAD".into(), OsString::from_vec(preload.join(&b':')));

    let sanitizer = variables.entry("ASAN_OPTIONS".into()).or_default();
    if !sanitizer.as_bytes().ends_with(environment::ANY_LINK_ORDER.as_bytes()) {
        sanitizer.push(if sanitizer.is_empty() { "" } else { ":" });
        sanitizer.push(environment::ANY_LINK_ORDER);
    }
    variables.insert(environment::AGENT.into(), env::current_exe()?.into());
    variables.remove(OsStr::new(environment::OVER_SSH));
    if preload_is_ours {
        over_ssh::forward(variables, shim, program);
    }
    Ok(())
}
