//! Left-justified columns that widen, for the whole table, rather than cut a value.

use std::borrow::Borrow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

pub struct Row {
    pub cells: Vec<String>,
    /// Printed under the row, outside the columns.
    pub details: Vec<String>,
}

impl From<Vec<String>> for Row {
    fn from(cells: Vec<String>) -> Self {
        Self { cells, details: Vec::new() }
    }
}

/// `columns` gives each title and its least width.
pub fn print(
    columns: &[(&str, usize)],
    rows: impl IntoIterator<Item = impl Borrow<Row>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut widths: Vec<usize> = columns.iter().map(|(_, least)| *least).collect();
    // A million rows would not fit as a string for each cell.
    let (mut text, mut lengths, mut counts) = (String::new(), Vec::new(), Vec::new());
    let mut hold = |Row { cells, details }: &Row| {
        cells.iter().zip(&mut widths).for_each(|(cell, width)| *width = cell.width().max(*width));
        text.extend(cells.iter().chain(details).map(String::as_str));
        lengths.extend(cells.iter().chain(details).map(|part| part.len() as u32));
        counts.push((cells.len(), details.len()));
    };
    hold(&Row::from(columns.iter().map(|(title, _)| (*title).to_owned()).collect::<Vec<_>>()));
    rows.into_iter().for_each(|row| hold(row.borrow()));

    let (mut rest, mut line) = (text.as_str(), String::new());
    let mut parts = lengths.into_iter().map(|length| {
        let part;
        (part, rest) = rest.split_at(length as usize);
        part
    });
    for (cells, details) in counts {
        line.clear();
        for (cell, width) in parts.by_ref().take(cells).zip(&widths) {
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', width + 1 - cell.width()));
        }
        writeln!(out, "{}", line.trim_end())?;
        parts.by_ref().take(details).try_for_each(|detail| writeln!(out, "    {detail}"))?;
    }
    Ok(())
}

/// A line for each row of a table without titles, in which a column that is empty takes no room.
pub fn indented(rows: &[Row]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row.cells[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, |row| row.cells.len())).map(width).collect();
    let mut lines = Vec::new();
    for row in rows {
        let padded = |(cell, width): (&String, &usize)| format!("  {cell}{}", " ".repeat(width - cell.width()));
        let cells = row.cells.iter().zip(&widths).filter(|(_, width)| **width > 0).map(padded);
        lines.push(cells.collect::<String>().trim_end().to_owned());
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_value_moves_the_column_in_every_row() {
        let rows = [["流体力学", "x"], ["a", ""]].map(|cells| Row::from(cells.map(str::to_owned).to_vec()));
        let mut out = Vec::new();
        print(&[("A", 4), ("B", 4)], &rows, &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "A        B\n流体力学 x\na\n");
    }
}
