//! TableFromText: a table with an entry for each line of a vocabulary file.

use inferry_ir::Value;
use inferry_tensor::{DType, Memory, Strings, Tensor, ToSize};

use super::table::{Duplicates, Lookup};
use crate::error::{ensure, invalid};
use crate::strings::{parse_numbers, single_string};
use crate::{Call, Registry, Result, Site};

const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "TableFromText(contents) -> (table) {key_index: int, value_index: int, \
         delimiter: string?, vocab_size: int = -1, offset: int = 0, key_dtype: type, value_dtype: type}",
        Site::unknown,
        table_from_text,
    );
}

fn table_from_text(call: &mut Call) -> Result<Value> {
    let &[delimiter] = call.attr::<Option<&[u8]>>("delimiter").unwrap_or(b"\t") else {
        return Err(invalid!("the delimiter must be one byte"));
    };
    let lines = lines(single_string(call, 0)?, call.attr("vocab_size"))?;
    let file = TextFile { lines, delimiter, offset: call.attr("offset"), memory: call.memory() };
    let keys = file.column(call.attr("key_index"), call.attr("key_dtype"))?;
    let values = file.column(call.attr("value_index"), call.attr("value_dtype"))?;
    Lookup::build(call.memory(), None, &keys, &values, Duplicates::MustAgree)
}

/// The first `count` lines, or all for -1. A line ends with LF, CRLF or the file.
fn lines(contents: &[u8], count: i64) -> Result<Strings> {
    ensure!(
        count > 0 || count == -1,
        "vocab_size is {count}, expected a positive number of lines or -1 for all"
    );
    let wanted = usize::try_from(count).ok();
    let mut lines = Strings::new();
    for line in contents.split_inclusive(|byte| *byte == b'\n').take(wanted.unwrap_or(usize::MAX)) {
        let text = line.strip_suffix(b"\n").unwrap_or(line);
        match text.strip_suffix(b"\r").unwrap_or(text) {
            [] => ensure!(text == line, "line {} of the vocabulary is empty", lines.len() + 1),
            text => lines.push(text),
        }
    }
    ensure!(!lines.is_empty(), "the vocabulary has no lines");
    ensure!(
        wanted.is_none_or(|wanted| wanted == lines.len()),
        "vocab_size is {count}, but the vocabulary has only {} lines",
        lines.len()
    );
    Ok(lines)
}

struct TextFile<'a> {
    lines: Strings,
    delimiter: u8,
    offset: i64,
    memory: &'a Memory,
}

impl TextFile<'_> {
    fn column(&self, index: i64, dtype: DType) -> Result<Tensor> {
        let fields = match index {
            LINE_NUMBER => {
                ensure!(dtype == DType::I64, "line numbers are int64, but the table holds {dtype}");
                let numbers = (0..self.lines.len() as i64).map(|n| n.wrapping_add(self.offset));
                return Ok(Tensor::vector(numbers.collect::<Vec<_>>()));
            }
            WHOLE_LINE => self.lines.clone(),
            0.. => self.fields(index.to_size())?,
            _ => return Err(invalid!("column {index} does not exist; the lowest is {WHOLE_LINE}")),
        };
        if dtype == DType::String {
            return Ok(fields.into());
        }
        let mut numbers = parse_numbers(self.memory, &fields, dtype, &[fields.len()])?;
        // Of the numbers that are read from the file, the offset moves only those of this type.
        if dtype == DType::I32 {
            for number in numbers.as_mut_slice::<i32>()? {
                *number = number.wrapping_add(self.offset as i32);
            }
        }
        Ok(numbers.finish())
    }

    fn fields(&self, index: usize) -> Result<Strings> {
        (self.lines.iter().zip(1..))
            .map(|(line, number): (_, usize)| {
                line.split(|byte| *byte == self.delimiter).nth(index).ok_or_else(|| {
                    invalid!(
                        "line {number} of the vocabulary has no column {index} (counting from 0)"
                    )
                })
            })
            .collect()
    }
}
