//! What each key does, and how the help and the bottom line say so.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::sort::Sort;
use crate::viewport::TABS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Up,
    Down,
    Left,
    Right,
    /// By so many half screens.
    Leap(isize),
    Open,
    Back,
    Follow,
    Communicator,
    Datatype,
    Source,
    ToggleFold,
    ToggleFlat,
    Tab(usize),
    NextTab(isize),
    Filter,
    NextSort,
    SortBy(Sort),
    Reverse,
    Pause,
    Earlier,
    Later,
    Save,
    Jobs,
    Help,
    Redraw,
    Suspend,
    Quit,
}

/// The groups of the help, each with its keys.
pub const HELP: [(&str, &[(&str, &str)]); 4] = [
    (
        "Find the cause",
        &[
            ("Enter", "open a rank, then its source"),
            ("w", "go to the rank it waits for"),
            ("Esc  b", "go back"),
            ("c  d  v", "comm, datatype, source"),
            ("1-9  Tab", "another view"),
            ("J", "another job"),
        ],
    ),
    (
        "Arrange",
        &[
            ("Space", "unfold or fold a row"),
            ("u", "unfold or fold all"),
            ("/", "filter: 0-3, n1, i0 or text"),
            ("s  r", "next order or map, reverse"),
        ],
    ),
    (
        "Move",
        &[
            ("hjkl", "as the arrows"),
            ("^D ^U", "half a page; PgDn, PgUp: one"),
            ("g  G", "first line, last line"),
            ("mouse", "click twice; right goes back"),
        ],
    ),
    (
        "Time",
        &[
            ("p", "pause, or go on"),
            ("[  ]", "earlier sample, later sample"),
            ("S", "save this sample"),
            ("q  ^Z", "quit, suspend; job runs on"),
        ],
    ),
];

impl Action {
    pub fn of(key: KeyEvent) -> Option<Self> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return Some(match key.code.as_char()? {
                'c' => Self::Quit,
                'z' => Self::Suspend,
                'l' => Self::Redraw,
                'h' => Self::Back,
                'd' => Self::Leap(1),
                'u' => Self::Leap(-1),
                'f' => Self::Leap(2),
                'b' => Self::Leap(-2),
                _ => return None,
            });
        }
        Some(match key.code {
            KeyCode::Up | KeyCode::Char('k') => Self::Up,
            KeyCode::Down | KeyCode::Char('j') => Self::Down,
            KeyCode::Left | KeyCode::Char('h') => Self::Left,
            KeyCode::Right | KeyCode::Char('l') => Self::Right,
            KeyCode::PageUp => Self::Leap(-2),
            KeyCode::PageDown => Self::Leap(2),
            KeyCode::Home | KeyCode::Char('g') => Self::Leap(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => Self::Leap(isize::MAX),
            KeyCode::Enter => Self::Open,
            KeyCode::Esc | KeyCode::Backspace | KeyCode::Char('b') => Self::Back,
            KeyCode::Tab => Self::NextTab(1),
            KeyCode::BackTab => Self::NextTab(-1),
            KeyCode::F(1) | KeyCode::Char('?') => Self::Help,
            KeyCode::Char('w') => Self::Follow,
            KeyCode::Char('c') => Self::Communicator,
            KeyCode::Char('d') => Self::Datatype,
            KeyCode::Char('v') => Self::Source,
            KeyCode::Char(' ') => Self::ToggleFold,
            KeyCode::Char('u') => Self::ToggleFlat,
            KeyCode::Char('/') => Self::Filter,
            KeyCode::Char('s') => Self::NextSort,
            KeyCode::Char('r') => Self::Reverse,
            KeyCode::Char('p') => Self::Pause,
            KeyCode::Char('[' | ',') => Self::Earlier,
            KeyCode::Char(']' | '.') => Self::Later,
            KeyCode::Char('S') => Self::Save,
            KeyCode::Char('J') => Self::Jobs,
            KeyCode::Char('q') => Self::Quit,
            KeyCode::Char(digit @ '1'..='9') => {
                Self::Tab(Some(digit as usize - '1' as usize).filter(|tab| *tab < TABS.len())?)
            }
            _ => return None,
        })
    }
}
