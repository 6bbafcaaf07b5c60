//! Builds the wheels and tarballs in `dist/`, and tests them.

mod symbols;
mod tarball;
mod toolchain;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use self::toolchain::Toolchain;
use crate::shell::{root, run};
use crate::test;

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

pub fn make(wanted: &[String]) -> Result<()> {
    ensure!(
        wanted.iter().all(|name| ARCHITECTURES.contains(&name.as_str())),
        "choose from: {}",
        ARCHITECTURES.join(", ")
    );
    let dist = root().join("dist");
    fs::create_dir_all(&dist)?;
    let mut filters = Vec::new();
    for architecture in ARCHITECTURES.into_iter().filter(|it| wanted.is_empty() || wanted.iter().any(|name| name == it))
    {
        build(architecture, &dist)?;
        filters.push(format!("packages::{architecture}::"));
    }
    test::packages(&filters)
}

fn build(architecture: &str, dist: &Path) -> Result<()> {
    for old in fs::read_dir(dist)?.flatten().filter(|file| file.file_name().to_string_lossy().contains(architecture)) {
        fs::remove_file(old.path())?;
    }
    let toolchain = Toolchain::get(architecture)?;
    run(toolchain.maturin()?.arg("--out").arg(dist))?;
    symbols::check_glibc(&toolchain.binary())?;
    symbols::check_glibc(&toolchain.shim())?;
    symbols::check_unwinder(&toolchain.shim())?;
    tarball::write(&toolchain.binary(), architecture, dist)
}
