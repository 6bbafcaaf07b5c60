//! Fingerprints the sources, so that a daemon never misreads the region of another build.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src");
    let mut sources = fs::read_dir("src")?.map(|entry| fs::read(entry?.path())).collect::<Result<Vec<_>, _>>()?;
    sources.sort();
    let mut hasher = fnv::FnvHasher::default();
    sources.hash(&mut hasher);
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sources.rs"), format!("{:#x}", hasher.finish()))?)
}
