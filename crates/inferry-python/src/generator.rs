//! Text from a language model.

use std::sync::{Mutex, PoisonError};

use inferry::generate::{self, Completion, Message, Progress, Prompt, Settings};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::calls;
use crate::errors::{OrRaise, bad_input};
use crate::loading::{Builder, Location};

#[pyclass(frozen)]
pub(crate) struct Generator {
    inner: generate::Generator,
    #[pyo3(get)]
    commit: Option<String>,
}

#[derive(FromPyObject)]
enum Asked {
    Text(String),
    /// Each turn's role and content.
    Chat(Vec<(String, String)>),
    Tokens(Vec<u32>),
}

#[pymethods]
impl Generator {
    #[new]
    #[pyo3(signature = (location, builder, *, context_length, cache_memory, max_batch))]
    fn new(
        py: Python<'_>,
        location: &Location,
        builder: &Builder,
        context_length: Option<usize>,
        cache_memory: Option<usize>,
        max_batch: Option<usize>,
    ) -> PyResult<Self> {
        let builder =
            generate::Generator::builder().model(builder.0.clone()).context_length(context_length);
        let builder = builder.cache_memory(cache_memory).max_batch(max_batch);
        let (inner, commit) = location.load(py, move |source| builder.load(source))?;
        Ok(Generator { inner, commit })
    }

    fn stream(&self, prompt: Asked, changes: &Bound<'_, PyDict>) -> PyResult<Stream> {
        let mut settings = self.inner.settings();
        for (name, value) in changes {
            change(&mut settings, &name.extract::<String>()?, &value)?;
        }
        let prompt = match prompt {
            Asked::Text(text) => Prompt::Text(text),
            Asked::Chat(turns) => Prompt::Chat(
                turns.into_iter().map(|(role, text)| Message::new(role, text)).collect(),
            ),
            Asked::Tokens(tokens) => Prompt::Tokens(tokens),
        };
        let stream = calls::run(changes.py(), |_| self.inner.stream(prompt, &settings))?;
        Ok(Stream { generator: self.inner.clone(), stream: Some(stream).into() })
    }
}

fn change(settings: &mut Settings, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
    macro_rules! assign {
        ($($field:ident)*) => {
            match name {
                $(stringify!($field) => settings.$field = value.extract()?,)*
                "json_schema" => {
                    settings.json_schema = serde_json::from_str(&value.extract::<String>()?).map_err(bad_input)?;
                }
                _ => return Err(PyTypeError::new_err(format!("there is no setting {name:?}"))),
            }
        };
    }
    assign!(max_new_tokens temperature top_k top_p min_p repetition_penalty seed stop end_tokens logprobs prompt_logprobs);
    Ok(())
}

#[pyclass(frozen)]
pub(crate) struct Stream {
    generator: generate::Generator,
    /// `None` once it has ended or is closed.
    stream: Mutex<Option<generate::Stream>>,
}

#[pymethods]
impl Stream {
    /// The next piece of text, then the arguments of `inferry.Completion`, and then `None`.
    fn advance(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        loop {
            let polled = self
                .stream
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .as_mut()
                .map(|it| it.poll());
            match polled {
                None => return Ok(py.None()),
                Some(Some(Progress::Token(token))) if token.text.is_empty() => {}
                Some(Some(Progress::Token(token))) => return token.text.into_py_any(py),
                Some(Some(Progress::End(outcome))) => {
                    self.close();
                    let Completion {
                        text,
                        prompt_tokens,
                        tokens,
                        finish_reason,
                        logprobs,
                        prompt_logprobs,
                        ..
                    } = outcome.or_raise()?;
                    return (
                        text,
                        prompt_tokens,
                        tokens,
                        finish_reason.to_string(),
                        logprobs,
                        prompt_logprobs,
                    )
                        .into_py_any(py);
                }
                Some(None) => {
                    py.check_signals()?;
                    let step = || {
                        self.generator.step();
                        Ok(())
                    };
                    py.detach(|| calls::without_panic(step))?;
                }
            }
        }
    }

    fn close(&self) {
        self.stream.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
