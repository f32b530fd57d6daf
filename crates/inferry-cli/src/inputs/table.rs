//! A model's inputs from a table: a column for each input, or all the columns for one.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use inferry::ir::Dim;
use inferry::tensor::Memory;
use inferry::{DType, Port, Tensor};

use super::shape;
use crate::formats::elements::{Elements, Scalar};
use crate::formats::excerpt;
use crate::formats::rows::Row;
use crate::formats::table::{Head, Table, may_be_header, position_of};

/// What spreadsheets and statistics programs write for a missing number. None is a column's name.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "null", "none", "-"];

/// The columns named after any of `ports`. If there are none, the whole table is for `sole`.
pub(super) fn read<'p, R: BufRead>(
    mut head: Head<R>,
    ports: &'p [Port],
    sole: Option<&'p Port>,
    memory: &Memory,
) -> Result<Vec<(&'p Port, Tensor)>> {
    let takes_column = |port: &&Port| {
        let dims = shape::declared(port).1.unwrap_or_default();
        dims.iter().skip(1).all(|dim| dim.size().is_none_or(|size| size == 1))
    };
    let mut wanted: Vec<(&Port, &str)> =
        ports.iter().filter(takes_column).map(|port| (port, port.name.as_str())).collect();
    let mut header = head.find_header(&wanted.iter().map(|(_, name)| *name).collect::<Vec<_>>())?;
    let takes_text = |port: &Port| element_type(port) == DType::String;
    match (header, sole) {
        (None, Some(port)) if takes_text(port) => {
            wanted = vec![(port, "text")];
            header = head.find_header(&["text"])?;
        }
        (None, Some(port)) => return Ok(vec![(port, matrix(head, port, memory)?)]),
        _ => {}
    }
    let Some((separator, position)) = header else {
        let names: Vec<&str> = ports.iter().map(|port| port.name.as_str()).collect();
        return Err(
            head.lacks(&format!("for any input of {names:?}"), "name the columns as the inputs")
        );
    };
    columns(head.table(separator, position)?, &wanted, memory)
}

