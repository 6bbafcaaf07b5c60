//! Draws the model.

pub mod footer;
pub mod header;
pub mod table;
mod timeline;

use std::ops::Range;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Paragraph, Widget};

use crate::actions::Action;
use crate::filter::NONE_PASSES;
use crate::layout::Areas;
use crate::model::Model;
use crate::page::{Page, StyledLine};
use crate::pages::source;
use crate::theme;
use crate::viewport::{Body, Screen};

/// A line whose parts can be clicked.
#[derive(Default)]
pub struct Buttons {
    line: StyledLine,
    actions: Vec<(Range<usize>, Action)>,
}

impl Buttons {
    fn add(&mut self, parts: impl IntoIterator<Item = (String, Style)>, action: Option<Action>) {
        let start = self.line.width;
        parts.into_iter().for_each(|(text, style)| _ = self.line.add(text, style));
        self.actions.extend(action.map(|action| (start..self.line.width, action)));
    }

    pub fn action_at(&self, column: usize) -> Option<Action> {
        self.actions.iter().find(|(columns, _)| columns.contains(&column)).map(|(_, action)| *action)
    }
}

pub fn view(model: &Model, frame: &mut Frame) {
    // The terminal may have been resized before the model has heard of it.
    let mut buffer = Buffer::empty(Rect::from((Default::default(), model.size)));
    let areas = Areas::of(model);
    header::draw(model, &areas, &mut buffer);
    match (&model.body, model.viewport.screen) {
        (Body::Table(listing), _) if listing.rows.is_empty() => {
            draw_line(StyledLine::default().add(NONE_PASSES, theme::WARNING), areas.titles, 0, 0, &mut buffer);
        }
        (Body::Table(listing), Screen::Timeline) => _ = timeline::draw(model, listing, &areas, &mut buffer),
        (Body::Table(_), _) => table::draw(model, &areas, &mut buffer),
        (Body::Page(page), _) => draw_page(model, page, areas.body, &mut buffer),
    }
    draw_scrollbar(model, areas.body, &mut buffer);
    draw_source(model, areas.source, &mut buffer);
    if let Some(cursor) = footer::draw(model, areas.keys, &mut buffer) {
        frame.set_cursor_position(cursor);
    }
    if !model.settings.color {
        theme::remove_color(&mut buffer);
    }
    if !model.settings.unicode {
        theme::reduce_to_ascii(&mut buffer);
    }
    let screen = frame.buffer_mut();
    screen.area.intersection(buffer.area).positions().for_each(|at| screen[at] = std::mem::take(&mut buffer[at]));
}

/// Line `number` of `area`, from column `left` of the text on. A line that is cut ends in an ellipsis.
fn draw_line(line: &StyledLine, area: Rect, number: usize, left: usize, buffer: &mut Buffer) {
    let Some(row) = area.rows().nth(number).filter(|row| !row.is_empty()) else { return };
    let text = ratatui::text::Line::from(line.spans.clone());
    Paragraph::new(text).scroll((0, left.try_into().unwrap_or(u16::MAX))).render(row, buffer);
    let padding =
        line.spans.iter().rev().flat_map(|span| span.content.chars().rev()).take_while(|it| *it == ' ').count();
    if line.width - padding > left + usize::from(row.width) {
        buffer[(row.right() - 1, row.y)].set_symbol("…");
    }
}

/// Marks `columns` of the line of the cursor.
fn highlight(model: &Model, area: Rect, columns: Range<usize>, buffer: &mut Buffer) {
    let row = model.viewport.cursor.0.checked_sub(model.viewport.top).and_then(|number| area.rows().nth(number));
    let Some(row) = row else { return };
    let [start, end] = [columns.start, columns.end]
        .map(|column| column.saturating_sub(model.viewport.left).min(row.width.into()) as u16);
    buffer.set_style(Rect { x: row.x + start, width: end - start, ..row }, theme::SELECTED);
}

fn draw_page(model: &Model, page: &Page, mut area: Rect, buffer: &mut Buffer) {
    area.width = area.width.saturating_sub((page.lines.len() > area.height.into()).into());
    for (number, line) in page.lines.iter().skip(model.viewport.top).take(area.height.into()).enumerate() {
        draw_line(line, area, number, model.viewport.left, buffer);
    }
    if let Some(link) = page.link(model.viewport.cursor) {
        highlight(model, area, link.columns.clone(), buffer);
    }
}

fn draw_scrollbar(model: &Model, area: Rect, buffer: &mut Buffer) {
    let (height, lines) = (usize::from(area.height), model.body.height());
    if lines > height && !area.is_empty() {
        let length = (height * height / lines).max(1);
        let start = (model.viewport.top * (height - length)).div_ceil(lines - height);
        for (number, row) in area.rows().enumerate() {
            let symbol = if (start..start + length).contains(&number) { "█" } else { "│" };
            buffer[(row.right() - 1, row.y)].set_symbol(symbol).set_style(Style::reset().patch(theme::QUIET));
        }
    }
}

fn draw_source(model: &Model, area: Rect, buffer: &mut Buffer) {
    let (Some(sample), Some(target), false) = (model.sample(), model.target(), area.is_empty()) else { return };
    let (mut pane, width) = (Page::default(), usize::from(area.width));
    let title =
        pane.line().add("── ", theme::QUIET).add(source::title(sample, target, width.saturating_sub(4)), theme::STRONG);
    title.add(format!(" {}", "─".repeat(width.saturating_sub(title.width + 1))), theme::QUIET);
    source::excerpt(&mut pane, sample, target, usize::from(area.height) - 1, width);
    pane.lines.iter().enumerate().for_each(|(number, line)| draw_line(line, area, number, 0, buffer));
}
