//! A batch script ends when the command in it does, and takes its job along. So a command that runs the job survives its own
//! errors and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};

use crate::note;

/// The latest is remembered, so that a repeated one is told once.
#[derive(Default)]
pub struct OwnFailures(Option<String>);

impl OwnFailures {
    pub fn survive<T>(&mut self, step: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err(anyhow!("an internal error")));
        let tell = |error: anyhow::Error| {
            let text = format!("cannot look at the job, which is left alone: {error:#}");
            if self.0.replace(text.clone()) != Some(text.clone()) {
                note(text);
            }
        };
        outcome.map_err(tell).ok()
    }
}
