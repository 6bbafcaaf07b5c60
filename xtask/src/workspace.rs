//! The workspace's folders, and cargo run on it.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cargo_home() -> Option<PathBuf> {
    env::var_os("CARGO_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cargo")))
}

/// `cargo WORDS`, for the caller to complete.
pub fn cargo<'a>(sh: &'a Shell, words: &str) -> Cmd<'a> {
    without_xtask_variables(sh.cmd(env::var_os("CARGO").unwrap_or("cargo".into()))).args(words.split_whitespace())
}

/// `cargo run` describes xtask in these variables, and some build scripts rerun when they change.
pub fn without_xtask_variables(command: Cmd) -> Cmd {
    let is_about_xtask = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(is_about_xtask).fold(command, Cmd::env_remove)
}

pub fn host_triple(sh: &Shell) -> Result<String> {
    Ok(xshell::cmd!(sh, "rustc --print=host-tuple").read()?)
}

pub fn release_binary(sh: &Shell) -> Result<PathBuf> {
    cargo(sh, "build --locked --release --package=mpitask").run()?;
    Ok(target().join("release/mpitask"))
}
