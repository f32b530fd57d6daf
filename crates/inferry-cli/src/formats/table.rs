//! `.csv` and `.tsv` files as spreadsheets and people save them: with any common separator, and
//! perhaps with a title above the header.

use std::cmp::Reverse;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::StringRecord;

use super::elements::Scalar;
use super::rows::{Row, Rows};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is looked for in this many lines, and no further than this many bytes.
const HEAD_LINES: usize = 40;
const HEAD_BYTES: usize = 1 << 20;

/// The first lines of a file, from which its layout is told.
pub(crate) struct Head<R> {
    source: R,
    bytes: Vec<u8>,
    lines: usize,
    /// The separator that the file's name promises.
    usual: u8,
}

/// The rows below a header.
pub(crate) struct Table<R> {
    rows: Rows<io::Chain<io::Cursor<Vec<u8>>, R>>,
    /// The names of the columns, trimmed. They are empty if there is no header.
    pub(crate) columns: StringRecord,
    /// Whether the header has a space after each separator, which is then no part of a cell.
    is_spaced: bool,
}

impl<R: BufRead> Head<R> {
    pub(crate) fn new(source: R, usual: u8) -> Head<R> {
        Head { source, bytes: Vec::new(), lines: 0, usual }
    }

    /// The separator and the position among the rows of the first header with one of `names`.
    /// No more is read than it takes to find it, because the rest of a pipe may be slow to come.
    pub(crate) fn find_header(&mut self, names: &[&str]) -> Result<Option<(u8, usize)>> {
        loop {
            for separator in self.separators() {
                let rows = self.rows(separator);
                let position = rows.iter().position(|row| has_any(row, names));
                if let Some(at) = position.filter(|at| may_be_header(&rows[..*at], &rows[*at])) {
                    return Ok(Some((separator, at)));
                }
            }
            // Twice the lines each time, so that long ones are not parsed again and again.
            let before = self.bytes.len();
            for _ in 0..self.lines.max(1) {
                self.read_line()?;
            }
            if self.bytes.len() == before {
                return Ok(None);
            }
        }
    }

    /// Says why there is no header with any of `names`, and what there is instead.
    pub(crate) fn lacks(&self, names: &[&str], advice: &str) -> anyhow::Error {
        let rows = || self.separators().flat_map(|separator| self.rows(separator));
        // The likeliest header is the first row that is not a title of one cell.
        let header = rows().filter(|row| row.width() > 1);
        let header = header.min_by_key(|row| (row.line, Reverse(row.width())));
        let header = match header.map(Ok).or_else(|| Rows::new(&self.bytes[..], self.usual).next())
        {
            Some(Ok(row)) => row,
            Some(Err(error)) => return error,
            None => return anyhow!("it is empty"),
        };
        let lower = rows().find(|row| has_any(row, names)).map_or_else(String::new, |row| {
            format!(". If the header is on line {}, delete the lines above it", row.line)
        });
        let (wanted, line, found) =
            (listed(names.iter().copied()), header.line, listed(&header.cells));
        anyhow!("it has no column {wanted}; line {line} has {found}; {advice}{lower}")
    }

    /// The usual separator, and then those of the others that occur.
    pub(crate) fn separators(&self) -> impl DoubleEndedIterator<Item = u8> {
        let occurs = |other: &u8| *other != self.usual && self.bytes.contains(other);
        [self.usual].into_iter().chain(SEPARATORS.into_iter().filter(occurs))
    }

    /// The rows so far, up to the first that cannot be read with this separator.
    pub(crate) fn rows(&self, separator: u8) -> Vec<Row> {
        Rows::new(&self.bytes[..], separator).map_while(Result::ok).take(HEAD_LINES).collect()
    }

    /// The table whose header is the row at `position`.
    pub(crate) fn table(self, separator: u8, position: usize) -> Result<Table<R>> {
        let mut table = self.bare_table(separator, position, 0)?;
        let header = table.rows.next().context("it is empty")??;
        let names = header.cells.iter().take(header.width().max(1));
        table.is_spaced = header.width() > 1
            && names.clone().enumerate().all(|(at, name)| name.starts_with(' ') == (at > 0));
        table.columns = names.map(bare).collect();
        Ok(table)
    }

