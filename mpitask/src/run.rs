//! `mpitask run`: puts the shim in the environment, and becomes the command.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use mpitask_analysis::text::printable;
use mpitask_client::{unmonitored, unseen};
use mpitask_host::log_file;
use mpitask_protocol::environment;
use mpitask_protocol::ids::WorldRank;
use mpitask_statedir::StateDirectory;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, execvpe, geteuid};

use crate::{note, over_ssh};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmpitask.so"));
const SHIM_NAME: &str = concat!("libmpitask-", env!("SHIM_HASH"), ".so");

/// Returns only if the command cannot be started, with the status that a shell would give.
pub fn execute(command: &[OsString]) -> u8 {
    let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
    let was_told = variables.contains_key(OsStr::new(environment::UNMONITORED));
    let launch = unmonitored::own_launch();
    let is_speaker = !was_told && launch.rank.is_none_or(|rank| rank == WorldRank(0));
    let problem = add_monitoring(&mut variables, command).err().map(|error| format!("{error:#}"));
    let problem = problem.or_else(|| (is_speaker && launch.is_scheduled).then(|| static_mpi(command))?);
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
    let directory = StateDirectory::from_environment()?;
    check(&directory)?;
    let shim = install_shim(&directory).with_context(|| format!("cannot write to {}", directory.path().display()))?;
    let agent = env::current_exe()?;

    // Two shims would both record, so one from an outer `mpitask run` makes way.
    let preloaded = variables.remove(OsStr::new("LD_PRELOAD")).unwrap_or_default();
    let others = environment::preloads(preloaded.as_bytes()).filter(|path| !environment::is_shim(path));
    let preload: Vec<&[u8]> = [shim.as_os_str().as_bytes()].into_iter().chain(others).collect();
    let preload_is_ours = preload.len() == 1;
    variables.insert("LD_PRELOAD".into(), OsString::from_vec(preload.join(&b':')));

    let sanitizer = variables.entry("ASAN_OPTIONS".into()).or_default();
    sanitizer.push(if sanitizer.is_empty() { "" } else { ":" });
    sanitizer.push(environment::ANY_LINK_ORDER);
    variables.insert(environment::DIR.into(), directory.path().into());
    variables.insert(environment::AGENT.into(), agent.into());
    // Ranks may start in another directory, or change theirs before MPI_Init.
    variables.extend(log_file::path().map(|path| (environment::LOG.into(), path.into())));
    variables.remove(OsStr::new(environment::OVER_SSH));
    if preload_is_ours {
        over_ssh::forward(variables, directory.path(), &command[0]);
    }
    Ok(())
}

/// Says why jobs cannot be monitored under `directory`, without changing it.
pub fn check(directory: &StateDirectory) -> Result<()> {
    let path = directory.path();
    let problem = |what: &str| format!("{} {what}; set {} to another directory", path.display(), environment::DIR);
    let splits = |byte: &u8| b": $".contains(byte);
    ensure!(
        !path.as_os_str().as_bytes().iter().any(splits),
        problem("has a space, colon or $, which LD_PRELOAD cannot take")
    );
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path);
    let is_writable = existing.is_dir() && access(existing, AccessFlags::W_OK | AccessFlags::X_OK).is_ok();
    // `access` lets root into `/proc` and its like, which have no blocks.
    let space = statvfs(existing).ok().filter(|space| is_writable && space.blocks() > 0);
    let space = space.with_context(|| problem("cannot be written"))?;
    ensure!(!space.flags().contains(FsFlags::ST_NOEXEC), problem("is on a file system that forbids loading libraries"));
    Ok(())
}

/// Many ranks may install the shim at once, so the file appears whole or not at all.
fn install_shim(directory: &StateDirectory) -> Result<PathBuf> {
    let folder = directory.make("lib")?;
    let path = folder.join(SHIM_NAME);
    let is_ours = |path: &Path| fs::metadata(path).ok().filter(|file| file.uid() == geteuid().as_raw());
    ensure!(is_ours(&folder).is_some(), "its lib directory belongs to another user");
    let is_installed = || is_ours(&path).is_some_and(|file| file.len() == SHIM.len() as u64);
    if is_installed() {
        return Ok(path);
    }
    ensure!(getrlimit(Resource::RLIMIT_FSIZE)?.0 >= SHIM.len() as u64, "`ulimit -f` is too low");
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(SHIM)?;
    file.as_file().sync_all()?;
    // Replacing a good copy would leave ranks on other NFS clients with a stale mapping of it.
    if let Err(lost) = file.persist_noclobber(&path)
        && !is_installed()
    {
        lost.file.persist(&path)?;
    }
    Ok(path)
}
