//! The model's random programs, on real libraries. A checked job comes to rest where the model without buffering can, and is reported
//! as a hang exactly if some rank is then short of `MPI_Finalize`.
//!
//! `MPITASK_TEST_SEEDS` gives a range of its own, such as `17..18`.

use std::fs;
use std::ops::Range;

use mpitask_model::reference::{Action, Pattern, Statement, generate, strict_ends};

use super::checked;
use crate::support::{Mpi, Site, is_thorough, test_each_family};

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("MPITASK_TEST_SEEDS") else { return 0..if is_thorough() { 200 } else { 5 } };
    let (first, end) = range.split_once("..").expect("MPITASK_TEST_SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

test_each_family!(a_deadlock_is_reported_exactly_when_the_model_has_one, Mpi::both());
fn a_deadlock_is_reported_exactly_when_the_model_has_one(mpi: Mpi) {
    use generate::{arbitrary, contended, correct, mutated, relying_on_buffers};
    for seed in seeds() {
        let generator = [correct, mutated, relying_on_buffers, contended, arbitrary, mutated][seed as usize % 6];
        let (program, site) = (generator(&mut fastrand::Rng::with_seed(seed)), Site::new());
        let source = site.scratch.path().join("model.c");
        fs::write(&source, program.in_c()).unwrap();
        let (reply, findings) =
            checked(&site, &[], site.mpiexec(&mpi, program.size()).arg(mpi.compile_with(source, &[])));

        let reached: Vec<usize> =
            fs::read(site.scratch.path().join("positions")).unwrap().into_iter().map(Into::into).collect();
        let (ends, finished): (_, Vec<usize>) =
            (strict_ends(&program), program.statements.iter().map(|it| it.len() - 1).collect());
        let evidence = format!("seed {seed} reached {reached:?} of {ends:?}\n{}{}", program.in_c(), reply.stderr);
        // Collectives that differ are reported, and then left to the library. In the model they never end.
        if findings.iter().any(|finding| finding["kind"] == "collective-mismatch") {
            println!("seed {seed}: collectives differ");
            let is_behind =
                |end: &Vec<usize>| *end != finished && end.iter().zip(&reached).all(|(its, own)| its <= own);
            assert!(reply.status == Some(3) && ends.iter().any(is_behind), "{evidence}");
            continue;
        }
        let verdict = reply.stderr.split(' ').next().unwrap();
        println!("seed {seed}: {verdict}");
        assert!(ends.contains(&reached), "{evidence}");
        // Nothing shows which message a pending wildcard has taken. If one choice would free a rank, the hang is only a stall.
        let is_wildcard =
            |it: &Statement| matches!(it, Statement::Start(Action::Receive(Pattern { from: None, .. }), _));
        let is_hang =
            verdict == "DEADLOCK" || verdict == "STALLED" && program.statements.iter().flatten().any(is_wildcard);
        assert!(is_hang == (reached != finished) && (is_hang || verdict != "STALLED"), "{evidence}");
        assert!(seed % 6 != 0 || reply.status == Some(0), "{evidence}");
    }
}
