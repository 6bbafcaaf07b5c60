//! A TIME on the command line.

use std::time::Duration;

use mpitask_protocol::slurm;

const FORMS: &str = "give seconds, a time like 90s, 5min or 1h, or one as Slurm writes it, like 10:00 or 2-00:00:00";
/// What humantime takes for months and years. Whoever writes `5M` means minutes, and would never get a report.
const TOO_LONG: [&str; 8] = ["M", "month", "months", "y", "yr", "yrs", "year", "years"];

pub fn seconds(text: &str) -> Result<f64, &'static str> {
    if text.split(|it: char| !it.is_alphabetic()).any(|unit| TOO_LONG.contains(&unit)) {
        return Err("months (M) and years are not taken; write minutes as in 5min, and days as in 30d");
    }
    let with_units = || Some(humantime::parse_duration(text).ok()?.as_secs_f64());
    let seconds = text.parse().ok().or_else(|| slurm::seconds(text)).or_else(with_units);
    seconds.filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or(FORMS)
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = Some(seconds(text)?).filter(|seconds| (0.2..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a time from 0.2 s to 1 h")
}

pub fn window(text: &str) -> Result<Duration, &'static str> {
    let seconds = Some(seconds(text)?).filter(|seconds| (1.0..=30.0 * 86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a time from 1 s to 30 days")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_means_what_it_does_elsewhere() {
        let plain = [("30", 30.0), ("0.5", 0.5), ("1e-3", 0.001), ("500ms", 0.5), ("5m", 300.0), ("1h 30min", 5400.0)];
        let slurms =
            [("10:00", 600.0), ("1:30:00", 5400.0), ("1-2", 93600.0), ("1-0:30", 88200.0), ("2-00:00:01", 172801.0)];
        for (text, expected) in plain.into_iter().chain(slurms).chain([("2days", 172800.0)]) {
            assert_eq!(seconds(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn months_years_and_nonsense_are_refused() {
        for text in ["5M", "5 M", "1h30M", "1month", "2months", "1y", "1yr", "3years"] {
            assert!(seconds(text).unwrap_err().contains("5min"), "{text}");
        }
        for text in ["", "-1", "inf", "nan", "1:", ":30", "1:2:3:4", "1-", "1-2-3", "1:+2", "5MIN"] {
            assert_eq!(seconds(text), Err(FORMS), "{text}");
        }
    }
}
