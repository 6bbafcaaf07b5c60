//! The binary carries the shim. This puts it where processes can preload it.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mpitask_protocol::environment;
use mpitask_statedir::StateDirectory;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, geteuid};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmpitask.so"));
pub const NAME: &str = concat!("libmpitask-", env!("SHIM_HASH"), ".so");
const UNFIT_NAME: &str = "has a space, colon or $, which LD_PRELOAD cannot take";

fn fits_preload(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte))
}

/// Says why jobs cannot be monitored under `directory`, without changing it.
pub fn check(directory: &StateDirectory) -> Result<()> {
    let path = directory.path();
    let problem = |what: &str| format!("{} {what}; set {} to another directory", path.display(), environment::DIR);
    ensure!(fits_preload(path), problem(UNFIT_NAME));
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path);
    let is_writable = existing.is_dir() && access(existing, AccessFlags::W_OK | AccessFlags::X_OK).is_ok();
    // `access` lets root into `/proc` and its like, which have no blocks.
    let space = statvfs(existing).ok().filter(|space| is_writable && space.blocks() > 0);
    let space = space.with_context(|| problem("cannot be written"))?;
    ensure!(!space.flags().contains(FsFlags::ST_NOEXEC), problem("is on a file system that forbids loading libraries"));
    Ok(())
}

/// In the user's state directory.
pub fn install_for_user() -> Result<PathBuf> {
    let directory = StateDirectory::from_environment()?;
    check(&directory)?;
    let install = || {
        let folder = directory.make("lib")?;
        let is_ours = |path: &Path| fs::metadata(path).is_ok_and(|file| file.uid() == geteuid().as_raw());
        ensure!(is_ours(&folder), "its lib directory belongs to another user");
        install(&folder, 0o600, is_ours)
    };
    install().with_context(|| format!("cannot write to {}", directory.path().display()))
}

pub fn install_for_all(folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    ensure!(fits_preload(&folder), "{} {UNFIT_NAME}; give --lib another folder", folder.display());
    let installed = fs::create_dir_all(&folder).map_err(Into::into).and_then(|()| install(&folder, 0o644, |_| true));
    installed.with_context(|| format!("cannot write to {}; give --lib a folder of yours", folder.display()))
}

/// In an installation that has `bin/mpitask` and `lib/`.
pub fn beside_binary() -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?.parent()?.parent()?.join("lib").join(NAME);
    (is_whole(&path) && fits_preload(&path)).then_some(path)
}

fn is_whole(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() == SHIM.len() as u64)
}

/// Many ranks may install the shim at once, so the file appears whole or not at all.
fn install(folder: &Path, mode: u32, is_trusted: impl Fn(&Path) -> bool) -> Result<PathBuf> {
    let path = folder.join(NAME);
    let is_installed = || is_trusted(&path) && is_whole(&path);
    if is_installed() {
        return Ok(path);
    }
    ensure!(getrlimit(Resource::RLIMIT_FSIZE)?.0 >= SHIM.len() as u64, "`ulimit -f` is too low");
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(SHIM)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    // Replacing a good copy would leave ranks on other NFS clients with a stale mapping of it.
    if let Err(lost) = file.persist_noclobber(&path)
        && !is_installed()
    {
        lost.file.persist(&path)?;
    }
    Ok(path)
}