    /// The table of `width` columns that has no header, and starts with the row at `position`.
    pub(crate) fn bare_table(
        self,
        separator: u8,
        position: usize,
        width: usize,
    ) -> Result<Table<R>> {
        let mut rows = Rows::new(io::Cursor::new(self.bytes).chain(self.source), separator);
        rows.by_ref().take(position).try_for_each(|row| row.map(drop))?;
        Ok(Table { rows, columns: std::iter::repeat_n("", width).collect(), is_spaced: false })
    }

    fn read_line(&mut self) -> Result<()> {
        if self.lines == HEAD_LINES || self.bytes.len() > HEAD_BYTES {
            return Ok(());
        }
        self.source.read_until(b'\n', &mut self.bytes)?;
        if self.lines == 0 {
            let marks =
                self.bytes.chunks(3).take_while(|mark| *mark == "\u{feff}".as_bytes()).count();
            self.bytes.drain(..3 * marks);
        }
        self.lines += 1;
        Ok(())
    }
}

impl<R: Read> Iterator for Table<R> {
    type Item = Result<Row>;

    /// A row with a cell for each column.
    fn next(&mut self) -> Option<Result<Row>> {
        let row = self.rows.next()?;
        Some(row.and_then(|row| self.fit(row)))
    }
}

impl<R> Table<R> {
    fn fit(&self, mut row: Row) -> Result<Row> {
        let (line, expected) = (row.line, self.columns.len());
        let found = row.width().max(row.cells.len().min(expected));
        ensure!(
            found <= expected,
            "line {line} has {found} cells, not {expected}; a cell that holds the separator must be in quotes"
        );
        ensure!(found == expected, "line {line} has only {found} of {expected} cells");
        if self.is_spaced {
            let cells = row.cells.iter().enumerate();
            let spaced = cells.map(|(at, cell)| (cell.strip_prefix(' ').filter(|_| at > 0), cell));
            ensure!(
                !spaced.clone().any(|(rest, _)| rest.is_some_and(|rest| rest.starts_with('"'))),
                "line {line} has a space between a separator and a quote; remove it"
            );
            row.cells = spaced.map(|(rest, cell)| rest.unwrap_or(cell)).collect();
        }
        Ok(row)
    }
}

/// The position of the column or the member called `name`. Letter case matters only to tell two apart.
pub(crate) fn position_of(name: &str, among: &StringRecord) -> Result<Option<usize>> {
    let matching = |matches: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..among.len()).filter(|at| matches(&among[*at], name)).collect()
    };
    let exact = matching(|a, b| a == b);
    match if exact.is_empty() { matching(same_name) } else { exact }[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => bail!("it has {name:?} more than once"),
    }
}

/// Some of `names`, for a message.
pub(crate) fn listed<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    const MOST: usize = 40;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MOST).map(super::excerpt).collect();
    shown.join(", ") + if names.next().is_some() { " and more" } else { "" }
}

/// Whether the rows `above` are a title, and not a header and data that `row` belongs with.
/// A title has fewer cells than the header, is a remark, or is set off by an empty row.
pub(crate) fn may_be_header(above: &[Row], row: &Row) -> bool {
    let block = above.iter().rposition(|row| row.follows_gap || row.width() == 0).unwrap_or(0);
    let is_title = |title: &Row| title.width() < row.width() || title.is_remark();
    let is_number = |cell: &str| Scalar::parse(cell.trim()).is_some();
    let is_apart = row.follows_gap || above[block..].iter().all(is_title);
    above.is_empty() || is_apart && !row.cells.iter().any(is_number)
}

fn has_any(row: &Row, names: &[&str]) -> bool {
    row.cells.iter().any(|cell| names.iter().any(|name| same_name(cell, name)))
}

fn same_name(a: &str, b: &str) -> bool {
    let lower = |name| bare(name).chars().flat_map(char::to_lowercase);
    lower(a).eq(lower(b))
}

/// Quotes are still there if a space came before them, and `numpy.savetxt` starts a header with `#`.
fn bare(name: &str) -> &str {
    name.strip_prefix("# ").unwrap_or(name).trim().trim_matches('"')
}
