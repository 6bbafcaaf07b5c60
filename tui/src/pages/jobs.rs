//! The jobs to choose from, or the wait for the first.

use mpitask_analysis::text::printable;
use mpitask_report::text::capitalized;

use crate::model::Model;
use crate::page::{Goal, Page};
use crate::text::fit;
use crate::theme;

pub fn list(page: &mut Page, model: &Model) {
    page.line().add("  JOB       STATE    VERDICT", theme::ACCENT);
    for (job, track) in &model.tracks {
        let (sample, mark) = (track.latest(), if model.job == Some(*job) { "▶" } else { " " });
        let state = match model.settings.recording {
            Some(_) => "saved",
            None if track.has_ended => "ended",
            None if model.staleness(track).is_some() => "stale",
            None => "running",
        };
        let line = page.line().add(format!("{mark} {job}  {}", fit(state, 9)), theme::PLAIN);
        let (headline, style) = track.headline(sample);
        line.add(headline, style).link(0, Goal::Job(*job));
    }
    let silences = model.round.iter().flat_map(|round| &round.silences);
    for (job, reason) in silences.filter(|(job, _)| !model.tracks.contains_key(job)) {
        page.line().add(format!("  {job}  silent   {}", printable(reason)), theme::WARNING);
    }
}

pub fn waiting(page: &mut Page, model: &Model, width: usize) {
    page.line();
    let Some(round) = &model.round else { return };
    if round.silences.is_empty() {
        let which = model.settings.wanted.as_ref().map_or("A job".to_owned(), |job| format!("Job {}", printable(job)));
        page.paragraph(
            &format!("{which} will appear here once it is started with `mpitask run`:"),
            width,
            theme::PLAIN,
        );
        page.gap();
        page.line().add("    mpiexec -n 4 mpitask run ./app", theme::STRONG);
        page.gap();
        page.paragraph("`mpitask top --last` shows the last job that crashed.", width, theme::PLAIN);
    }
    let silences = round.silences.iter().map(|(job, reason)| format!("job {job}: {}", printable(reason)));
    for note in silences.chain(round.notes.iter().cloned()) {
        page.gap();
        page.paragraph(&(capitalized(&note) + "."), width, theme::WARNING);
    }
}
