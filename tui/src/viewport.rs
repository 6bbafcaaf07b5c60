//! Where the user is: a screen, the cursor on it, and how far it is scrolled.

use mpitask_protocol::ids::Gps;
use ratatui::layout::Size;

use crate::listing::Listing;
use crate::page::{Goal, Page, Target};

/// How many columns a key pans by.
const PAN: isize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screen {
    Ranks,
    Why,
    Map,
    Graph,
    Messages,
    Collectives,
    Timeline,
    Traffic,
    Profile,
    Rank(Gps),
    Communicator(Target),
    Datatype(Target),
    Source(Target),
    Jobs,
    Help,
}

pub const TABS: [(Screen, &str); 9] = [
    (Screen::Ranks, "Ranks"),
    (Screen::Why, "Why"),
    (Screen::Map, "Map"),
    (Screen::Graph, "Graph"),
    (Screen::Messages, "Messages"),
    (Screen::Collectives, "Collectives"),
    (Screen::Timeline, "Timeline"),
    (Screen::Traffic, "Traffic"),
    (Screen::Profile, "Profile"),
];

pub enum Body {
    Table(Listing),
    Page(Page),
}

impl Body {
    pub fn height(&self) -> usize {
        match self {
            Self::Table(listing) => listing.rows.len(),
            Self::Page(page) => page.lines.len(),
        }
    }

    fn can_select(&self, line: usize) -> bool {
        match self {
            Self::Table(listing) => line < listing.rows.len(),
            Self::Page(page) => page.link((line, 0)).is_some(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Viewport {
    pub screen: Screen,
    /// A line, and a link in it.
    pub cursor: (usize, usize),
    pub top: usize,
    pub left: usize,
    /// What the user has moved to, and whether by its fold. The cursor stays on that as samples arrive.
    pub chosen: Option<(Goal, bool)>,
    /// The user has scrolled, so a new sample must not.
    pub is_scrolled: bool,
}

impl Viewport {
    pub fn new(screen: Screen) -> Self {
        Self { screen, cursor: (0, 0), top: 0, left: 0, chosen: None, is_scrolled: false }
    }

    /// Scrolls as little as will show the cursor with the lines around it.
    pub fn reveal(&mut self, body: &Body, window: Size) {
        let (height, line) = (usize::from(window.height), self.cursor.0);
        let margin = usize::from(height > 4);
        if !(0..line).any(|above| body.can_select(above)) {
            self.top = 0;
        }
        self.top = self.top.max((line + margin + 1).saturating_sub(height)).min(line.saturating_sub(margin));
        self.clamp(body, window);
        if let Body::Page(page) = body
            && let Some(link) = page.link(self.cursor).filter(|_| page.lines[line].links.len() > 1)
        {
            let least = link.columns.end.saturating_sub(window.width.into());
            self.left = if self.cursor.1 == 0 { 0 } else { self.left.max(least).min(link.columns.start) };
        }
    }

    pub fn clamp(&mut self, body: &Body, window: Size) {
        self.top = self.top.min(body.height().saturating_sub(window.height.into()));
    }

    fn select(&mut self, body: &Body, line: usize) {
        let link = match body {
            Body::Page(page) => {
                let column = page.link(self.cursor).map_or(0, |link| link.columns.start);
                page.lines[line].link_near(column).unwrap_or(0)
            }
            Body::Table(_) => 0,
        };
        self.cursor = (line, link);
    }

    /// To the next line that can be selected, or if that is far away, one line towards it.
    pub fn step(&mut self, body: &Body, window: Size, is_down: bool) {
        const REACH: usize = 4;
        let near = self.top.saturating_sub(REACH)..self.top + usize::from(window.height) + REACH;
        let mut lines = near.filter(|line| body.can_select(*line));
        let next =
            if is_down { lines.find(|line| *line > self.cursor.0) } else { lines.rfind(|line| *line < self.cursor.0) };
        match next {
            Some(line) => {
                self.select(body, line);
                self.reveal(body, window);
            }
            None => self.top = self.top.saturating_add_signed(if is_down { 1 } else { -1 }),
        }
        self.clamp(body, window);
    }

    /// Moves the window and the cursor.
    pub fn leap(&mut self, body: &Body, window: Size, lines: isize) {
        let wanted = self.cursor.0.saturating_add_signed(lines).min(body.height());
        self.top = self.top.saturating_add_signed(lines);
        self.clamp(body, window);
        let visible = (self.top..self.top + usize::from(window.height)).filter(|line| body.can_select(*line));
        if let Some(line) = visible.min_by_key(|line| line.abs_diff(wanted)) {
            self.select(body, line);
        }
    }

    /// To the next link of the line if it has several, and otherwise across the page.
    pub fn sidestep(&mut self, body: &Body, window: Size, by: isize) {
        let Body::Page(page) = body else { return };
        match page.lines.get(self.cursor.0).map_or(0, |line| line.links.len()) {
            links @ 2.. => {
                self.cursor.1 = self.cursor.1.saturating_add_signed(by).min(links - 1);
                self.reveal(body, window);
            }
            _ => {
                let widest = page.lines.iter().map(|line| line.width).max().unwrap_or(0);
                self.left = self.left.saturating_add_signed(by * PAN).min(widest.saturating_sub(window.width.into()));
            }
        }
    }
}
