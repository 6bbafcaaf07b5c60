//! Builds the shim, so that the one binary can carry it: `cargo install` cannot deliver a library.

use std::error::Error;
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    for source in
        ["shim", "launch", "shm/src", "shm/build.rs", "shm/Cargo.toml", "protocol", "Cargo.toml", "Cargo.lock"]
    {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Linting runs nothing, and the shim is slow to build.
    let shim = if cfg!(clippy) { Vec::new() } else { build_shim(&out)? };
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(&shim);
    println!("cargo::rustc-env=SHIM_HASH={:016x}", hasher.finish());
    Ok(fs::write(out.join("libmpitask.so"), shim)?)
}

fn build_shim(out: &Path) -> Result<Vec<u8>, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    // Beside the profiles' directories, so that all of them share one build.
    let build_directory = out.ancestors().nth(4).unwrap_or(out).join("preload");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package=mpitask-shim", "--profile=shim", "--target", &target, "--target-dir"])
        .arg(&build_directory)
        // A build directory shared with the outer cargo would be locked.
        .env("CARGO_BUILD_BUILD_DIR", &build_directory)
        .status()?;
    if !status.success() {
        return Err("the shim did not build".into());
    }
    Ok(fs::read(build_directory.join(target).join("shim/libmpitask_shim.so"))?)
}
