//! What `/` takes: selectors and text.

use std::ops::Range;

use mpitask_analysis::select::{Selector, mask};

use crate::sample::{Sample, SampleAnalysis};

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
        let (SampleAnalysis { overview, index, .. }, job) = (sample.analysis(), sample.job());
        let mut passes = vec![true; overview.entries.len()];
        if !self.selectors.is_empty() {
            let selected = mask(job, &self.selectors, &sample.look().this_host);
            passes = index.processes.iter().map(|position| selected[*position as usize]).collect();
        }
        for term in &self.terms {
            let described: Vec<bool> = overview.descriptions.iter().map(|text| text.contains(term)).collect();
            if described.iter().all(|is_described| *is_described) {
                continue;
            }
            let is_named =
                |node: &Range<usize>| overview.entries[node.start].task.at.host().to_lowercase().contains(term);
            for node in index.nodes.iter().filter(|node| !is_named(node)) {
                let entries = passes[node.clone()].iter_mut().zip(&index.descriptions[node.clone()]);
                entries.for_each(|(passes, description)| *passes &= described[*description as usize]);
            }
        }
        passes
    }
}
