//! The rows of a table with a known separator.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, StringRecord};

/// One row that is not empty.
pub(crate) struct Row {
    pub(crate) cells: StringRecord,
    /// Where it starts, counted from 1.
    pub(crate) line: usize,
    /// Whether an empty row comes before it.
    pub(crate) follows_gap: bool,
}

impl Row {
    /// The number of cells up to the last that is not blank.
    pub(crate) fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }

    /// Whether it is a comment, or Excel's way to name the separator.
    pub(crate) fn is_remark(&self) -> bool {
        let first = &self.cells[0];
        first == "#" || first.starts_with("# ") || first.starts_with("sep=")
    }
}

/// Reads rows, and refuses what the `csv` crate would guess at: there, a quote that is never closed
/// silently takes in all the rows after it.
pub(crate) struct Rows<R> {
    reader: csv::Reader<Recorder<R>>,
    separator: u8,
    /// The line that has been reached, and whether its start is a carriage return.
    line: usize,
    after_return: bool,
}

/// Keeps what is read, so that a row can be compared with how it was written.
struct Recorder<R> {
    source: R,
    bytes: Vec<u8>,
    /// How many of `bytes` are those of earlier rows.
    used: usize,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.bytes.drain(..std::mem::take(&mut self.used));
        self.bytes.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}

impl<R: Read> Rows<R> {
    /// `source` has no byte order mark.
    pub(crate) fn new(source: R, separator: u8) -> Rows<R> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        let reader = builder.from_reader(Recorder { source, bytes: Vec::new(), used: 0 });
        Rows { reader, separator, line: 1, after_return: false }
    }

    fn read(&mut self) -> Result<Option<Row>> {
        let mut follows_gap = false;
        loop {
            let start = self.reader.position().byte();
            let mut record = ByteRecord::new();
            if !self.reader.read_byte_record(&mut record)? {
                return Ok(None);
            }
            let len = usize::try_from(self.reader.position().byte() - start)?;
            self.reader.get_mut().used += len;
            let Recorder { bytes, used, .. } = self.reader.get_ref();
            let is_break = |byte: &&u8| matches!(byte, b'\r' | b'\n');
            let written = &bytes[used - len..*used];
            let (breaks, written) = written.split_at(written.iter().take_while(is_break).count());

            let empty_lines = count_lines(breaks, &mut self.after_return);
            let line = self.line + empty_lines;
            self.line = line + count_lines(written, &mut self.after_return);
            let written =
                &written[..written.len() - written.iter().rev().take_while(is_break).count()];
            let cells = cells(record, written, self.separator)
                .map_err(|error| error.context(format!("line {line}")))?;
            let row = Row { cells, line, follows_gap: follows_gap || empty_lines > 0 };
            // In a table of one column, this is how an empty text differs from an empty row.
            if row.width() > 0 || row.cells.len() == 1 && written.starts_with(b"\"") {
                return Ok(Some(row));
            }
            follows_gap = true;
        }
    }
}

impl<R: Read> Iterator for Rows<R> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.read().transpose()
    }
}

fn count_lines(bytes: &[u8], after_return: &mut bool) -> usize {
    let mut count = 0;
    for &byte in bytes {
        count += usize::from(byte == b'\r' || byte == b'\n' && !*after_return);
        *after_return = byte == b'\r';
    }
    count
}

fn cells(record: ByteRecord, written: &[u8], separator: u8) -> Result<StringRecord> {
    let record = if !written.contains(&b'"') || is_well_quoted(&record, written) {
        record
    } else if separator == b'\t' && !written.contains(&b'\n') && !written.contains(&b'\r') {
        // Many files with tabs quote nothing, and a text there may start with a quotation.
        written.split(|byte| *byte == separator).collect()
    } else {
        bail!(
            r#"a cell starts with a quote but does not end with it; write "" for a quote in a cell"#
        )
    };
    // UTF-16 with no mark passes for UTF-8 in which every other byte is zero.
    ensure!(!written.contains(&0), "it holds a zero byte; save the file as UTF-8");
    StringRecord::from_byte_record(record).ok().context("it is not UTF-8; save the file as UTF-8")
}

/// Whether each cell was written either as it is, or wholly in quotes with its own quotes doubled.
fn is_well_quoted(record: &ByteRecord, mut written: &[u8]) -> bool {
    record.iter().all(|cell| {
        let is_quoted = written.starts_with(b"\"");
        let quotes =
            if is_quoted { 2 + cell.iter().filter(|byte| **byte == b'"').count() } else { 0 };
        let Some(own) = written.split_off(..cell.len() + quotes) else { return false };
        written.split_off_first();
        !is_quoted || own.ends_with(b"\"")
    })
}
