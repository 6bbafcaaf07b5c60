//! The keys, and what the letters and marks mean.

use mpitask_analysis::phase::Phase;
use mpitask_report::overview::phase_name;

use super::map::legend;
use crate::actions::HELP;
use crate::page::Page;
use crate::text::fit;
use crate::theme;

const KEYS: usize = 9;
const MEANING: usize = 31;
const MARKS: [(&str, &str); 13] = [
    ("▸", "ranks in one state, folded"),
    ("▾", "the same, unfolded"),
    ("(8)", "how many"),
    ("several", "they differ here"),
    ("2/0", "world rank/rank in the communicator"),
    ("WORLD*", "in a collective"),
    ("<7>", "an object without a name"),
    ("▲▼", "the sort order"),
    ("…", "cut short"),
    ("▶", "this line, job or collective"),
    ("──▶", "waits for"),
    ("══▶", "waits for, on a cycle"),
    ("█▓▒░·", "traffic, from most to none"),
];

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
    page.gap();
    page.line().add("Marks", theme::ACCENT);
    legend(page, MARKS.map(|(mark, meaning)| ((mark, theme::ACCENT), meaning.to_owned())), width);
    page.gap();
    page.line().add("Verdicts in the timeline", theme::ACCENT);
    legend(page, theme::VERDICTS.map(|(look, name)| (look, name.to_owned())), width);
}
