//! Builds the wheels and tarballs in `dist/`, and tests them.

mod symbols;
mod tarball;
mod toolchain;

use std::fs;
use std::path::Path;

use anyhow::Result;
use xshell::Shell;

use self::toolchain::Toolchain;
use crate::test;
use crate::workspace::root;

pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

pub fn make(sh: &Shell, wanted: &[String]) -> Result<()> {
    let dist = root().join("dist");
    fs::create_dir_all(&dist)?;
    let mut filters = Vec::new();
    for architecture in ARCHITECTURES.into_iter().filter(|it| wanted.is_empty() || wanted.iter().any(|name| name == it))
    {
        build(sh, architecture, &dist)?;
        filters.push(format!("packages::{architecture}::"));
    }
    test::packages(sh, &filters)
}

fn build(sh: &Shell, architecture: &str, dist: &Path) -> Result<()> {
    for old in fs::read_dir(dist)?.flatten().filter(|file| file.file_name().to_string_lossy().contains(architecture)) {
        fs::remove_file(old.path())?;
    }
    let toolchain = Toolchain::get(sh, architecture)?;
    toolchain.maturin(sh)?.arg("--out").arg(dist).run()?;
    symbols::check_glibc(&toolchain.binary())?;
    symbols::check_glibc(&toolchain.shim())?;
    symbols::check_unwinder(&toolchain.shim())?;
    tarball::write(sh, &toolchain.binary(), &toolchain.shim(), architecture, dist)
}
