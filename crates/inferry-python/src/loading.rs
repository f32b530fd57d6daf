//! Where a model is, and how to load it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use inferry::pipeline::{self, Hub, Source};
use inferry::rules::{RuleTable, Rules};
use inferry::{Model, ModelBuilder, Weights};
use pyo3::prelude::*;

use crate::calls;
use crate::errors::{OrRaise, bad_input};

#[pyclass(frozen)]
pub(crate) struct Builder(pub(crate) ModelBuilder);

#[pymethods]
impl Builder {
    #[new]
    #[pyo3(signature = (*, threads = None, weights = "stored", optimize = true, max_memory = None, rules = None, dims = None))]
    fn new(
        threads: Option<usize>,
        weights: &str,
        optimize: bool,
        max_memory: Option<usize>,
        rules: Option<Vec<PathBuf>>,
        dims: Option<BTreeMap<String, usize>>,
    ) -> PyResult<Builder> {
        let weights = match weights {
            "stored" => Weights::Stored,
            "int8" => Weights::Int8,
            "int4" => Weights::Int4,
            other => {
                return Err(bad_input(format_args!(
                    "weights is {other:?}; expected stored, int8 or int4"
                )));
            }
        };
        let mut builder =
            Model::builder().threads(threads.unwrap_or(0)).weights(weights).optimize(optimize);
        if let Some(bytes) = max_memory {
            builder = builder.max_memory(bytes);
        }
        if let Some(tables) = rules {
            let mut rules = Rules::builtin();
            for table in tables {
                rules.add_table(RuleTable::read(&table).or_raise()?);
            }
            builder = builder.rules(rules);
        }
        Ok(Builder(
            dims.iter().flatten().fold(builder, |builder, (name, size)| builder.dim(name, *size)),
        ))
    }
}

impl Builder {
    /// Gives a pipeline these options for its graph, and its limits of tokens.
    pub(crate) fn pipeline<P>(
        &self,
        builder: pipeline::Builder<P>,
        max_tokens: Option<usize>,
        token_budget: Option<usize>,
    ) -> pipeline::Builder<P> {
        builder.model(self.0.clone()).max_tokens(max_tokens).token_budget(token_budget)
    }
}

/// A text model's folder, or its repository on the Hub.
#[pyclass(frozen)]
pub(crate) struct Location(Source);

#[pymethods]
impl Location {
    #[new]
    fn new(
        name: PathBuf,
        is_folder: bool,
        revision: Option<&str>,
        graph: Option<&str>,
    ) -> PyResult<Location> {
        let mut source = match is_folder {
            true => Source::folder(name),
            false => Hub::new()
                .and_then(|hub| hub.model(&name.to_string_lossy()))
                .map_err(|error| error.within("there is no such folder"))
                .or_raise()?,
        };
        if let Some(revision) = revision {
            source = source.with_revision(revision).or_raise()?;
        }
        Ok(Location(graph.into_iter().fold(source, Source::with_graph)))
    }
}

impl Location {
    /// Also gives the commit that was loaded, by which other processes can load the same.
    pub(crate) fn load<T: Send + 'static>(
        &self,
        py: Python<'_>,
        load: impl Fn(&Source) -> inferry::Result<T> + Send + 'static,
    ) -> PyResult<(T, Option<String>)> {
        let source = self.0.clone();
        calls::load(py, move || {
            source.load(|source| match source.commit()? {
                Some(commit) => Ok((load(&source.clone().with_revision(&commit)?)?, Some(commit))),
                None => Ok((load(source)?, None)),
            })
        })
    }
}
