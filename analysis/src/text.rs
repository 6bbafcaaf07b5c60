//! Names that come from a job, made fit to be shown.

/// A control character, or one that breaks a line or reorders it.
pub fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `name` with everything that a terminal would act on written as an escape.
pub fn printable(name: &str) -> String {
    let mut shown = String::with_capacity(name.len());
    for character in name.chars() {
        if acts_on_terminal(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_are_defused_and_letters_kept() {
        assert_eq!(super::printable("\x1b[2Jhalo\n\u{9b}größe"), r"\u{1b}[2Jhalo\n\u{9b}größe");
    }
}
