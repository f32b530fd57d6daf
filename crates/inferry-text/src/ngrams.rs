//! N-grams of rows of tokens.
//!
//! Each row is joined once, with its padding. Every n-gram is then one slice of that line.

use std::ops::Range;

use crate::buffer::{BLOCK, append, append_separator, append_string, reserve};
use crate::error::ensure;
use crate::rows::ranges;
use crate::{Memory, Result, RowSplit, Rows, Strings, checked_splits};

/// Joins each run of neighbouring tokens into one string, as TensorFlow's `StringNGrams` does.
///
/// ```
/// use inferry_text::{Memory, NGrams, Strings};
///
/// let tokens: Strings = ["to", "be", "or", "not"].into_iter().collect();
/// let bigrams = NGrams::new([2]).separator("_").pad("<", ">");
/// let rows = bigrams.apply(&tokens, &[0, 3, 4], &Memory::default())?;
/// assert!(rows.row(0).eq([&b"<_to"[..], b"to_be", b"be_or", b"or_>"]));
/// assert_eq!(rows.splits, [0, 4, 6]);
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct NGrams {
    widths: Vec<usize>,
    separator: Vec<u8>,
    /// The left and the right pad.
    pads: Option<(Vec<u8>, Vec<u8>)>,
    pad_width: Option<usize>,
    preserve_short_sequences: bool,
}

/// The n-grams of one width in one row.
#[derive(Clone, Copy)]
struct Windows {
    width: usize,
    /// The number of pads on each side of the row.
    pads: usize,
    count: usize,
}

impl NGrams {
    /// N-grams of each of these widths, in this order, joined by a space and without padding.
    pub fn new(widths: impl IntoIterator<Item = usize>) -> NGrams {
        NGrams {
            widths: widths.into_iter().collect(),
            separator: b" ".to_vec(),
            pads: None,
            pad_width: None,
            preserve_short_sequences: false,
        }
    }

    /// What stands between the tokens of an n-gram.
    pub fn separator(self, separator: impl AsRef<[u8]>) -> NGrams {
        NGrams { separator: separator.as_ref().to_vec(), ..self }
    }

    /// Puts `width - 1` copies of `left` before each row, and as many of `right` after it.
    pub fn pad(self, left: impl AsRef<[u8]>, right: impl AsRef<[u8]>) -> NGrams {
        NGrams { pads: Some((left.as_ref().to_vec(), right.as_ref().to_vec())), ..self }
    }

    /// Lets [`pad`](Self::pad) put at most this many copies on each side. Without `pad`, more than
    /// 0 is an error.
    pub fn pad_width(self, most: usize) -> NGrams {
        NGrams { pad_width: Some(most), ..self }
    }

    /// Whether a row that has tokens, but too few for any width, gives one n-gram of them all.
    pub fn preserve_short_sequences(self, preserve: bool) -> NGrams {
        NGrams { preserve_short_sequences: preserve, ..self }
    }

    /// The n-grams of each row of `tokens`. Without any token there are none, not even of pads.
    pub fn apply(
        &self,
        tokens: &Strings,
        splits: &[impl RowSplit],
        memory: &Memory,
    ) -> Result<Rows> {
        self.apply_to_rows(tokens, &checked_splits(splits, tokens.len())?, memory)
    }

    fn apply_to_rows(&self, tokens: &Strings, rows: &[usize], memory: &Memory) -> Result<Rows> {
        ensure!(
            !self.widths.contains(&0),
            "n-gram widths must be positive, found {:?}",
            self.widths
        );
        ensure!(
            self.pads.is_some() || self.pad_width.unwrap_or(0) == 0,
            "pad_width is set, but there is nothing to pad with; call pad too"
        );
        if tokens.is_empty() {
            return Ok(Rows { values: Strings::new(), splits: vec![0; rows.len()] });
        }
        ensure!(
            !(self.preserve_short_sequences
                && self.widths.is_empty()
                && self.most_pads().is_none()),
            "without n-gram widths, preserving short sequences needs a pad width"
        );
        let mut values = self.reserve(tokens, rows, memory)?;
        let mut splits = Vec::with_capacity(rows.len());
        splits.push(0);
        let mut line = Line::default();
        for row in ranges(rows) {
            if let Some(pads) = self.windows(row.len()).map(|windows| windows.pads).max() {
                line.fill(self, tokens, row.clone(), pads);
                for windows in self.windows(row.len()) {
                    line.emit(windows, pads - windows.pads, self.separator.len(), &mut values);
                }
            }
            splits.push(values.len());
        }
        Ok(Rows { values, splits })
    }

