//! From the cells of a table to elements.

use anyhow::{Context, Result, bail};
use csv::StringRecord;
use inferry::tensor::Memory;
use inferry::{DType, Port};

use super::shape;
use crate::formats::elements::{Elements, Scalar};
use crate::formats::excerpt;
use crate::formats::rows::Row;

/// Room for the elements of `port`, which are float32 unless it declares a type.
pub(super) fn elements_of<'m>(port: &Port, memory: &'m Memory) -> Elements<'m> {
    Elements::new(shape::declared(port).0.unwrap_or(DType::F32), memory)
}

/// Adds the cell of `row` in column `at` of those with these `names`.
pub(super) fn push(
    elements: &mut Elements,
    row: &Row,
    at: usize,
    names: &StringRecord,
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
    push().with_context(|| match &names[at] {
        "" => format!("line {}, column {}", row.line, at + 1),
        name => format!("line {}, column {name:?}", row.line),
    })
}

/// A number with a decimal point or a decimal comma.
pub(super) fn number(text: &str) -> Option<Scalar<'static>> {
    Scalar::parse(text)
        .or_else(|| Scalar::parse(&text.replacen(',', ".", 1).replace('\u{2212}', "-")))
}

/// What a table's numbers show of its decimal mark. `1,234` is a fraction only where another number
/// proves that commas do not group thousands.
#[derive(Default)]
pub(super) struct DecimalMarks {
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

    /// Fails if the numbers so far may have been misread.
    pub(super) fn check(&self) -> Result<()> {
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
