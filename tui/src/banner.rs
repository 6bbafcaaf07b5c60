//! The lines above and below a screen, whose number decides its height.

use mpitask_analysis::text::printable;
use mpitask_report::line::wrapped;
use mpitask_report::text::{capitalized, counted};

use crate::model::Model;
use crate::text::cut;
use crate::viewport::Screen;

pub fn cause(model: &Model) -> Vec<String> {
    let Some(sample) = model.sample() else { return Vec::new() };
    let gist = sample.analysis().cause.clone().unwrap_or_default();
    let text = match sample.diagnosis().findings.len() {
        // The page goes on where these lines end.
        _ if model.viewport.screen == Screen::Why => {
            return wrapped(&gist, model.size.width.into(), 0).into_iter().take(2).collect();
        }
        0 if model.viewport.screen == Screen::Profile => return Vec::new(),
        0 | 1 => gist,
        findings => format!("{gist} ({} under 2 Why.)", counted(findings - 1, "more finding")),
    };
    in_two_lines(&text, model.size.width.into())
}

fn in_two_lines(text: &str, width: usize) -> Vec<String> {
    let mut lines = wrapped(text, width, 0);
    let rest = lines.split_off(lines.len().min(1));
    lines.extend(rest.first().map(|_| cut(&rest.join(" "), width)));
    lines
}

/// The gravest reason not to take the picture as whole and current.
pub fn warning(model: &Model) -> Vec<String> {
    let (round, track) = (model.round.as_ref(), model.track());
    let silence = || Some(format!("this picture is old: {}", printable(round?.silences.get(&model.job?)?)));
    let ended = || {
        let others = if round?.running.is_empty() { "" } else { "; J switches to one that runs" };
        let is_last = track?.shown().moment.number == track?.latest().moment.number;
        let picture = if is_last { ", and this is its last picture" } else { "" };
        track?.has_ended.then(|| format!("the job has ended{picture}{others}"))
    };
    let gap = || track?.shown().analysis().gaps.first().cloned();
    let text = model.trouble.clone().or_else(silence).or_else(ended).or_else(gap);
    text.map(|text| in_two_lines(&(capitalized(&text) + "."), model.size.width.into())).unwrap_or_default()
}