    fn most_pads(&self) -> Option<usize> {
        if self.pads.is_some() { self.pad_width } else { Some(0) }
    }

    fn pad_tokens(&self) -> (&[u8], &[u8]) {
        self.pads.as_ref().map_or((&[], &[]), |(left, right)| (left, right))
    }

    /// What a row of `len` tokens gives, leaving out the widths that give nothing.
    fn windows(&self, len: usize) -> impl Iterator<Item = Windows> {
        let most_pads = self.most_pads().unwrap_or(usize::MAX);
        let padded = move |pads: usize| len.saturating_add(pads.saturating_mul(2));
        let fitting = self.widths.iter().filter_map(move |&width| {
            let pads = most_pads.min(width - 1);
            Some(Windows { width, pads, count: padded(pads).checked_sub(width)? + 1 })
        });
        let short = self.preserve_short_sequences && len > 0 && fitting.clone().next().is_none();
        fitting.chain(short.then(|| Windows {
            width: padded(most_pads),
            pads: most_pads,
            count: 1,
        }))
    }

    /// Room for exactly the result.
    fn reserve(&self, tokens: &Strings, rows: &[usize], memory: &Memory) -> Result<Strings> {
        let all =
            || ranges(rows).flat_map(|row| self.windows(row.len()).map(move |w| (row.clone(), w)));
        let (count, pads) = all().fold((0usize, 0), |(count, pads), (_, windows)| {
            (count.saturating_add(windows.count), windows.pads.max(pads))
        });
        // Measuring the bytes takes up to a step for each n-gram, so their number is checked first.
        memory.check(count, size_of::<usize>())?;
        let (left, right) = self.pad_tokens();
        let longest = ranges(rows).map(|row| row.len()).max().unwrap_or(0);
        let per_token = self.separator.len() + size_of::<usize>();
        memory.check(longest, per_token)?;
        memory.check(pads, left.len() + right.len() + 2 * per_token)?;
        let bytes = all().fold(0usize, |bytes, (row, windows)| {
            bytes.saturating_add(self.bytes(&tokens.offsets()[row.start..=row.end], windows))
        });
        reserve(memory, count, bytes)
    }

    /// The bytes in all these n-grams of the row whose tokens start and end at `offsets`.
    fn bytes(&self, offsets: &[usize], Windows { width, pads, count }: Windows) -> usize {
        let ((left, right), len) = (self.pad_tokens(), offsets.len() - 1);
        let bytes_before = |token: usize| {
            let past_left = token.saturating_sub(pads);
            token.min(pads) * left.len()
                + (offsets[past_left.min(len)] - offsets[0])
                + past_left.saturating_sub(len) * right.len()
        };
        let separators = count.saturating_mul(width - 1).saturating_mul(self.separator.len());
        // Each n-gram is its end minus its start, and all but the outermost of those cancel.
        (0..count.min(width)).fold(separators, |bytes, skip| {
            bytes.saturating_add(bytes_before(len + 2 * pads - skip) - bytes_before(skip))
        })
    }
}

/// A padded row with a separator after each token.
#[derive(Default)]
struct Line {
    text: Vec<u8>,
    /// Where each token starts, and where the last separator ends.
    starts: Vec<usize>,
}

impl Line {
    fn fill(&mut self, ngrams: &NGrams, tokens: &Strings, row: Range<usize>, pads: usize) {
        let ((left, right), separator) = (ngrams.pad_tokens(), &ngrams.separator[..]);
        self.text.clear();
        self.starts.clear();
        self.starts.push(0);
        self.extend(0..pads, separator, |text, _| text.extend_from_slice(left));
        self.extend(row, separator, |text, token| append_string(text, tokens, token));
        self.extend(0..pads, separator, |text, _| text.extend_from_slice(right));
        // So that the last n-grams, too, are copied as whole blocks.
        self.text.extend_from_slice(&[0; BLOCK]);
    }

    fn extend(
        &mut self,
        tokens: Range<usize>,
        separator: &[u8],
        write: impl Fn(&mut Vec<u8>, usize),
    ) {
        self.starts.extend(tokens.map(|token| {
            write(&mut self.text, token);
            append_separator(&mut self.text, separator);
            self.text.len()
        }));
    }

    fn emit(&self, windows: Windows, first: usize, separator_len: usize, out: &mut Strings) {
        let starts = &self.starts[first..];
        for (&start, &next) in starts[..windows.count].iter().zip(&starts[windows.width..]) {
            out.push_with(|bytes| append(bytes, &self.text, start..next - separator_len));
        }
    }
}
