//! A line of text, and the call in the source that it is about.

use mpitask_analysis::Located;
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Call;
use textwrap::core::Fragment;
use textwrap::wrap_algorithms::wrap_first_fit;
use unicode_width::UnicodeWidthStr;

use crate::text::join;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineRole {
    /// Never broken across lines.
    Plain,
    /// The text of a source line.
    Quotation,
    Summary,
    /// The first word is a title.
    Advice,
    Remark,
}

#[derive(Clone)]
pub struct Line<'a> {
    pub role: LineRole,
    pub text: String,
    pub site: Option<(Located<'a>, Site)>,
    /// The call that was made there, if its arguments are known.
    pub call: Option<Call>,
}

impl From<String> for Line<'_> {
    fn from(text: String) -> Self {
        Self::new(LineRole::Plain, text)
    }
}

impl<'a> Line<'a> {
    pub fn new(role: LineRole, text: String) -> Self {
        Self { role, text, site: None, call: None }
    }

    pub fn about(text: String, at: Located<'a>, site: Site) -> Self {
        Self { site: Some((at, site)), ..text.into() }
    }

    pub fn of_call(text: String, at: Located<'a>, call: &Call) -> Self {
        Self { call: Some(*call), ..Self::about(text, at, call.site) }
    }

    pub fn wrapped(&self, width: usize) -> Vec<String> {
        match self.role {
            LineRole::Plain | LineRole::Quotation => vec![self.text.clone()],
            LineRole::Summary => wrapped(&self.text, width, 0),
            LineRole::Advice => wrapped(&self.text, width, self.text.find(' ').map_or(0, |title| title + 1)),
            LineRole::Remark => wrapped(&self.text, width, 2),
        }
    }
}

/// `text` in lines of at most `width`, the later ones after `indent` spaces. A number stays with the word
/// before it, so that `rank 3` can be searched for, and a command stays whole, so that it can be copied.
pub fn wrapped(text: &str, width: usize, indent: usize) -> Vec<String> {
    let words: Vec<&str> = text.split(' ').collect();
    let mut is_in_command = false;
    let units = words.chunk_by(|word, next| {
        is_in_command = *word == "`mpitask" || (is_in_command && !word.contains('`'));
        is_in_command || next.starts_with(|first: char| first.is_ascii_digit() || first == '<')
    });
    filled(units.map(|unit| unit.join(" ")), width, indent)
}

/// As [`wrapped`], but a line may break before any of `units`.
pub fn filled(units: impl IntoIterator<Item = String>, width: usize, indent: usize) -> Vec<String> {
    let units: Vec<String> = units.into_iter().collect();
    let fragments: Vec<Unbroken> = units.iter().map(|unit| Unbroken(unit)).collect();
    let lines = wrap_first_fit(&fragments, &[width as f64, width as f64 - indent as f64]);
    let line = |(number, units): (usize, &[Unbroken])| {
        " ".repeat(if number == 0 { 0 } else { indent }) + &join(units.iter().map(|unit| unit.0), " ")
    };
    lines.into_iter().filter(|units| !units.is_empty()).enumerate().map(line).collect()
}

/// Text that is never broken. textwrap's own words would lose the spaces that align columns.
#[derive(Debug)]
struct Unbroken<'t>(&'t str);

impl Fragment for Unbroken<'_> {
    fn width(&self) -> f64 {
        UnicodeWidthStr::width(self.0) as f64
    }

    fn whitespace_width(&self) -> f64 {
        1.0
    }

    fn penalty_width(&self) -> f64 {
        0.0
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_break_between_words_but_not_before_a_number() {
        let start = "x".repeat(73);
        assert_eq!(super::wrapped(&format!("{start} rank 17 waits"), 80, 2), [&start, "  rank 17 waits"]);
        assert_eq!(super::wrapped(&format!("{start} rank 7 waits"), 80, 0), [&format!("{start} rank 7"), "waits"]);
    }

    #[test]
    fn a_command_stays_on_one_line() {
        let lines = super::wrapped("see `mpitask stack r1`, or `mpitask` and so on", 20, 0);
        assert_eq!(lines, ["see", "`mpitask stack r1`,", "or `mpitask` and so", "on"]);
    }
}
