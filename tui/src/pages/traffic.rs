//! The heat map of bytes: a row for each sender, and a column for each receiver.

use mpitask_analysis::traffic::{Heat, PairVolume};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::traffic::Volume;
use mpitask_report::ranges;
use mpitask_report::text::{bytes, capitalized, counted};
use ratatui::layout::Size;
use ratatui::style::Style;

use super::map::legend;
use crate::page::{Goal, Page};
use crate::sample::Sample;
use crate::text::fit;
use crate::theme;
use crate::traffic::TrafficSummary;

/// Each level is for so many times fewer bytes than the one before.
const STEP: u64 = 4;
const WIDEST_CELL: usize = 8;
const CORNER: &str = "from\\to";

fn shade(cell: Volume, most: u64) -> (&'static str, Style) {
    let level = (0..).zip(theme::HEAT).find(|(level, _)| cell.bytes > most / STEP.pow(level + 1));
    if cell.messages == 0 { theme::COLD } else { level.map_or(theme::HEAT[theme::HEAT.len() - 1], |(_, look)| look) }
}

pub fn draw(page: &mut Page, sample: &Sample, room: Size) {
    let (TrafficSummary { heat, total, largest, caveats }, width) =
        (&sample.analysis().traffic, usize::from(room.width));
    let sum = format!("{} in {}, point to point.", bytes(total.bytes), counted(total.messages as usize, "message"));
    page.paragraph(&sum, width, theme::STRONG);
    caveats.iter().for_each(|it| page.paragraph(&(capitalized(it) + "."), width, theme::WARNING));
    if largest.is_empty() {
        return;
    }
    let label_width = (2 * heat.ranks.to_string().len() + 2).max(CORNER.len() + 1);
    let heat =
        heat.coarsened((usize::from(room.height).saturating_sub(4).max(8)).min(width.saturating_sub(label_width) / 2));
    let most = heat.rows().flatten().map(|cell| cell.bytes).max().unwrap_or(0);
    let meaning = |(level, look): (u32, _)| match level as usize + 1 == theme::HEAT.len() {
        true => (look, "less".to_owned()),
        false => (look, format!("over {}", bytes(most / STEP.pow(level + 1)))),
    };
    legend(page, (0..).zip(theme::HEAT).map(meaning).chain([(theme::COLD, "none".to_owned())]), width);
    grid(page, sample, &heat, most, label_width, width);

    page.heading("Largest flows");
    for PairVolume { source, destination, volume } in largest {
        let text = format!(
            "rank {source} to rank {destination}: {} in {}",
            bytes(volume.bytes),
            counted(volume.messages as usize, "message")
        );
        let line = page.line().add(text, theme::PLAIN);
        sample.job().process(*source).into_iter().for_each(|at| _ = line.link(0, Goal::Call(sample.target(at))));
    }
}

/// Such as `512` or `5.9K`.
fn short_bytes(count: u64) -> String {
    let text = bytes(count);
    let (number, unit) = text.split_once(' ').unwrap_or((&text, ""));
    let number = if number.len() > 3 { number.split('.').next().unwrap_or(number) } else { number };
    number.to_owned() + unit.trim_end_matches(['i', 'B'])
}

/// A shade, with the amount where that fits, and a gap to the next cell where that does.
fn cell_text(cell: Volume, symbol: &str, width: usize) -> String {
    match width {
        _ if cell.messages == 0 => symbol.to_owned(),
        WIDEST_CELL => format!("{symbol} {}", short_bytes(cell.bytes)),
        _ => symbol.repeat(width.saturating_sub(1).max(1)),
    }
}

fn grid(page: &mut Page, sample: &Sample, heat: &Heat, most: u64, label_width: usize, width: usize) {
    let room = width.saturating_sub(label_width) / heat.side;
    let cell_width = if room >= WIDEST_CELL { WIDEST_CELL } else { room.clamp(1, 4) };
    let every = (heat.ranks.to_string().len() + 1).div_ceil(cell_width).next_power_of_two();
    let titles =
        (0..heat.side).step_by(every).map(|column| format!("{:<1$}", heat.span(column).start(), every * cell_width));
    page.line().add(format!("{CORNER:>0$} ", label_width - 1) + titles.collect::<String>().trim_end(), theme::QUIET);
    for (position, row) in heat.rows().enumerate() {
        let line =
            page.line().add(format!("{:>1$} ", ranges::list(&[heat.span(position)]), label_width - 1), theme::QUIET);
        let sender = sample.job().process(WorldRank(*heat.span(position).start()));
        sender.into_iter().for_each(|at| _ = line.link(0, Goal::Call(sample.target(at))));
        for cell in row {
            let (symbol, style) = shade(*cell, most);
            line.add(fit(&cell_text(*cell, symbol, cell_width), cell_width), style);
        }
    }
}
