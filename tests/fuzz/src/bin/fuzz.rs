//! libFuzzer on the target that `FUZZ_TARGET` names. With `FUZZ_SEEDS`, that folder gets its seeds first.
#![no_main]
#![allow(unsafe_code)]

use std::sync::LazyLock;
use std::{env, fs};

use mpitask_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("`cargo xtask fuzz` runs this")
});

fn write_seeds() -> anyhow::Result<()> {
    let folder = env::var("FUZZ_SEEDS")?;
    (TARGET.seeds)()?
        .iter()
        .enumerate()
        .try_for_each(|(number, seed)| Ok(fs::write(format!("{folder}/seed-{number}"), seed)?))
}

libfuzzer_sys::fuzz_target!(init: write_seeds().expect("the seeds are written"), |input: &[u8]| {
    (TARGET.run)(input).expect("the input is harmless");
});
