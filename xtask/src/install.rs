//! Gets what is missing, and says so: Debian's packages as root, anything else under `target/`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{read, target};

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Whether Debian's packages `names` are there, or could be installed.
pub fn packages(names: &[&str]) -> Result<bool> {
    let is_installed = |name: &&str| {
        let status = read(Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", name]));
        status.is_ok_and(|status| status == "installed")
    };
    let missing: Vec<&str> = names.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() || !is_root() || which::which("apt-get").is_err() {
        return Ok(missing.is_empty());
    }
    eprintln!("xtask: installing {} with apt-get", missing.join(", "));
    read(Command::new("apt-get").arg("update"))?;
    let mut install = Command::new("apt-get");
    read(
        install
            .args(["install", "--yes", "--no-install-recommends"])
            .args(missing)
            .env("DEBIAN_FRONTEND", "noninteractive"),
    )?;
    Ok(true)
}

pub fn require_packages(names: &[&str]) -> Result<()> {
    ensure!(packages(names)?, "this needs Debian's packages; as root, run: apt-get install {}", names.join(" "));
    Ok(())
}

/// The folder `target/mpi/NAME`, which `fill` is called to make unless it holds `what` already.
fn prefix(name: &str, what: &str, fill: impl FnOnce(&PathBuf) -> Result<()>) -> Result<PathBuf> {
    let prefix = target().join("mpi").join(name);
    let stamp = prefix.join(".installed");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(what) {
        eprintln!("xtask: installing {what} into {}", prefix.display());
        let _ = fs::remove_dir_all(&prefix);
        fill(&prefix).with_context(|| format!("cannot install {what}"))?;
        fs::write(stamp, what)?;
    }
    Ok(prefix)
}

/// The `bin` directory of a prefix that holds these wheels from PyPI.
pub fn wheels(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    let prefix = prefix(name, &requirements.join(" "), |prefix| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--ignore-installed", "--only-binary=:all:", "--prefix"]).arg(prefix);
        read(pip.args(requirements).env("PIP_BREAK_SYSTEM_PACKAGES", "1").env("DEB_PYTHON_INSTALL_LAYOUT", "deb"))
            .map(drop)
    })?;
    Ok(prefix.join("bin"))
}
