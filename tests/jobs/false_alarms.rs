//! `why` never finds a hang in a healthy job, whenever it looks.

use std::time::{Duration, Instant};

use crate::support::{Case, Mpi, Site, eventually};

/// Each sample spends most of its time between two looks, so several overlap.
const SAMPLERS: usize = 3;
/// Over all cases and MPIs, this makes some thousand samples.
const SAMPLES_PER_CASE: usize = 48;
const BEYOND_STALL: Duration = Duration::from_secs(2);

/// Samples the only job of `site` at least `samples` times, and until the job has run for well over the stall time.
pub fn assert_none(site: &Site, stall: Duration, samples: usize) {
    let words = format!("--stall {}", stall.as_secs_f64());
    eventually(|| site.why(&words), |answer| !answer.is_null());
    let end = Instant::now() + stall + BEYOND_STALL;
    let sample = || {
        for taken in 1.. {
            let is_late = Instant::now() > end;
            let answer = site.why(&words);
            assert!(answer["verdict"] == "progressing" || answer["verdict"] == "waiting", "{answer:#}");
            if is_late && taken * SAMPLERS >= samples {
                break;
            }
        }
    };
    std::thread::scope(|scope| (0..SAMPLERS).for_each(|_| _ = scope.spawn(sample)));
}

fn is_never_accused(case: &Case, mpi: &Mpi) {
    let site = Site::new();
    let _job = case.start(&site, mpi);
    assert_none(&site, Duration::from_secs(1), SAMPLES_PER_CASE);
}

mpitask_cases::test_each_seeming_hang!(is_never_accused);
