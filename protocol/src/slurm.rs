//! How Slurm knows a job, and writes a time.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmId {
    pub job: u32,
    /// Only if `srun` started the ranks. Under an mpirun, the step is that of the launcher's own daemons.
    pub step: Option<u32>,
    /// The id of the job's array, and the job's index there.
    pub array: Option<(u32, u32)>,
}

impl SlurmId {
    /// Whether `text` is this job or step as `squeue` prints it, or its array.
    pub fn is_named(self, text: &str) -> bool {
        let (job, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
        let in_array = |(array, index): (u32, u32)| job == array.to_string() || job == format!("{array}_{index}");
        (job == self.job.to_string() || self.array.is_some_and(in_array))
            && step.is_none_or(|step| self.step.is_some_and(|own| own.to_string() == step))
    }
}

/// Such as `12`, `12.0`, or with `{:#}` also `12.0+10_2` for a member of an array.
impl fmt::Display for SlurmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.job)?;
        self.step.iter().try_for_each(|step| write!(f, ".{step}"))?;
        let array = self.array.filter(|_| f.alternate());
        array.iter().try_for_each(|(array, index)| write!(f, "+{array}_{index}"))
    }
}

impl FromStr for SlurmId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        fn split(text: &str, at: char) -> (&str, Option<&str>) {
            text.split_once(at).map_or((text, None), |(first, second)| (first, Some(second)))
        }
        let (own, array) = split(text, '+');
        let (job, step) = split(own, '.');
        let member = |(array, index): (&str, Option<&str>)| Ok((array.parse()?, index.unwrap_or_default().parse()?));
        let array = array.map(|array| member(split(array, '_'))).transpose()?;
        Ok(Self { job: job.parse()?, step: step.map(str::parse).transpose()?, array })
    }
}

/// A time as `MM:SS`, `HH:MM:SS`, `D-HH`, `D-HH:MM` or `D-HH:MM:SS`. A bare number, which is minutes to Slurm, is not
/// taken.
pub fn seconds(text: &str) -> Option<f64> {
    let number = |part: &str| part.parse::<u32>().ok().filter(|_| !part.starts_with('+')).map(f64::from);
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let [hours, minutes, seconds] = match (days, &clock.split(':').map(number).collect::<Option<Vec<_>>>()?[..]) {
        (_, &[hours, minutes, seconds]) => [hours, minutes, seconds],
        (Some(_), &[hours, minutes]) => [hours, minutes, 0.0],
        (Some(_), &[hours]) => [hours, 0.0, 0.0],
        (None, &[minutes, seconds]) => [0.0, minutes, seconds],
        _ => return None,
    };
    Some(((days.unwrap_or(0.0) * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_an_array_has_all_the_names_that_slurm_gives_it() {
        let id = SlurmId { job: 12, step: Some(3), array: Some((10, 2)) };
        assert_eq!(format!("{id:#}").parse(), Ok(id));
        assert!(["12", "12.3", "10", "10_2", "10_2.3"].iter().all(|name| id.is_named(name)));
        assert!(!["1", "12.0", "12.", "10_1", "", "3"].iter().any(|name| id.is_named(name)));
    }
}
