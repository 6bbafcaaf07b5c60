//! JSON is printed to terminals too, and itself escapes only the first 32 control characters.

use std::io::{self, Write};

use mpitask_analysis::text::acts_on_terminal;
use serde_json::ser::Formatter;

pub struct Harmless;

impl Formatter for Harmless {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, mut text: &str) -> io::Result<()> {
        while let Some((at, character)) = text.char_indices().find(|(_, character)| acts_on_terminal(*character)) {
            write!(writer, "{}\\u{:04x}", &text[..at], u32::from(character))?;
            text = &text[at + character.len_utf8()..];
        }
        writer.write_all(text.as_bytes())
    }
}
