//! Text in a given number of columns.

use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

const TAB_STOP: usize = 8;

/// `text`, or as much as fits before an ellipsis.
pub fn cut(text: &str, width: usize) -> String {
    match width {
        _ if text.width() <= width => text.to_owned(),
        0 => String::new(),
        _ => format!("{}…", text.unicode_truncate(width - 1).0),
    }
}

/// For text whose end matters too.
pub fn cut_inside(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let (end, end_width) = text.unicode_truncate_start(width * 2 / 3);
    cut(text, width - end_width) + end
}

/// Exactly `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    let text = cut(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

pub fn without_tabs(text: &str) -> String {
    let mut parts = text.split('\t');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |line, part| format!("{line}{}{part}", " ".repeat(TAB_STOP - line.width() % TAB_STOP)))
}

/// Such as `0.5`, `12` or `3.4M`.
pub fn rate(per_second: f32) -> String {
    let scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, suffix) = scales.into_iter().find(|(scale, _)| per_second >= scale * 0.9995).unwrap_or((1.0, ""));
    let scaled = per_second / scale;
    format!("{scaled:.*}{suffix}", usize::from(scaled > 0.0 && scaled < 9.95))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_are_cut_whole() {
        assert_eq!([0, 1, 4, 8, 9].map(|width| fit("流体力学", width)), ["", "…", "流… ", "流体力学", "流体力学 "]);
        assert_eq!(cut_inside("DEADLOCK in x; not certain", 18), "DEADL… not certain");
    }

    #[test]
    fn rates_are_short() {
        assert_eq!([0.0, 0.54, 12.4, 999.7, 3.44e6, 2.5e11].map(rate), ["0", "0.5", "12", "1.0k", "3.4M", "250G"]);
    }
}
