//! A call's communicator, and its datatypes with a picture of their bytes.

use mpitask_analysis::Task;
use mpitask_analysis::datatype::{measures, type_map};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::snapshot::Call;
use mpitask_report::datatype::picture::{Band, DatatypePicture};
use mpitask_report::line::filled;
use mpitask_report::text::counted;

use super::map::legend;
use crate::page::{Page, Target};
use crate::sample::Sample;
use crate::text::{cut, without_tabs};
use crate::theme;

/// Where the values of LAM's lines begin.
const VALUES: usize = 16;
/// Of a group, in lines.
const LONGEST_VALUE: usize = 12;
const WIDEST_PICTURE: usize = 128;
const MOST_BANDS: usize = 24;
const LETTERS: [&str; 12] = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L"];

/// The call of `target`, or if that is a Wait, the one that made its request. It heads the page.
fn subject<'s>(page: &mut Page, sample: &'s Sample, target: Target) -> Option<(Task<'s>, Option<Call>)> {
    let at = sample.locate(target.gps)?;
    let entries = sample.analysis().overview.of_process(at);
    let task = entries.iter().find(|entry| entry.call() == target.call.as_ref()).unwrap_or(&entries[0]).task;
    let awaited = || task.subject().or(task.still_awaited().first().copied()).copied();
    let call = target.call.filter(|call| !call.function.spec().takes_requests()).or_else(awaited);
    let title = call.map_or("is in no call that has one".to_owned(), |call| sample.cells().sentence(&task, &call));
    page.call(format!("Rank {}: {title}", at.rank()), theme::STRONG, Target::new(at, call.as_ref()));
    page.gap();
    Some((task, call))
}

pub fn communicator(page: &mut Page, sample: &Sample, target: Target, width: usize) -> Option<()> {
    let (task, call) = subject(page, sample, target)?;
    let Some(call) = call.filter(|call| call.comm.is_some()) else {
        page.line().add("This call has no communicator.", theme::PLAIN);
        return None;
    };
    for line in sample.cells().communicator(&task, &call) {
        if line.site.is_some() {
            page.extend([&line], 0, width);
            continue;
        }
        let text = cut(&without_tabs(&line.text), width * LONGEST_VALUE);
        filled(text.split(' ').map(str::to_owned), width, VALUES)
            .into_iter()
            .for_each(|text| _ = page.line().add(text, theme::PLAIN));
    }
    Some(())
}

pub fn datatype(page: &mut Page, sample: &Sample, target: Target, width: usize) -> Option<()> {
    let (task, call) = subject(page, sample, target)?;
    for (datatype, lines) in sample.cells().datatypes(&task, &call?).into_iter().take(MOST_BANDS) {
        let (name, rest) = lines.split_at(lines.len().min(1));
        page.extend(name, 0, width);
        datatype.into_iter().for_each(|datatype| _ = picture(page, &task, datatype, width));
        page.extend(rest, 0, width);
        page.gap();
    }
    page.lines.pop().map(drop)
}

fn picture(page: &mut Page, task: &Task, datatype: TypeRef, width: usize) -> Option<()> {
    let measures = measures(task.books(), datatype)?;
    let digits =
        [measures.lower_bound, measures.lower_bound.saturating_add(measures.extent)].map(|it| it.to_string().len());
    let margin = digits[0].max(digits[1]) + 2;
    let room = width.saturating_sub(margin + 2).min(WIDEST_PICTURE);
    let DatatypePicture { unit, kinds, bands, is_whole } =
        DatatypePicture::new(&type_map(task.books(), datatype), measures, room);
    let widest = bands.iter().map(|band| if let Band::Row { cells, .. } = band { cells.len() } else { 0 }).max()?;
    let stretch = (room / widest.max(1)).clamp(1, 3);
    let look = |kind: usize| {
        (LETTERS[kind.min(LETTERS.len() - 1)], theme::filled(theme::PLAIN.fg(theme::DATA[kind % theme::DATA.len()])))
    };

    page.gap();
    for band in bands.iter().take(MOST_BANDS) {
        let line = page.line();
        match band {
            Band::Row { offset, cells } => {
                line.add(format!("{offset:>margin$} "), theme::QUIET);
                for (letter, style) in cells.iter().map(|cell| cell.map_or((".", theme::QUIET), look)) {
                    line.add(format!("{letter:^stretch$}"), style);
                }
            }
            Band::Alike(rows) => {
                _ = line.add(format!("{:margin$} and {} like this", "", counted(*rows, "more row")), theme::QUIET)
            }
            Band::Hole(bytes) => _ = line.add(format!("{:margin$} a hole of {bytes} bytes", ""), theme::QUIET),
        }
    }
    if !is_whole || bands.len() > MOST_BANDS {
        page.line().add(format!("{:margin$} only a part of the data is drawn", ""), theme::WARNING);
    }
    let scale = (("", theme::PLAIN), format!("(a cell is {})", counted(unit as usize, "byte")));
    let entries = kinds.into_iter().enumerate().map(|(kind, name)| (look(kind), name));
    legend(page, entries.chain([((".", theme::QUIET), "hole".to_owned()), scale]), width);
    page.gap();
    Some(())
}
