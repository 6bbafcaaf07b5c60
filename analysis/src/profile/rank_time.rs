//! One rank's samples, as shares of its time.

use std::rc::Rc;

use mpitask_protocol::profile::Profile;

use super::lines::{CallLine, LineNumbers};
use crate::process::Located;

/// What a thread spends on timing a call, as it does before each instant.
const TIMING_SECONDS: f64 = 100e-9;

pub struct RankTime<'a> {
    pub at: Located<'a>,
    pub profile: &'a Profile,
    /// A finding says that others wait for the rank.
    pub is_late: bool,
    /// For each call of the profile, the number of its line.
    pub(super) lines: Rc<[u32]>,
}

/// 0 if there are no values.
pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

impl<'a> RankTime<'a> {
    pub(super) fn of(at: Located<'a>, numbers: &mut LineNumbers<'a, '_>) -> Option<Self> {
        let profile = at.books().profile.as_deref().filter(|profile| profile.samples > 0)?;
        let lines = numbers.of_each(profile.calls.iter().map(|call| CallLine { at, origin: call.origin }));
        Some(Self { at, profile, is_late: false, lines })
    }

    pub(super) fn share(&self, samples: u64) -> f64 {
        (samples as f64 / self.profile.samples as f64).min(1.0)
    }

    pub fn in_mpi(&self) -> f64 {
        self.share(self.profile.in_mpi)
    }

    pub(super) fn calls_per_second(&self) -> f64 {
        self.profile.calls_made as f64 / self.profile.seconds.max(0.001)
    }

    /// The highest share of time for which others may be seen to wait for the rank only because it times its calls.
    pub(super) fn disturbance(&self) -> f64 {
        let timing = self.calls_per_second() * TIMING_SECONDS;
        timing / (1.0 + timing)
    }

    /// Outside MPI, or in a call that reads or writes a file by itself.
    pub fn at_work(&self) -> f64 {
        1.0 - self.share(self.profile.in_mpi.saturating_sub(self.profile.in_files))
    }
}
