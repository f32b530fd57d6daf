//! From texts to vectors, labels and scores.

use inferry::pipeline::{self, Pooling};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::errors::{OrRaise, bad_input};
use crate::loading::{Builder, Location};
use crate::{calls, texts};

#[pyclass(frozen)]
pub(crate) struct Embedder {
    inner: pipeline::Embedder,
    #[pyo3(get)]
    commit: Option<String>,
}

#[pymethods]
impl Embedder {
    #[new]
    #[pyo3(signature = (location, builder, *, max_tokens, token_budget, pooling))]
    fn new(
        py: Python<'_>,
        location: &Location,
        builder: &Builder,
        max_tokens: Option<usize>,
        token_budget: Option<usize>,
        pooling: Option<&str>,
    ) -> PyResult<Self> {
        let pooling = pooling.map(str::parse::<Pooling>).transpose().or_raise()?;
        let builder = builder.pipeline(pipeline::Embedder::builder(), max_tokens, token_budget);
        let builder = builder.pooling(pooling);
        let (inner, commit) = location.load(py, move |source| builder.load(source))?;
        Ok(Embedder { inner, commit })
    }

    fn dimension(&self) -> usize {
        self.inner.dimension()
    }

    fn max_tokens(&self) -> usize {
        self.inner.max_tokens()
    }

    /// Also counts the texts that were cut.
    fn embed<'py>(
        &self,
        texts: &Bound<'py, PyAny>,
        prompt: Option<&str>,
        prompt_name: Option<&str>,
    ) -> PyResult<(Bound<'py, PyArray2<f32>>, usize)> {
        let (py, texts) = (texts.py(), texts::read(texts)?);
        let embedder = match (prompt, prompt_name) {
            (None, None) => self.inner.clone(),
            (Some(prompt), None) => self.inner.with_prompt(prompt).or_raise()?,
            (None, Some(name)) => self.inner.with_prompt_name(name).or_raise()?,
            _ => return Err(bad_input("give prompt or prompt_name, not both")),
        };
        let done = calls::run(py, |options| embedder.with_options(options).embed(&texts))?;
        Ok((done.vectors.into_pyarray(py), done.truncated))
    }
}

#[pyclass(frozen)]
pub(crate) struct Classifier {
    inner: pipeline::Classifier,
    #[pyo3(get)]
    commit: Option<String>,
}

/// The best label, its score, each label's score, and whether the text was cut.
type Classification = (String, f32, Vec<f32>, bool);

#[pymethods]
impl Classifier {
    #[new]
    #[pyo3(signature = (location, builder, *, max_tokens, token_budget))]
    fn new(
        py: Python<'_>,
        location: &Location,
        builder: &Builder,
        max_tokens: Option<usize>,
        token_budget: Option<usize>,
    ) -> PyResult<Self> {
        let builder = builder.pipeline(pipeline::Classifier::builder(), max_tokens, token_budget);
        let (inner, commit) = location.load(py, move |source| builder.load(source))?;
        Ok(Classifier { inner, commit })
    }

    fn labels(&self) -> &[String] {
        self.inner.labels()
    }

    fn classify(&self, texts: &Bound<'_, PyAny>) -> PyResult<Vec<Classification>> {
        let (py, texts) = (texts.py(), texts::read(texts)?);
        let answers = calls::run(py, |options| self.inner.with_options(options).classify(&texts))?;
        Ok(answers
            .into_iter()
            .map(|it| (it.value.label, it.value.score, it.value.scores, it.truncated))
            .collect())
    }
}

#[pyclass(frozen)]
pub(crate) struct Reranker {
    inner: pipeline::Reranker,
    #[pyo3(get)]
    commit: Option<String>,
}

#[pymethods]
impl Reranker {
    #[new]
    #[pyo3(signature = (location, builder, *, max_tokens, token_budget))]
    fn new(
        py: Python<'_>,
        location: &Location,
        builder: &Builder,
        max_tokens: Option<usize>,
        token_budget: Option<usize>,
    ) -> PyResult<Self> {
        let builder = builder.pipeline(pipeline::Reranker::builder(), max_tokens, token_budget);
        let (inner, commit) = location.load(py, move |source| builder.load(source))?;
        Ok(Reranker { inner, commit })
    }

    /// Also counts the pairs that were cut.
    fn score<'py>(
        &self,
        query: &str,
        texts: &Bound<'py, PyAny>,
    ) -> PyResult<(Bound<'py, PyArray1<f32>>, usize)> {
        let (py, texts) = (texts.py(), texts::read(texts)?);
        let answers =
            calls::run(py, |options| self.inner.with_options(options).score(query, &texts))?;
        let truncated = answers.iter().filter(|answer| answer.truncated).count();
        Ok((PyArray1::from_iter(py, answers.iter().map(|answer| answer.value)), truncated))
    }
}
