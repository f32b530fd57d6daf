//! The module `inferry._native`, which the Python package in `python/` wraps. It converts values, lets
//! go of the GIL and turns errors into exceptions. It knows nothing of Inferry but the facade.
//!
//! ```python
//! import inferry
//!
//! vectors = inferry.Embedder("sentence-transformers/all-MiniLM-L6-v2").embed(["The ferry leaves at noon."])
//! ```

mod arrays;
mod arrow;
mod calls;
mod errors;
mod generator;
mod loading;
mod model;
mod pipelines;
mod preprocess;
mod texts;
mod values;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::generator::{Generator, Stream};
    #[pymodule_export]
    use crate::loading::{Builder, Location};
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::pipelines::{Classifier, Embedder, Reranker};
    #[pymodule_export]
    use crate::preprocess::{hash_bucket, ngrams, pad, split};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
