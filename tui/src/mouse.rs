//! What a click or a turn of the wheel means.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use crate::actions::Action;
use crate::layout::Areas;
use crate::listing::ListingRow;
use crate::model::Model;
use crate::view::{Buttons, footer, header, table};
use crate::viewport::{Body, Screen};

const WHEEL_LINES: isize = 3;

/// Moves the cursor itself, and gives any other action back.
pub fn interpret(model: &mut Model, event: MouseEvent) -> Option<Action> {
    let lines = match event.kind {
        MouseEventKind::Down(MouseButton::Left) => return click(model, Position::new(event.column, event.row)),
        MouseEventKind::Down(MouseButton::Right) => return Some(Action::Back),
        MouseEventKind::ScrollUp => -WHEEL_LINES,
        MouseEventKind::ScrollDown => WHEEL_LINES,
        _ => return None,
    };
    let window = model.window();
    model.viewport.leap(&model.body, window, lines);
    model.note_choice();
    None
}

fn click(model: &mut Model, at: Position) -> Option<Action> {
    model.status = None;
    let (areas, column) = (Areas::of(model), usize::from(at.x));
    let pressed = |buttons: Buttons| buttons.action_at(column);
    match at {
        _ if areas.headline.contains(at) || areas.cause.contains(at) => Some(Action::Tab(1)),
        _ if areas.tabs.contains(at) => pressed(header::tabs(model)),
        _ if areas.keys.contains(at) => pressed(footer::keys(model)),
        _ if areas.source.contains(at) => Some(Action::Source),
        _ if areas.titles.contains(at) && model.viewport.screen == Screen::Ranks => {
            pressed(table::Table::of(model, areas.body)?.titles())
        }
        _ if areas.body.contains(at) => select(model, model.viewport.top + usize::from(at.y - areas.body.y), column),
        _ => None,
    }
}

/// A click on what is selected opens it.
fn select(model: &mut Model, line: usize, column: usize) -> Option<Action> {
    let (link, is_fold) = match &model.body {
        Body::Table(listing) => (0, matches!(listing.rows.get(line)?, ListingRow::Fold(_))),
        Body::Page(page) => (page.lines.get(line)?.link_near(model.viewport.left + column)?, false),
    };
    let was_selected = std::mem::replace(&mut model.viewport.cursor, (line, link)) == (line, link);
    model.note_choice();
    was_selected.then_some(if is_fold { Action::ToggleFold } else { Action::Open })
}
