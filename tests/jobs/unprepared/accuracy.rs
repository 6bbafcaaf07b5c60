//! How many arguments are recovered, over all programs that hang. `docs/performance.md` has the figures.

use std::fs;

use super::truth::{ENVELOPE, Score};
use crate::real_programs::Program;
use crate::support::{Case, Mpi, Site, repository};

/// Without those that spawn, need another launcher, or go on by themselves.
fn cases(extensions: &[&str]) -> Vec<Case> {
    let of_folder = |folder: &'static str| {
        let names = fs::read_dir(repository("tests").join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        names.map(move |name| format!("{folder}/{}", name.display()))
    };
    let sources = ["hangs", "lam/programs"].into_iter().flat_map(of_folder);
    let all = sources.filter(|it| extensions.iter().any(|end| it.ends_with(end))).map(|source| Case::at(&source));
    let is_plain = |case: &Case| !case.spawns && !case.header.text("setup").is_some_and(|it| it.contains("launcher"));
    all.filter(|case| is_plain(case) && case.header.values("verdict") != ["progressing"]).collect()
}

fn measure(mpi: Mpi, extensions: &[&str], level: &str) -> Score {
    let (site, mut score, mpi) = (Site::new(), Score::default(), mpi.napping());
    let runs_here =
        |case: &&Case| case.header.text("mpis").is_none() || case.header.values("mpis").contains(&&*mpi.name);
    cases(extensions).iter().filter(runs_here).for_each(|case| score.add_case(&site, case, &mpi, &["-g", level]));
    report(&format!("{extensions:?} {level} on {}", mpi.name), score)
}

fn report(title: &str, score: Score) -> Score {
    println!("not recovered:\n{}\n{title}: {score}", score.missed.join("\n"));
    assert!(score.wrong.is_empty(), "{}", score.wrong.join("\n"));
    assert!(score.share("function") > 0.5);
    score
}

macro_rules! measured {
    ($($name:ident: $mpi:expr, $extensions:expr, $level:literal, $least:literal;)*) => {$(
        #[test]
        #[ignore = "run by `cargo xtask test-all`"]
        fn $name() {
            assert!(measure($mpi, &$extensions, $level).share(ENVELOPE) >= $least);
        }
    )*};
}

measured! {
    gcc_plain_on_openmpi: Mpi::open_mpi(), [".c", ".cpp"], "-O0", 0.85;
    gcc_plain_on_mpich: Mpi::mpich(), [".c", ".cpp"], "-O0", 0.85;
    gcc_optimized_on_openmpi: Mpi::open_mpi(), [".c", ".cpp"], "-O2", 0.85;
    gcc_optimized_on_mpich: Mpi::mpich(), [".c", ".cpp"], "-O2", 0.85;
    clang_plain_on_openmpi: Mpi::open_mpi().with_clang(), [".c", ".cpp"], "-O0", 0.85;
    clang_optimized_on_mpich: Mpi::mpich().with_clang(), [".c", ".cpp"], "-O2", 0.85;
    python_on_openmpi: Mpi::open_mpi(), [".py"], "-O0", 0.5;
}

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn fortran() {
    let (site, mut all) = (Site::new(), cases(&[".f90"]));
    all.push(Case::at("programs/arguments.f90"));
    for level in ["-O0", "-O2"] {
        let mut score = Score::default();
        for mpi in Mpi::both().map(Mpi::napping) {
            all.iter().for_each(|case| score.add_case(&site, case, &mpi, &["-g", level]));
        }
        assert!(report(&format!("Fortran {level}"), score).share(ENVELOPE) >= 0.5);
    }
}

/// Debian's is optimized and stripped. Its first rank halts at one call after another, and the others come to wait for it.
#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn lammps() {
    let (site, mut score) = (Site::new(), Score::default());
    let Program { mpi, words, .. } = Program::lammps(&site, 4, 1000);
    let preload = format!("LD_PRELOAD={}", mpi.compile_with("programs/halts.c", &["-shared", "-fPIC"]).display());
    for halt in (20..1000).step_by(41) {
        score.add(&site, &format!("LAMMPS at call {halt}"), |before| {
            let mut command = site.mpiexec(&mpi, 1);
            command.args(["env", &preload]).args(before).args(&words).args([":", "-n", "3"]).args(before).args(&words);
            command.env("HALT_AT", halt.to_string()).env("OMP_NUM_THREADS", "1");
            command
        });
    }
    report("LAMMPS", score);
}
