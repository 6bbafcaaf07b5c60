//! What `/` takes: selectors and text.

use mpitask_analysis::select::{Selector, mask};

use crate::sample::Sample;

pub const NONE_PASSES: &str = "No rank passes the filter; Esc clears it.";

#[derive(Default)]
pub struct Filter {
    pub text: String,
    selectors: Vec<Selector>,
    /// In lower case. Each must be found.
    terms: Vec<String>,
}

impl Filter {
    pub fn new(text: &str) -> Self {
        let mut filter = Self { text: text.to_owned(), ..Self::default() };
        for word in text.split_whitespace() {
            // A bare number is a rank.
            match word.parse().or_else(|_| format!("r{word}").parse()) {
                Ok(selector) => filter.selectors.push(selector),
                // Tag 1 is not tag 10.
                Err(_) if word.starts_with("tag=") && word != "tag=" => filter.terms.push(word.to_lowercase() + " "),
                Err(_) => filter.terms.push(word.to_lowercase()),
            }
        }
        filter
    }

    pub fn is_empty(&self) -> bool {
        self.selectors.is_empty() && self.terms.is_empty()
    }

    /// For each entry of the overview, whether it passes.
    pub fn apply(&self, sample: &Sample) -> Vec<bool> {
        let overview = &sample.analysis().overview;
        let mut passes = vec![true; overview.entries.len()];
        if !self.selectors.is_empty() {
            let selected = mask(sample.job(), &self.selectors, &sample.look().this_host);
            passes = overview.entries.iter().map(|entry| selected[entry.task.at.position]).collect();
        }
        for term in &self.terms {
            let described: Vec<bool> = overview.descriptions.iter().map(|text| text.contains(term)).collect();
            let mut host = (None, false);
            for (entry, passes) in overview.entries.iter().zip(&mut passes).filter(|(_, passes)| **passes) {
                let at = &entry.task.at;
                if host.0 != Some(at.gps.node) {
                    host = (Some(at.gps.node), at.host.to_lowercase().contains(term));
                }
                *passes = host.1 || described[entry.description as usize];
            }
        }
        passes
    }
}
