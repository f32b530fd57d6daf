//! WordPiece, with a vocabulary from a table or from a compiled model.

use inferry_tensor::{DType, Tensor};
use inferry_text::{FastWordPiece, WordPiece};

use super::args::{splits_tensor, strings, token_facts, token_tensors};
use crate::error::of_text;
use crate::lookup::Lookup;
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"WordPiece(words, vocabulary) -> (pieces, partition, starts, ends) {suffix_indicator: string,
            max_bytes_per_word: int, max_chars_per_token: int = 0, use_unknown_token: int,
            unknown_token: string, split_unknown_characters: int = 0,
            output_row_partition_type: string = "row_lengths"}"#,
        |_| {
            let [pieces, starts, ends, partition] = token_facts(DType::I64);
            [pieces, partition, starts, ends]
        },
        by_table,
    );
    ops.add(
        "FastWordPiece(input, model) -> (pieces, ids, row_splits, starts, ends)",
        |_| {
            let [pieces, starts, ends, splits] = token_facts(DType::I64);
            [pieces, starts.clone(), splits, starts, ends]
        },
        by_model,
    );
}

fn by_table(call: &mut Call) -> Result<[Tensor; 4]> {
    let count = |name| usize::try_from(call.attr::<i64>(name)).ok().filter(|&count| count > 0);
    let settings = WordPiece {
        suffix_indicator: call.attr("suffix_indicator"),
        unknown_token: call.attr::<bool>("use_unknown_token").then(|| call.attr("unknown_token")),
        max_bytes_per_word: count("max_bytes_per_word").unwrap_or(0),
        max_chars_per_piece: count("max_chars_per_token").unwrap_or(usize::MAX),
        split_unknown_characters: call.attr("split_unknown_characters"),
    };
    let vocabulary = Lookup::input(call, 1)?.vocabulary()?;
    let tokens = settings.apply(strings(call)?, &vocabulary, call.memory()).map_err(of_text)?;
    let lengths: Vec<usize> = tokens.rows.splits.windows(2).map(|row| row[1] - row[0]).collect();
    let [pieces, starts, ends, mut partition] = token_tensors(call, tokens, DType::I64)?;
    let forms = [("row_lengths", true), ("row_splits", false)];
    if call.attrs().choice("output_row_partition_type", &forms)? {
        partition = splits_tensor(call, &lengths, DType::I64)?;
    }
    Ok([pieces, partition, starts, ends])
}

fn by_model(call: &mut Call) -> Result<[Tensor; 5]> {
    let model = FastWordPiece::new(call.tensor(1)?.as_slice()?).map_err(of_text)?;
    let (tokens, ids) = model.apply(strings(call)?, call.memory()).map_err(of_text)?;
    let [pieces, starts, ends, splits] = token_tensors(call, tokens, DType::I64)?;
    Ok([pieces, Tensor::vector(ids).cast(DType::I64, call.memory())?, splits, starts, ends])
}
