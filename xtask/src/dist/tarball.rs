//! A tree that works wherever it is unpacked.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use regex::bytes::Regex;
use xshell::{Shell, cmd};

use crate::workspace::{cargo, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/mpitask"),
    ("zsh", "share/zsh/site-functions/_mpitask"),
    ("fish", "share/fish/vendor_completions.d/mpitask.fish"),
];

pub fn write(sh: &Shell, binary: &Path, shim: &Path, architecture: &str, dist: &Path) -> Result<()> {
    let (scratch, name) = (tempfile::tempdir()?, format!("mpitask-{VERSION}-{architecture}-linux"));
    let place = |path: &str| {
        let path = scratch.path().join(&name).join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
    };
    fs::copy(binary, place("bin/mpitask")?)?;
    fs::write(place(&format!("share/modulefiles/mpitask/{VERSION}"))?, include_str!("modulefile"))?;
    // The binary may be for another machine, so it cannot be asked for its shim's name.
    let bytes = fs::read(binary)?;
    let found = Regex::new(r"libmpitask-[0-9a-f]{16}\.so")?.find(&bytes).context("the binary names no shim")?;
    let shim_name = str::from_utf8(found.as_bytes())?;
    fs::copy(shim, place(&format!("lib/{shim_name}"))?)?;
    let always = include_str!("always.modulefile").replace("@SHIM@", shim_name);
    fs::write(place(&format!("share/modulefiles/mpitask-always/{VERSION}"))?, always)?;
    for (shell, path) in COMPLETIONS {
        fs::write(place(path)?, cargo(sh, "run --quiet --package=mpitask -- completions").arg(shell).read()? + "\n")?;
    }
    for (folder, into) in [("man", "share/man/man1"), ("docs", "share/doc/mpitask/docs")] {
        for file in fs::read_dir(root().join(folder))?.flatten().filter(|entry| entry.path().is_file()) {
            fs::copy(file.path(), place(&format!("{into}/{}", file.file_name().display()))?)?;
        }
    }
    for file in ["README.md", "LICENSE"] {
        fs::copy(root().join(file), place(&format!("share/doc/mpitask/{file}"))?)?;
    }
    let (archive, parent) = (dist.join(format!("{name}.tar.gz")), scratch.path());
    Ok(cmd!(sh, "tar --sort=name --owner=0 --group=0 --numeric-owner -czf {archive} -C {parent} {name}").run()?)
}
