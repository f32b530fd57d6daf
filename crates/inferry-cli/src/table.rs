//! Aligned columns for people to read.

use std::io::{self, Write};

/// Writes indented rows: the first `left` columns flush left, and the rest flush right.
pub(crate) fn write<const N: usize>(
    out: &mut dyn Write,
    left: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    for row in &rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let gap = " ".repeat(widths[column] - cell.chars().count());
            line.extend(if column < left { ["  ", cell, &gap] } else { ["  ", &gap, cell] });
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// Names come from the model's file, and must not be able to steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(show).collect()
}
