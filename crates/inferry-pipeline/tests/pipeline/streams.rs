//! Streams hold one window, and give a row for every text.

use std::cell::Cell;
use std::{fs, iter};

use inferry_pipeline::{Classifier, Embedder, Error, Pooling, Reranker};
use serde_json::{Value, json};

use crate::{Folder, beside_tests};

#[test]
fn an_endless_stream_is_read_a_window_at_a_time() -> Result<(), Error> {
    let reranker =
        Reranker::builder().window(4).load(&Folder::new("scorer", &json!({})).source())?;
    let read = Cell::new(0);
    let texts = iter::repeat("at noon").inspect(|_| read.set(read.get() + 1));
    let answers = reranker.stream("when", texts).take(5).collect::<Result<Vec<_>, _>>()?;
    assert_eq!((answers.len(), read.get()), (5, 8));
    assert!(answers.iter().all(|answer| answer.tokens == 6 && !answer.truncated));
    Ok(())
}

#[test]
fn a_text_with_no_tokens_has_a_zero_vector_and_no_label() -> Result<(), Error> {
    let tokenizer = fs::read_to_string(beside_tests("models/encoder/tokenizer.json")).unwrap();
    let mut tokenizer: Value = tokenizer.parse().unwrap();
    tokenizer["post_processor"].take();
    let files = json!({ "tokenizer.json": tokenizer });

    let builder = Embedder::builder().pooling(Pooling::Max);
    let embedder = builder.load(&Folder::new("encoder", &files).source())?;
    let vectors = embedder.embed(&["", "noon", " "])?.vectors;
    let is_zero: Vec<bool> =
        vectors.outer_iter().map(|row| row.iter().all(|x| *x == 0.0)).collect();
    assert_eq!(is_zero, [true, false, true]);

    let classifier = Classifier::load(&Folder::new("classifier", &files).source())?;
    assert!(
        matches!(classifier.classify(&["noon", ""]), Err(error) if error.kind() == inferry_ir::ErrorKind::BadInput)
    );
    Ok(())
}

/// Threads can share each pipeline.
const _: fn(&(Embedder, Classifier, Reranker)) -> &(dyn Send + Sync) = |pipelines| pipelines;
