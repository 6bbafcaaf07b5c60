//! The source around a call, for the pane and for a screen of its own.

use mpitask_analysis::CallRef;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::OwnFrame;
use mpitask_analysis::text::printable;
use mpitask_protocol::source::Source;
use mpitask_report::labels::{note_suffix, source_label};
use mpitask_report::line::filled;
use mpitask_report::text::{capitalized, join};
use unicode_width::UnicodeWidthStr;

use crate::page::{Page, Target};
use crate::sample::Sample;
use crate::text::{cut_inside, without_tabs};
use crate::theme;

/// How many lines the screen has on each side of the call.
const REACH: usize = 1000;
/// In characters. Generated code may have megabytes in a line.
const LONGEST_LINE: usize = 400;

fn source_of(sample: &Sample, target: Target) -> Option<Source> {
    Some(sample.look().sources.source(sample.locate(target.gps)?.books(), target.site?))
}

/// Such as `rank 3 on node7 · halo.c:12 · exchange`.
pub fn title(sample: &Sample, target: Target, width: usize) -> String {
    let at = sample.locate(target.gps);
    let source = source_of(sample, target).filter(|source| *source != Source::default());
    let function = source.as_ref().and_then(|it| it.function.as_deref().filter(|_| it.line.is_some())).map(printable);
    let fault = citation(sample, target).map(|site| {
        let remark = note_suffix(site.note);
        format!("{} {}{remark}", theme::CULPRIT, site.call.function.name())
    });
    let with = |has_host: bool, function: Option<String>| {
        let rank = at.map(|at| {
            format!(
                "rank {}{}",
                at.rank(),
                if has_host { format!(" on {}", printable(at.host())) } else { String::new() }
            )
        });
        join(rank.into_iter().chain(source.as_ref().map(source_label)).chain(fault.clone()).chain(function), " · ")
    };
    let fitting = [with(true, function), with(true, None)].into_iter().find(|title| title.width() <= width);
    fitting.unwrap_or_else(|| cut_inside(&with(false, None), width))
}

fn citation(sample: &Sample, target: Target) -> Option<&CallRef<'_>> {
    let own = |site: &CallRef| OwnFrame::behind(site, &sample.look().sources).map(|own| own.step.site);
    sample
        .cited(sample.locate(target.gps)?)
        .iter()
        .find(|site| target.site.is_some_and(|it| it == site.call.site || Some(it) == own(site)))
}

pub fn write(page: &mut Page, sample: &Sample, target: Target, width: usize) {
    page.line().add(title(sample, target, width), theme::ACCENT);
    excerpt(page, sample, target, 2 * REACH, width);
}

/// At most `height` lines.
pub fn excerpt(page: &mut Page, sample: &Sample, target: Target, height: usize, width: usize) {
    let (look, source) = (sample.look(), source_of(sample, target).unwrap_or_default());
    let (Some(path), Some(number)) = (&source.file, source.line.map(|line| line as usize)) else {
        let why = match look.source_notes.as_slice() {
            _ if target.site.is_none() => "No call of this rank is known.".to_owned(),
            [] => "No source line is known for this call.".to_owned(),
            notes => join(notes.iter().map(|note| capitalized(note) + "."), " "),
        };
        return page.paragraph(&why, width, theme::QUIET);
    };
    let style = if citation(sample, target).is_some() { theme::FAULT } else { theme::STRONG };
    let digits = (number + REACH.min(height)).to_string().len();
    let mut add = |its: usize, text: &str| {
        let text = printable(&without_tabs(&text.chars().take(LONGEST_LINE).collect::<String>()));
        if its == number {
            page.start = Some((page.lines.len(), 0));
            // The line that matters is never cut, if there is room for the rest of it.
            let (code, start) = (text.trim_start(), format!("▶ {its:>digits$}  "));
            let start = start + &text[..text.len() - code.len()];
            let words = code
                .split(' ')
                .enumerate()
                .map(|(at, word)| if at == 0 { start.clone() + word } else { word.to_owned() });
            let mut parts =
                filled(words, if height > 2 { width } else { usize::MAX }, start.chars().count() + 4).into_iter();
            page.call(parts.next().unwrap_or_default(), style, target);
            parts.for_each(|part| _ = page.line().add(part, style));
        } else {
            page.line().add(format!("  {its:>digits$}  "), theme::QUIET).add(text, theme::PLAIN);
        }
    };
    match look.files.get(path).filter(|lines| source.text.is_some() && number <= lines.len()) {
        Some(lines) => {
            let first = number.saturating_sub(height / 2 + 1).min(lines.len().saturating_sub(height));
            (first + 1..).zip(&lines[first..]).take(height).for_each(|(its, text)| add(its, text));
        }
        None => {
            source.text.iter().for_each(|text| add(number, text));
            let why = format!("{} cannot be read here, or has changed since it was compiled.", printable(path));
            page.paragraph(&why, width, theme::QUIET);
        }
    }
}
