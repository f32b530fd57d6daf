//! One input from a whole table of numbers, with or without a header.

use std::io::BufRead;

use anyhow::{Result, bail, ensure};
use inferry::ir::Dim;
use inferry::tensor::{Memory, element_count};
use inferry::{Port, Tensor};

use super::cells::{self, DecimalMarks, number};
use super::shape;
use crate::formats::rows::Row;
use crate::formats::table::{Head, Table, may_be_header};

/// What spreadsheets and statistics programs write for a missing number. None is a column's name.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "null", "none", "-"];

/// A row of the table for each row of the tensor.
pub(super) fn read(head: Head<impl BufRead>, port: &Port, memory: &Memory) -> Result<Tensor> {
    let table = numbers_in(head)?;
    let names = table.columns.clone();
    // pandas and R put the rows' own numbers first, in a column with no name.
    let has_header = names.iter().any(|name| !name.is_empty());
    let columns = usize::from(has_header && names[0].is_empty())..names.len();
    let (mut elements, mut marks) = (cells::elements_of(port, memory), DecimalMarks::default());
    let mut count = 0;
    for row in table {
        let row = row?;
        for at in columns.clone() {
            cells::push(&mut elements, &row, at, &names, &mut marks)?;
        }
        count += 1;
    }
    marks.check()?;
    shaped(elements.finish()?, [count, columns.len()], port)
}

/// A row fills the declared dimensions after the first, such as 28 x 28, if it has as many numbers.
fn shaped(elements: Tensor, [count, width]: [usize; 2], port: &Port) -> Result<Tensor> {
    let Some(dims) = shape::declared(port).1 else { return Ok(elements.reshape([count, width])?) };
    let inner: Option<Vec<usize>> =
        dims.get(1..).and_then(|dims| dims.iter().map(Dim::size).collect());
    let is_open = inner.is_none();
    match inner.filter(|inner| element_count(inner) == Ok(width)) {
        Some(inner) => Ok(elements.reshape([&[count], &inner[..]].concat())?),
        None if is_open && width == 1 || dims.len() == 1 && count == 1 => {
            shape::of_list(elements, port)
        }
        None => Ok(elements.reshape([count, width])?),
    }
}

/// The table that starts at the first row with a number, with the row above that as its header.
fn numbers_in<R: BufRead>(head: Head<R>) -> Result<Table<R>> {
    let separator = separator_of(&head);
    let rows = head.rows(separator);
    let is_data = |cell: &str| is_number(cell) || MISSING.contains(&&*cell.trim().to_lowercase());
    let start = match (rows.iter().position(|row| row.cells.iter().any(is_data)), rows.len()) {
        (Some(start), _) => start,
        (None, 0 | 1) => return head.table(separator, 0),
        (None, _) => bail!("it has no row of numbers"),
    };
    let first = &rows[start];
    if counts_columns(first) {
        if first.cells[0].is_empty() {
            return head.table(separator, start);
        }
        let is_whole = |row: &Row| row.cells.iter().all(|cell| !cell.contains(['.', ',']));
        ensure!(
            start > 0 || rows.iter().all(is_whole),
            "line {} may be data, or the columns' numbers as pandas writes them; add a header with names",
            first.line
        );
    }
    let is_title =
        |row: &Row| row.width() != first.width() && (first.follows_gap || row.is_remark());
    let Some(header) = start.checked_sub(1).filter(|at| !is_title(&rows[*at])) else {
        return head.bare_table(separator, start, first.width());
    };
    ensure!(
        may_be_header(&rows[..header], &rows[header]),
        "line {} holds no numbers, and a table has only one header",
        rows[header].line
    );
    head.table(separator, header)
}

/// The separator that gives the longest row of numbers, or else the longest first row.
fn separator_of<R: BufRead>(head: &Head<R>) -> u8 {
    let is_numbers =
        |row: &&Row| row.width() > 0 && row.cells.iter().take(row.width()).all(is_number);
    let merit = |separator: u8| {
        let rows = head.rows(separator);
        let first = rows.first().filter(|_| separator != b' ');
        (rows.iter().filter(is_numbers).map(Row::width).max(), first.map(Row::width))
    };
    // `numpy.savetxt` separates by spaces, whatever the file is called. Of equals, the first wins.
    head.separators().chain([b' ']).rev().max_by_key(|separator| merit(*separator)).unwrap_or(b',')
}

fn is_number(cell: &str) -> bool {
    number(cell.trim()).is_some()
}

/// Whether the cells are 0, 1, 2 and so on, perhaps after an empty one.
fn counts_columns(row: &Row) -> bool {
    let cells = row.cells.iter().skip(usize::from(row.cells[0].is_empty()));
    cells.enumerate().all(|(at, cell)| cell == at.to_string())
}
