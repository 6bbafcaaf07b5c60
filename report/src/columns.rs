//! Left-justified columns that widen, for the whole table, rather than cut a value.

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
pub fn print(columns: &[(&str, usize)], rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    let title = Row::from(columns.iter().map(|(title, _)| (*title).to_owned()).collect::<Vec<_>>());
    let all = || [&title].into_iter().chain(rows);
    let mut widths: Vec<usize> = columns.iter().map(|(_, least)| *least).collect();
    for (column, cell) in all().flat_map(|row| row.cells.iter().enumerate()) {
        widths[column] = widths[column].max(cell.width());
    }
    for row in all() {
        let padded = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width + 1 - cell.width()));
        writeln!(out, "{}", row.cells.iter().zip(&widths).map(padded).collect::<String>().trim_end())?;
        row.details.iter().try_for_each(|detail| writeln!(out, "    {detail}"))?;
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
