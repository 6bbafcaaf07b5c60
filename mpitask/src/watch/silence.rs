//! For how long some node of a job has not answered, or has been back.

use std::time::Instant;

#[derive(Default)]
pub struct Silence {
    since: Option<Instant>,
    is_told: bool,
    ended: Option<Instant>,
}

impl Silence {
    /// Takes note of a look. True once in each silence, when it has lasted for `seconds`.
    pub fn is_due(&mut self, is_silent: bool, seconds: f64) -> bool {
        if !is_silent {
            self.ended = self.since.take().map(|_| Instant::now()).or(self.ended);
            self.is_told = false;
            return false;
        }
        let has_lasted = self.since.get_or_insert_with(Instant::now).elapsed().as_secs_f64() >= seconds;
        has_lasted && !std::mem::replace(&mut self.is_told, true)
    }

    pub fn ended_within(&self, seconds: f64) -> bool {
        self.ended.is_some_and(|ended| ended.elapsed().as_secs_f64() < seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_silence_is_due_once_and_then_remembered() {
        let mut silence = Silence::default();
        assert!(!silence.is_due(false, 0.0) && !silence.is_due(true, 1e6) && !silence.ended_within(1e6));
        assert_eq!(
            [true, true, false, true, false].map(|it| silence.is_due(it, 0.0)),
            [true, false, false, true, false]
        );
        assert!(silence.ended_within(1e6) && !silence.ended_within(0.0));
    }
}
