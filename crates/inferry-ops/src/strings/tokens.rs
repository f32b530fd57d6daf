//! Splitting strings into tokens, and joining tokens into n-grams.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};
use inferry_text::{NGrams, Split};

use super::args::{single_string, sparse_facts, sparse_rows, splits_tensor, vector};
use crate::error::{invalid, of_text};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "StringSplitAtBytes(input, delimiters) -> (indices, values, shape) {skip_empty: int = 1}",
        infer_split,
        |call| match single_string(call, 1)? {
            [] => split(call, Split::Bytes),
            delimiters => split(
                call,
                Split::AnyOf { delimiters, keep_empty: !call.attr::<bool>("skip_empty") },
            ),
        },
    );
    ops.add(
        "StringSplitAtSeparator(input, separator) -> (indices, values, shape) {maxsplit: int = -1}",
        infer_split,
        |call| {
            let most_cuts = call.attr::<i64>("maxsplit").try_into().ok();
            match single_string(call, 1)? {
                [] => split(call, Split::Whitespace { most_cuts }),
                separator => split(call, Split::Separator { separator, most_cuts }),
            }
        },
    );
    ops.add_prepared(
        "StringNGrams(data, data_splits) -> (ngrams, ngrams_splits) {ngram_widths: ints, \
         separator: string, left_pad: string, right_pad: string, pad_width: int, \
         preserve_short_sequences: int}",
        StringNGrams::new,
    );
}

fn infer_split(site: &Site) -> [Fact; 3] {
    let [indices, values, shape] = sparse_facts(DType::String);
    let rows = site.shape(0).and_then(<[Dim]>::first);
    [indices, values, shape.with_elements(rows.map(|rows| vec![rows.clone(), Dim::unknown()]))]
}

fn split(call: &Call, split: Split) -> Result<[Tensor; 3]> {
    let rows = split.apply(vector(call, 0)?.as_strings()?, call.memory()).map_err(of_text)?;
    sparse_rows(call.memory(), rows.values.into(), &rows.splits)
}

struct StringNGrams(NGrams);

impl StringNGrams {
    fn new(attrs: Attributes) -> Result<StringNGrams> {
        let given: &[i64] = attrs.get("ngram_widths");
        let widths: Option<Vec<usize>> = given.iter().map(|&width| width.try_into().ok()).collect();
        let widths =
            widths.ok_or_else(|| invalid!("n-gram widths must be positive, found {given:?}"))?;
        let text = |name| attrs.get::<&[u8]>(name);
        let ngrams = NGrams::new(widths)
            .separator(text("separator"))
            .pad(text("left_pad"), text("right_pad"))
            .preserve_short_sequences(attrs.get("preserve_short_sequences"));
        Ok(StringNGrams(match attrs.get::<i64>("pad_width").try_into() {
            Ok(most) => ngrams.pad_width(most),
            Err(_) => ngrams,
        }))
    }
}

impl Op for StringNGrams {
    fn infer(&self, site: &Site) -> Facts {
        [Fact::tensor(DType::String, [Dim::unknown()]), site.input(1).without_contents()].into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (tokens, dtype) = (vector(call, 0)?.as_strings()?, vector(call, 1)?.dtype());
        let rows = self
            .0
            .apply(tokens, call.indices(1)?.as_slice::<i64>()?, call.memory())
            .map_err(of_text)?;
        Ok([rows.values.into(), splits_tensor(call, &rows.splits, dtype)?].into())
    }
}
