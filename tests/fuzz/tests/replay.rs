//! What fuzzing has found stays fixed, and a few seeded mutations of good inputs pass.
#![cfg(test)]

use std::fs;
use std::path::Path;

use mpitask_fuzz::TARGETS;

const MUTATIONS: usize = 12;

#[test]
fn earlier_failures_and_mutated_seeds_pass() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in TARGETS {
        let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("found").join(target.name);
        for file in fs::read_dir(found).into_iter().flatten().flatten() {
            println!("{}", file.path().display());
            (target.run)(&fs::read(file.path()).unwrap()).unwrap();
        }
        let seeds = (target.seeds)().unwrap();
        seeds.iter().for_each(|seed| (target.run)(seed).unwrap());
        for mut input in seeds.into_iter().cycle().take(MUTATIONS) {
            let at = random.usize(..input.len());
            input[at] = if input[at].is_ascii_digit() { b'9' } else { random.u8(..) };
            (target.run)(&input).unwrap();
        }
    }
}
