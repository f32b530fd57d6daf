//! The answers of sentence-transformers and transformers for each text alone, in any batch.

use std::fs;

use inferry_pipeline::{Classifier, Embedder, Error, Reranker};
use serde::Deserialize;
use serde_json::Value;

use crate::{Folder, beside_tests};

#[derive(Deserialize)]
struct Case {
    name: String,
    task: String,
    model: String,
    files: Value,
    prompt_name: Option<String>,
    #[serde(default)]
    query: String,
    texts: Vec<String>,
    expected: Vec<Value>,
}

/// Each text by itself, a few together, and all together.
const BUDGETS: [usize; 3] = [1, 24, 1000];

fn for_each_case(task: &str, check: impl Fn(&Case, &Folder, usize) -> Result<(), Error>) {
    let lines = fs::read_to_string(beside_tests("cases.jsonl")).unwrap();
    let all = lines.lines().map(|line| serde_json::from_str::<Case>(line).unwrap());
    let cases: Vec<Case> = all.filter(|case| case.task == task).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let folder = Folder::new(&case.model, &case.files);
        for budget in BUDGETS {
            check(&case, &folder, budget).unwrap_or_else(|error| panic!("{}: {error}", case.name));
        }
    }
}

#[track_caller]
fn assert_close<'a>(case: &Case, got: &[f32], want: impl IntoIterator<Item = &'a Value>) {
    let want: Vec<f32> = want.into_iter().map(|x| x.as_f64().unwrap() as f32).collect();
    let is_close =
        got.len() == want.len() && got.iter().zip(&want).all(|(a, b)| (a - b).abs() < 1e-4);
    assert!(is_close, "{}:\n{got:?}\n{want:?}", case.name);
}

#[test]
fn embeddings_match() {
    for_each_case("embed", |case, folder, budget| {
        let mut embedder = Embedder::builder().token_budget(budget).load(&folder.source())?;
        if let Some(name) = &case.prompt_name {
            embedder = embedder.with_prompt_name(name)?;
        }
        let embeddings = embedder.embed(&case.texts)?;
        let want = case.expected.iter().flat_map(|row| row.as_array().unwrap());
        assert_close(case, embeddings.vectors.as_slice().unwrap(), want);
        assert_eq!(embeddings.truncated, 1, "{}", case.name);
        Ok(())
    });
}

#[test]
fn classifications_match() {
    for_each_case("classify", |case, folder, budget| {
        let classifier = Classifier::builder().token_budget(budget).load(&folder.source())?;
        let answers = classifier.classify(&case.texts)?;
        assert_eq!(answers.len(), case.expected.len());
        for (found, want) in answers.iter().map(|answer| &answer.value).zip(&case.expected) {
            assert_close(case, &found.scores, classifier.labels().iter().map(|label| &want[label]));
            assert_close(case, &[found.score], [&want[&found.label]]);
            assert!(found.scores.iter().all(|score| *score <= found.score));
        }
        Ok(())
    });
}

#[test]
fn rankings_match() {
    for_each_case("rerank", |case, folder, budget| {
        let reranker = Reranker::builder().token_budget(budget).load(&folder.source())?;
        let ranked = reranker.rank(&case.query, &case.texts)?;
        let scores: Vec<f32> = ranked.iter().map(|(_, answer)| answer.value).collect();
        assert_close(case, &scores, ranked.iter().map(|(index, _)| &case.expected[*index]));
        assert!(scores.len() == case.texts.len() && scores.is_sorted_by(|a, b| a >= b));
        Ok(())
    });
}
