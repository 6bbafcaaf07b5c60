//! `mpitask profile`.

mod of_command;
mod window;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use mpitask_analysis::Located;
use mpitask_analysis::profile::JobProfile;
use mpitask_analysis::sources::Sources;
use mpitask_client::{Cluster, ClusterSnapshot, Purpose, Symbols, files};
use mpitask_protocol::level::Level;
use mpitask_report::json;
use mpitask_report::profile::{ProfileReport, svg};

use crate::cli::{JobChoice, Profile};
use crate::views::{conclude, selected_jobs, selection, take_selected};
use crate::{directory, ended, note, source};

pub fn run(options: &Profile, out: &mut impl Write) -> Result<u8> {
    options.svg.iter().try_for_each(|path| check_picture(path))?;
    let choice @ JobChoice { job, via, .. } = &options.scope.choice;
    let cluster = || Cluster::new(directory()?, job.clone(), via.clone());
    if !options.command.is_empty() {
        return of_command::run(cluster, options);
    }
    let (snapshot, symbols) = match options.window {
        Some(time) => (window::gather(cluster()?, job.as_deref(), time)?, Symbols::of_this_machine()),
        None => source(choice)?.read(Purpose::Show(Level::Profile))?,
    };
    (!options.scope.json).then(|| ended::introduce(&snapshot));
    show(&snapshot, &symbols, options, out)
}

/// A slip of the tab key must not cost a source file.
fn check_picture(path: &Path) -> Result<()> {
    let is_in_use = files::check(path)?.metadata().is_ok_and(|file| file.len() > 0);
    let is_picture = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    ensure!(
        is_picture || !is_in_use,
        "{} exists, and does not end in .svg; give another name, or remove it",
        path.display()
    );
    Ok(())
}

fn show(snapshot: &ClusterSnapshot, symbols: &Symbols, options: &Profile, out: &mut impl Write) -> Result<u8> {
    let (system, scope) = (snapshot.system(), &options.scope);
    let mut selection = selection(snapshot, &system.jobs, scope);
    let shown = selected_jobs(&system.jobs, &selection);
    let selected = take_selected(&mut selection, scope);
    let is_selected = |at: Located| selected.as_ref().is_none_or(|selected| selected.contains(&at.gps()));
    let profiles: Vec<_> = shown.iter().map(|job| JobProfile::of(job, symbols)).collect();
    // Only the lines that are printed are worth a note.
    symbols.take_notes();
    let names_job = system.jobs.len() > 1;
    let reports = shown.iter().zip(&profiles).map(|(job, profile)| ProfileReport {
        job,
        profile: profile.as_ref(),
        is_selected: &is_selected,
        names_job,
        lists_calls: false,
        sources: symbols,
    });
    let reports: Vec<ProfileReport> = reports.collect();

    // The file comes first, since a reader may close the pipe.
    let picture = options.svg.iter().filter(|_| !reports.is_empty());
    let drawn = picture
        .into_iter()
        .try_for_each(|path| files::replace(path, |mut file| Ok(file.write_all(svg::draw(&reports).as_bytes())?)));
    if scope.json {
        json::print(&snapshot.silent, reports.iter().map(json::job_with_profile), out)?;
    } else if reports.is_empty() && snapshot.silent.is_empty() {
        note(match system.jobs.is_empty() {
            true if !options.command.is_empty() => "the command has run no monitored MPI job, so there is no profile",
            true if !snapshot.is_live() => "the file holds no job",
            true => "no job is running; start one with `mpitask run`, or with `mpitask profile -- CMD`",
            false => "no process is selected",
        });
    } else {
        write!(out, "{}", reports.iter().map(ProfileReport::text).collect::<Vec<_>>().join("\n"))?;
    }
    out.flush()?;
    symbols.take_notes().iter().for_each(note);
    let status = conclude(snapshot, &selection, &shown);
    ensure!(options.svg.is_none() || !reports.is_empty(), "no picture is written, since there is nothing to draw");
    drawn.map(|()| status)
}
