//! Where each part of the screen goes. Drawing, scrolling and the mouse all ask here.

use ratatui::layout::{Rect, Size};

use crate::banner;
use crate::model::Model;
use crate::viewport::{Body, Screen};

/// From this width on, the source goes beside the narrow pages.
const WIDE: u16 = 150;
const NARROW_PAGE: u16 = 84;
/// The height of the source pane, where the body could use all the room.
const SMALL_PANE: u16 = 6;
const LARGE_PANE: u16 = 12;

pub struct Areas {
    pub headline: Rect,
    pub cause: Rect,
    pub tabs: Rect,
    /// What stays above a table.
    pub titles: Rect,
    pub body: Rect,
    pub source: Rect,
    pub warning: Rect,
    pub keys: Rect,
}

fn take_top(rest: &mut Rect, height: u16) -> Rect {
    let taken = Rect { height: height.min(rest.height), ..*rest };
    *rest = Rect { y: taken.bottom(), height: rest.height - taken.height, ..*rest };
    taken
}

fn take_bottom(rest: &mut Rect, height: u16) -> Rect {
    let height = height.min(rest.height);
    rest.height -= height;
    Rect { y: rest.bottom(), height, ..*rest }
}

impl Areas {
    pub fn of(model: &Model) -> Self {
        let has_source = matches!(&model.body, Body::Table(_)) || model.target().is_some();
        Self::around(model, has_source, model.body.height().try_into().unwrap_or(u16::MAX))
    }

    /// What a page can count on, before it is made.
    pub fn room_for_page(model: &Model) -> Size {
        let body = Self::around(model, model.sample().is_some(), u16::MAX).body;
        // The last column is the scroll bar's.
        Size::new(body.width.saturating_sub(1), body.height)
    }

    fn around(model: &Model, has_source: bool, lines: u16) -> Self {
        let (screen, mut rest) = (model.viewport.screen, Rect::from((Default::default(), model.size)));
        let is_roomy = rest.height >= 12;
        let headline = take_top(&mut rest, 1);
        let keys = take_bottom(&mut rest, 1);
        let cause = take_top(&mut rest, if is_roomy { banner::cause(model).len() as u16 } else { 0 });
        let tabs = take_top(&mut rest, is_roomy.into());
        let warning = take_bottom(&mut rest, if is_roomy { banner::warning(model).len() as u16 } else { 0 });
        let titles = match screen {
            Screen::Ranks if model.sample().is_some() => 1,
            Screen::Timeline if model.sample().is_some() => 5,
            _ => 0,
        };
        let titles = take_top(&mut rest, titles);

        let is_narrow =
            matches!(screen, Screen::Rank(_) | Screen::Why | Screen::Graph | Screen::Profile | Screen::Communicator(_));
        let least = match screen {
            _ if !has_source || rest.height < 2 * SMALL_PANE => None,
            Screen::Source(_) | Screen::Jobs | Screen::Help | Screen::Traffic => None,
            _ if rest.height >= 3 * LARGE_PANE => Some(LARGE_PANE),
            Screen::Rank(_) => Some(SMALL_PANE),
            _ => Some(2),
        };
        let source = match least {
            Some(_) if is_narrow && rest.width >= WIDE => {
                let beside = Rect { x: NARROW_PAGE + 1, width: rest.width - NARROW_PAGE - 1, ..rest };
                rest.width = NARROW_PAGE;
                beside
            }
            Some(least) => {
                let spare = rest.height.saturating_sub(lines.saturating_add(1));
                take_bottom(&mut rest, spare.max(least))
            }
            None => Rect::default(),
        };
        Self { headline, cause, tabs, titles, body: rest, source, warning, keys }
    }
}
