//! The keys, and what the letters mean.

use mpitask_analysis::phase::Phase;
use mpitask_report::overview::phase_name;

use super::map::legend;
use crate::actions::HELP;
use crate::page::Page;
use crate::text::fit;
use crate::theme;

const KEYS: usize = 9;
const MEANING: usize = 31;

pub fn write(page: &mut Page, width: usize) {
    for groups in HELP.chunks(if width >= 2 * (KEYS + MEANING) - 2 { 2 } else { 1 }) {
        let titles = page.line();
        groups.iter().for_each(|(title, _)| _ = titles.add(fit(title, KEYS + MEANING - 1), theme::ACCENT));
        for number in 0..groups.iter().map(|(_, keys)| keys.len()).max().unwrap_or(0) {
            let line = page.line();
            for (keys, meaning) in groups.iter().map(|(_, keys)| keys.get(number).copied().unwrap_or_default()) {
                line.add(fit(keys, KEYS), theme::STRONG).add(fit(meaning, MEANING - 1), theme::PLAIN);
            }
        }
        page.gap();
    }
    page.line().add("Letters", theme::ACCENT);
    let phases = Phase::ALL.iter().rev().map(|phase| (theme::phase(*phase), phase_name(*phase).to_owned()));
    legend(page, [((theme::CULPRIT, theme::FAULT), "named by a finding".to_owned())].into_iter().chain(phases), width);
}
