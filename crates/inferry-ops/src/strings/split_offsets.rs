//! Splitting that also tells where each token was: at a pattern, or at white space.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Strings, Tensor};
use inferry_text::{Splitter, TextError, Tokens, checked_splits, quoted, split_at_chars};

use super::args::{single_string, splits_tensor, strings, token_facts, token_tensors, vector};
use super::regex::LastCompiled;
use crate::error::of_text;
use crate::{Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // The delimiter's pattern is one group, in parentheses.
    ops.add_prepared(
        "RegexSplit(input, delimiter, kept) -> (tokens, starts, ends, row_splits)",
        |_| Ok(RegexSplit(LastCompiled::default())),
    );
    // `delimiters` has a bit for each code point, the lowest first.
    ops.add(
        "StringSplitAtChars(input, delimiters) -> (tokens, row_splits, starts, ends)",
        |_| {
            let [tokens, starts, ends, splits] = token_facts(DType::I32);
            [tokens, splits, starts, ends]
        },
        at_chars,
    );
    // The offsets count code points.
    ops.add(
        "SplitCodePointsAtWhitespace(values, splits) -> (kept, token_splits, starts, ends, row_splits)",
        |site| {
            let splits = site.dtype(1);
            [Some(DType::I32), splits, Some(DType::I64), Some(DType::I64), splits]
                .map(|dtype| Fact::tensor(dtype, [Dim::unknown()]))
        },
        code_points_at_whitespace,
    );
}

struct RegexSplit(LastCompiled<Splitter>);

impl Op for RegexSplit {
    fn infer(&self, _: &Site) -> Facts {
        token_facts(DType::I64).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (delimiter, kept) = (single_string(call, 1)?, single_string(call, 2)?);
        let splitter = self.0.get(&[delimiter, kept], || match delimiter {
            [b'(', inner @ .., b')'] => Splitter::new(inner)?.keep(kept),
            _ => Err(TextError::Pattern {
                pattern: quoted(delimiter),
                reason: "it must be one group, in parentheses".into(),
            }),
        })?;
        // tensorflow-text stops at a NUL byte, so a model has never seen what follows one.
        let texts = strings(call)?;
        let cut: Option<Strings> = texts.bytes().contains(&0).then(|| {
            texts.iter().filter_map(|text| text.split(|&byte| byte == 0).next()).collect()
        });
        let tokens =
            splitter.apply(cut.as_ref().unwrap_or(texts), call.memory()).map_err(of_text)?;
        Ok(token_tensors(call, tokens, DType::I64)?.into())
    }
}

fn at_chars(call: &mut Call) -> Result<[Tensor; 4]> {
    let bits = single_string(call, 1)?;
    let is_delimiter =
        |c: char| bits.get(c as usize / 8).is_some_and(|byte| (byte >> (c as usize % 8)) & 1 == 1);
    let texts = strings(call)?;
    let mut tokens = split_at_chars(texts, is_delimiter, call.memory()).map_err(of_text)?;
    if !texts.bytes().is_ascii() {
        keep_starts_of_delimiters(texts, &mut tokens);
    }
    let [tokens, starts, ends, splits] = token_tensors(call, tokens, DType::I32)?;
    Ok([tokens, splits, starts, ends])
}

/// tensorflow-text drops only the last byte of the delimiter that ends a token, and a model's
/// vocabulary has learnt the tokens that way.
fn keep_starts_of_delimiters(texts: &Strings, Tokens { rows, offsets }: &mut Tokens) {
    rows.values = Strings::with_capacity(offsets.len(), texts.bytes().len());
    for (text, row) in texts.iter().zip(rows.splits.windows(2)) {
        for place in &mut offsets[row[0]..row[1]] {
            // The first byte of a UTF-8 sequence counts its bytes in leading ones.
            place.end += text
                .get(place.end)
                .map_or(0, |byte| byte.leading_ones().saturating_sub(1) as usize);
            rows.values.push(&text[place.clone()]);
        }
    }
}

fn code_points_at_whitespace(call: &mut Call) -> Result<[Tensor; 5]> {
    let (values, dtype) = (vector(call, 0)?.as_slice::<i32>()?, vector(call, 1)?.dtype());
    let rows =
        checked_splits(call.indices(1)?.as_slice::<i64>()?, values.len()).map_err(of_text)?;
    call.memory().check(values.len(), 2 * size_of::<usize>())?;
    let is_space = |code: &i32| char::from_u32(*code as u32).is_some_and(char::is_whitespace);
    let (mut kept, mut starts, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    let (mut token_splits, mut row_splits) = (vec![0], vec![0]);
    for row in rows.windows(2) {
        let mut start = 0;
        for token in values[row[0]..row[1]].split(is_space) {
            let end = start + token.len() as i64;
            if !token.is_empty() {
                kept.extend_from_slice(token);
                token_splits.push(kept.len());
                starts.push(start);
                ends.push(end);
            }
            start = end + 1;
        }
        row_splits.push(starts.len());
    }
    Ok([
        Tensor::vector(kept),
        splits_tensor(call, &token_splits, dtype)?,
        Tensor::vector(starts),
        Tensor::vector(ends),
        splits_tensor(call, &row_splits, dtype)?,
    ])
}