fn columns<'p>(
    table: Table<impl Read>,
    wanted: &[(&'p Port, &str)],
    memory: &Memory,
) -> Result<Vec<(&'p Port, Tensor)>> {
    let mut columns = Vec::new();
    for &(port, name) in wanted {
        // A column that has the very name of one input is not also for that name in another case.
        let is_free = |at: &usize| {
            table.columns[*at] == name || wanted.iter().all(|(_, own)| *own != table.columns[*at])
        };
        if let Some(at) = position_of(name, &table.columns)?.filter(is_free) {
            columns.push((port, at, Elements::new(element_type(port), memory)));
        }
    }
    let (names, mut marks) = (table.columns.clone(), DecimalMarks::default());
    for row in table {
        let row = row?;
        for (_, at, elements) in &mut columns {
            push(elements, &row, *at, &names, &mut marks)?;
        }
    }
    marks.check()?;
    let finish = |(port, _, elements): (&'p Port, usize, Elements)| {
        let column = elements.finish().with_context(|| format!("column {:?}", port.name))?;
        Ok((port, shape::of_list(column, port)?))
    };
    columns.into_iter().map(finish).collect()
}

/// A row of the table for each row of the tensor.
fn matrix(head: Head<impl BufRead>, port: &Port, memory: &Memory) -> Result<Tensor> {
    let table = numbers_in(head)?;
    let names = table.columns.clone();
    // pandas and R put the rows' own numbers first, in a column with no name.
    let has_header = names.iter().any(|name| !name.is_empty());
    let first = usize::from(has_header && names[0].is_empty());
    let (mut elements, mut marks) =
        (Elements::new(element_type(port), memory), DecimalMarks::default());
    let mut count = 0;
    for row in table {
        let row = row?;
        (first..names.len())
            .try_for_each(|at| push(&mut elements, &row, at, &names, &mut marks))?;
        count += 1;
    }
    marks.check()?;

    let (elements, width) = (elements.finish()?, names.len() - first);
    let dims = shape::declared(port).1;
    let inner: Option<Vec<usize>> =
        dims.and_then(|dims| dims.get(1..)?.iter().map(Dim::size).collect());
    let fits = |inner: &Vec<usize>| {
        inner.iter().try_fold(1, |a: usize, b| a.checked_mul(*b)) == Some(width)
    };
    match inner.filter(fits) {
        Some(inner) => Ok(elements.reshape([&[count], &inner[..]].concat())?),
        None if dims.is_some_and(|dims| dims.len() < 2) && (count == 1 || width == 1) => {
            shape::of_list(elements, port)
        }
        None => Ok(elements.reshape([count, width])?),
    }
}

/// The table that starts at the first row of numbers, with the row above that as its header.
fn numbers_in<R: BufRead>(head: Head<R>) -> Result<Table<R>> {
    let is_number = |cell: &String| number(cell.trim()).is_some();
    let is_numbers = |row: &Row| row.width() > 0 && row.cells[..row.width()].iter().all(is_number);
    let width_with = |separator: &u8| {
        head.rows(*separator).into_iter().filter(is_numbers).map(|row| row.width()).max()
    };
    // `numpy.savetxt` separates by spaces, whatever the file is called.
    let separators: Vec<u8> = head.separators().chain([b' ']).collect();
    let separator = separators.into_iter().rev().max_by_key(|separator| {
        (
            width_with(separator),
            head.rows(*separator).first().map(Row::width).filter(|_| *separator != b' '),
        )
    });
    let separator = separator.context("there are separators")?;
    let rows = head.rows(separator);

    let is_data =
        |cell: &String| is_number(cell) || MISSING.contains(&&*cell.trim().to_lowercase());
    let is_title = |at: usize| {
        rows[at..]
            .iter()
            .skip(1)
            .take(4)
            .any(|row| row.follows_gap && !row.cells.iter().any(is_data))
    };
    let start = (0..rows.len()).find(|&at| {
        rows[at].cells.iter().any(is_data) && !(is_title(at) && !is_numbers(&rows[at]))
    });
    let Some(start) = start else {
        return match rows.len() {
            0 => Err(head.lacks("of numbers", "add one")),
            1 => head.table(separator, 0),
            _ => bail!("it has no row of numbers"),
        };
    };
    let first = &rows[start];
    if counts_columns(first) {
        if first.cells[0].is_empty() {
            return head.table(separator, start);
        }
        let is_whole = |row: &Row| row.cells.iter().all(|cell| !cell.contains(['.', ',']));
        ensure!(
            start > 0 || rows.iter().all(is_whole),
            "line {} may be data, or the columns' numbers as pandas writes them; give the columns names",
            first.line
        );
    }
    match start
        .checked_sub(1)
        .filter(|_| !first.follows_gap || rows[start - 1].width() == first.width())
    {
        Some(at) => {
            ensure!(
                may_be_header(&rows[..at], &rows[at]),
                "line {} holds no numbers, and a table has only one header",
                rows[at].line
            );
            head.table(separator, at)
        }
        None => head.bare_table(separator, start, first.width()),
    }
}

/// Whether the cells are 0, 1, 2 and so on, perhaps after an empty one.
fn counts_columns(row: &Row) -> bool {
    let cells = &row.cells[usize::from(row.cells[0].is_empty())..];
    cells.iter().enumerate().all(|(at, cell)| *cell == at.to_string())
}

fn element_type(port: &Port) -> DType {
    shape::declared(port).0.unwrap_or(DType::F32)
}

fn push(
    elements: &mut Elements,
    row: &Row,
    at: usize,
    names: &[String],
    marks: &mut DecimalMarks,
) -> Result<()> {
    let cell = &row.cells[at];
    let mut push = || match (elements.dtype(), cell.trim()) {
        (DType::String, _) => elements.push(Scalar::String(cell.as_bytes())),
        (dtype, "") if dtype.is_float() => bail!("it is empty; write NaN for a missing number"),
        (dtype, text) => {
            let scalar = number(text)
                .with_context(|| format!("expected {dtype} values, found {}", excerpt(text)))?;
            marks.see(text, row.line);
            elements.push(scalar)
        }
    };
    push().with_context(|| match names[at].as_str() {
        "" => format!("line {}, column {}", row.line, at + 1),
        name => format!("line {}, column {name:?}", row.line),
    })
}

/// A number with a decimal point or a decimal comma.
fn number(text: &str) -> Option<Scalar<'static>> {
    Scalar::parse(text)
        .or_else(|| Scalar::parse(&text.replacen(',', ".", 1).replace('\u{2212}', "-")))
}

/// What a table's numbers show of its decimal mark. `1,234` is a fraction only where another number
/// proves that commas do not group thousands.
#[derive(Default)]
struct DecimalMarks {
    /// The first number with each mark, and its line.
    point: Option<(String, usize)>,
    comma: Option<(String, usize)>,
    is_comma_decimal: bool,
}

impl DecimalMarks {
    fn see(&mut self, number: &str, line: usize) {
        if let Some((whole, fraction)) = number.split_once(',') {
            let whole = whole.trim_start_matches(|c: char| !c.is_ascii_digit());
            let may_group =
                fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
            self.is_comma_decimal |= !may_group;
            self.comma.get_or_insert_with(|| (number.into(), line));
        } else if self.point.is_none() && number.contains('.') {
            self.point = Some((number.into(), line));
        }
    }

    fn check(&self) -> Result<()> {
        match (&self.comma, &self.point) {
            (Some((comma, line)), Some((point, other))) => bail!(
                "line {line} has {comma} and line {other} has {point}; use one decimal mark, and none for thousands"
            ),
            (Some((comma, line)), None) if !self.is_comma_decimal => bail!(
                "the comma in {comma} on line {line} may mark a fraction or thousands; write decimal points, and nothing for thousands"
            ),
            _ => Ok(()),
        }
    }
}
