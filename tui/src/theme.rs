//! Colours and letters. No colour says anything that a letter or a word does not.

use mpitask_analysis::phase::Phase;
use mpitask_analysis::why::{Diagnosis, Verdict};
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

// From the fixed part of the 256-colour palette, and of middling brightness: the background may be black or white.
const RED: Color = Color::Indexed(196);
const ORANGE: Color = Color::Indexed(166);
const OLIVE: Color = Color::Indexed(100);
const GREEN: Color = Color::Indexed(28);
const TEAL: Color = Color::Indexed(30);
const BLUE: Color = Color::Indexed(32);
const VIOLET: Color = Color::Indexed(99);
const MAGENTA: Color = Color::Indexed(164);
const GREY: Color = Color::Indexed(244);
const WHITE: Color = Color::Indexed(231);

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const QUIET: Style = Style::new().fg(GREY);
pub const ACCENT: Style = STRONG.fg(BLUE);
pub const FAULT: Style = STRONG.fg(RED);
pub const WARNING: Style = Style::new().fg(ORANGE);
pub const GOOD: Style = Style::new().fg(GREEN);
pub const SELECTED: Style = Style::new().fg(Color::Reset).bg(Color::Reset).add_modifier(Modifier::REVERSED);

pub const CULPRIT: &str = "!";
pub const DATA: [Color; 6] = [BLUE, ORANGE, GREEN, MAGENTA, TEAL, VIOLET];
/// The hottest first.
pub const HEAT: [(&str, Style); 4] =
    [("█", PLAIN.fg(RED)), ("▓", PLAIN.fg(ORANGE)), ("▒", PLAIN.fg(OLIVE)), ("░", PLAIN.fg(BLUE))];
/// For each tenth of a scale, from the lowest.
pub fn tenth(level: u8) -> (&'static str, Style) {
    let level = usize::from(level.min(9));
    (&"0123456789"[level..=level], PLAIN.fg([BLUE, TEAL, OLIVE, ORANGE, RED][level / 2]))
}

pub const COLD: (&str, Style) = ("·", QUIET);

/// White on the colour of `style`.
pub fn filled(style: Style) -> Style {
    STRONG.fg(WHITE).bg(style.fg.unwrap_or(GREY))
}

pub fn phase(phase: Phase) -> (&'static str, Style) {
    let (letter, color) = match phase {
        Phase::Exited => ("X", RED),
        Phase::Stopped => ("T", RED),
        Phase::Unknown => ("?", GREY),
        Phase::Outside => ("o", ORANGE),
        Phase::Finalizing => ("f", GREY),
        Phase::Polling => ("p", OLIVE),
        Phase::Sending => ("s", MAGENTA),
        Phase::Receiving => ("r", TEAL),
        Phase::Exchanging => ("w", VIOLET),
        Phase::Collective => ("c", BLUE),
        Phase::OtherCall => ("m", OLIVE),
        Phase::Progressing => (".", GREEN),
    };
    (letter, PLAIN.fg(color))
}

/// Each with its name.
pub const VERDICTS: [((&str, Style), &str); 6] = [
    ((".", GOOD), "progressing"),
    (("W", WARNING), "waiting"),
    (("S", FAULT), "stalled"),
    (("D", FAULT), "deadlock"),
    (("?", QUIET), "unknown"),
    (("C", FAULT), "crash"),
];

pub fn verdict(diagnosis: &Diagnosis) -> ((&'static str, Style), &'static str) {
    let [progressing, waiting, stalled, deadlock, unknown, crash] = VERDICTS;
    match diagnosis.verdict {
        _ if diagnosis.has_crashed() => crash,
        Verdict::Progressing => progressing,
        Verdict::Waiting => waiting,
        Verdict::Stalled => stalled,
        Verdict::Deadlock => deadlock,
        Verdict::Unknown => unknown,
    }
}

pub fn remove_color(buffer: &mut Buffer) {
    buffer.content.iter_mut().for_each(|cell| _ = cell.set_fg(Color::Reset).set_bg(Color::Reset));
}

/// Also for the names that come from a job.
pub fn reduce_to_ascii(buffer: &mut Buffer) {
    for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        cell.set_symbol(match cell.symbol() {
            "─" | "·" => "-",
            "│" => "|",
            "═" => "=",
            "┌" | "┐" | "└" | "┘" | "├" | "┬" | "┴" | "┼" => "+",
            "║" | "╔" | "╚" | "╠" | "╦" | "╩" | "╬" | "█" => "#",
            "▓" => "x",
            "▒" => "+",
            "░" => ":",
            "▶" | "▸" | "›" => ">",
            "▾" | "▼" => "v",
            "▲" => "^",
            "…" => "~",
            _ => "?",
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As WCAG 2 defines it.
    fn luminance(color: Color) -> f64 {
        let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
        let channels = match color {
            Color::Indexed(grey @ 232..) => [8 + 10 * (grey - 232); 3],
            Color::Indexed(cube @ 16..) => [(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6].map(level),
            _ => panic!("{color} depends on the terminal"),
        };
        let [red, green, blue] = channels.map(|channel| ((f64::from(channel) / 255.0 + 0.055) / 1.055).powf(2.4));
        0.2126 * red + 0.7152 * green + 0.0722 * blue
    }

    #[test]
    fn every_colour_has_contrast_on_black_and_on_white() {
        for color in [RED, ORANGE, OLIVE, GREEN, TEAL, BLUE, VIOLET, MAGENTA, GREY] {
            let brightness = luminance(color) + 0.05;
            assert!(brightness / 0.05 >= 3.5 && 1.05 / brightness >= 3.5, "{color}");
        }
    }

    #[test]
    fn every_phase_has_its_own_letter() {
        let letters: std::collections::BTreeSet<_> =
            Phase::ALL.iter().map(|it| phase(*it).0).chain([CULPRIT]).collect();
        assert_eq!(letters.len(), Phase::ALL.len() + 1);
    }
}
