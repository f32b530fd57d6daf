//! Finds the lines of a file that are closest in meaning to a query, and optionally reranks them.
//!
//! `cargo run --release -p inferry --features pipeline --example semantic_search -- EMBEDDER_DIR FILE QUERY [RERANKER_DIR]`

use anyhow::bail;
use inferry::ndarray::ArrayView1;
use inferry::pipeline::{Embedder, Reranker, Source};

/// Few enough for a reranker, which runs its model on the query and each of them.
const CANDIDATES: usize = 10;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, file, query, reranker @ ..] = &arguments[..] else {
        bail!("usage: semantic_search EMBEDDER_DIR FILE QUERY [RERANKER_DIR]");
    };
    let corpus = std::fs::read_to_string(file)?;
    let lines: Vec<&str> = corpus.lines().filter(|line| !line.is_empty()).collect();

    let embedder = Embedder::load(&Source::folder(model))?;
    let documents = embedder.with_prompt_name("document")?.embed(&lines)?.vectors;
    let wanted = embedder.with_prompt_name("query")?.embed(&[query])?.vectors;
    let similarities = documents.outer_iter().map(|document| cosine(document, wanted.row(0)));
    let mut hits: Vec<(f32, &str)> = similarities.zip(lines).collect();
    hits.sort_by(|a, b| b.0.total_cmp(&a.0));
    hits.truncate(CANDIDATES);

    if let Some(model) = reranker.first() {
        let candidates: Vec<&str> = hits.iter().map(|(_, line)| *line).collect();
        let ranked = Reranker::load(&Source::folder(model))?.rank(query, &candidates)?;
        hits = ranked.iter().map(|(index, score)| (score.value, candidates[*index])).collect();
    }
    for (score, line) in hits {
        println!("{score:7.3}  {line}");
    }
    Ok(())
}

fn cosine(a: ArrayView1<'_, f32>, b: ArrayView1<'_, f32>) -> f32 {
    a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt().max(f32::MIN_POSITIVE)
}
