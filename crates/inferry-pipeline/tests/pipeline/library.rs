//! What a pipeline offers to a program beyond its answers.

use std::fs;
use std::time::Duration;

use inferry_ir::ErrorKind;
use inferry_pipeline::{Classifier, Embedder, Error, Pooling, Reranker, RunOptions, Source};

const TEXTS: [&str; 2] = ["the ferry", "a"];

fn folder(model: &str) -> Source {
    Source::folder(format!("tests/models/{model}"))
}

#[test]
fn bytes_give_what_their_folder_gives() -> Result<(), Error> {
    let mut files = Vec::new();
    for entry in fs::read_dir("tests/models/classifier")? {
        let entry = entry?;
        files.push((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?));
    }
    let classify = |source| Classifier::load(&source)?.classify(&TEXTS);
    assert_eq!(classify(Source::from_bytes(files.clone()))?, classify(folder("classifier"))?);
    files.retain(|(name, _)| name != "tokenizer.json");
    assert!(
        classify(Source::from_bytes(files)).unwrap_err().to_string().contains("tokenizer.json")
    );
    Ok(())
}

#[test]
fn options_apply_to_one_clone() -> Result<(), Error> {
    let late = || RunOptions::default().with_timeout(Duration::ZERO);
    let embedder = Embedder::builder().pooling(Pooling::Mean).load(&folder("encoder"))?;
    let (classifier, reranker) =
        (Classifier::load(&folder("classifier"))?, Reranker::load(&folder("scorer"))?);
    let errors = [
        embedder.with_options(late()).with_prompt("q")?.embed(&TEXTS).unwrap_err(),
        classifier.with_options(late()).classify(&TEXTS).unwrap_err(),
        reranker.with_options(late()).score("a", &TEXTS).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::TimedOut; 3]);
    embedder
        .embed(&TEXTS)
        .and(classifier.classify(&TEXTS))
        .and(reranker.score("a", &TEXTS))
        .map(drop)
}

#[test]
fn the_tokenizer_gives_the_tokens_that_the_model_reads() -> Result<(), Error> {
    let classifier = Classifier::load(&folder("classifier"))?;
    let (tokenizer, ids) = (classifier.tokenizer(), classifier.tokenizer().tokenize(TEXTS[0])?);
    assert_eq!(ids.len(), classifier.classify(&TEXTS)?[0].tokens);
    assert_eq!(tokenizer.id_to_token(ids[0]).as_deref(), Some("[CLS]"));
    assert_eq!(tokenizer.token_to_id("[SEP]"), ids.last().copied());
    assert!(tokenizer.tokenize(&"a ".repeat(5000))?.len() > classifier.max_tokens());
    Ok(())
}
