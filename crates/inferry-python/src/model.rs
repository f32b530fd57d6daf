//! A model of named tensors.

use std::collections::BTreeMap;
use std::path::PathBuf;

use inferry::ir::Dim;
use inferry::{Input, Port, ValueType};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyDict;

use crate::errors::{OrRaise, bad_input};
use crate::loading::Builder;
use crate::values::{to_object, to_value};
use crate::{arrays, calls};

#[pyclass(frozen)]
pub(crate) struct Model(inferry::Model);

#[derive(FromPyObject)]
enum File {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// The arguments of `inferry.Port`.
type Description<'py> =
    (String, String, Option<&'static str>, Option<Vec<Bound<'py, PyAny>>>, bool, bool);

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python<'_>,
        file: File,
        builder: &Builder,
        signature: Option<&str>,
        outputs: Vec<String>,
        padding_mask: Option<&str>,
    ) -> PyResult<Model> {
        let builder = signature
            .into_iter()
            .fold(builder.0.clone().outputs(outputs), |it, key| it.signature(key));
        let builder = padding_mask.into_iter().fold(builder, |it, input| it.padding_mask(input));
        let load = move || match file {
            File::Bytes(bytes) => builder.load_bytes(&bytes),
            File::Path(path) => builder.load(path),
        };
        calls::load(py, load).map(Model)
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Description<'py>>> {
        let (graph, ports) = (self.0.graph(), self.0.inputs().iter());
        ports
            .zip(&graph.inputs)
            .map(|(port, &id)| describe(py, port, graph[id].default.is_some()))
            .collect()
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Description<'py>>> {
        self.0.outputs().iter().map(|port| describe(py, port, false)).collect()
    }

    /// The properties, the producer and the description.
    fn metadata(&self) -> (&BTreeMap<String, String>, &str, &str) {
        let metadata = self.0.metadata();
        (&metadata.properties, &metadata.producer, &metadata.description)
    }

    fn run<'py>(&self, feeds: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let (py, model) = (feeds.py(), &self.0);
        let feeds = feeds.iter().map(|(name, value)| Ok((name.extract()?, value)));
        let feeds: Vec<(PyBackedStr, _)> = feeds.collect::<PyResult<_>>()?;
        let inputs = feeds.iter().map(|(name, value)| Ok((&**name, self.input(name, value)?)));
        let inputs = inputs.collect::<PyResult<Vec<_>>>()?;
        let mut outputs = calls::run(py, |options| model.run_with(inputs, &options))?;
        let results = PyDict::new(py);
        for Port { name, .. } in model.outputs() {
            let value = outputs.take_value(name).or_raise()?;
            results
                .set_item(name, calls::without_panic(|| to_object(py, value, model.memory()))?)?;
        }
        Ok(results)
    }
}

impl Model {
    fn input<'a>(&self, name: &str, value: &'a Bound<'_, PyAny>) -> PyResult<Input<'a>> {
        if let Some(lent) = arrays::lend(value) {
            return Ok(lent);
        }
        let (py, port) = (value.py(), self.0.inputs().iter().find(|port| port.name == name));
        let wanted = port.map_or(&ValueType::Unknown, |port| &port.value_type);
        to_value(value, wanted, self.0.memory()).map(Input::from).map_err(|error| {
            let is_of_value = error.is_instance_of::<PyValueError>(py)
                || error.is_instance_of::<PyTypeError>(py)
                || error.is_instance_of::<PyOverflowError>(py);
            if is_of_value {
                bad_input(format_args!("input {name:?}: {}", error.value(py)))
            } else {
                error
            }
        })
    }
}

fn describe<'py>(py: Python<'py>, port: &Port, has_default: bool) -> PyResult<Description<'py>> {
    let mut held = &port.value_type;
    while let ValueType::Optional(inner) = held {
        held = inner;
    }
    let (dtype, dims) = match held {
        ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } => {
            (*dtype, shape.as_ref())
        }
        _ => (None, None),
    };
    let size = |dim: &Dim| match dim.size() {
        Some(size) => size.into_bound_py_any(py),
        None => dim.name().into_bound_py_any(py),
    };
    let shape = dims.map(|dims| dims.iter().map(size).collect()).transpose()?;
    let dtype = dtype.map(|dtype| dtype.name());
    Ok((port.name.clone(), onnx_type(&port.value_type), dtype, shape, port.optional, has_default))
}

/// As ONNX's documents spell it, such as `seq(tensor(float))`.
fn onnx_type(value_type: &ValueType) -> String {
    let element = |dtype: Option<inferry::DType>| match dtype.map(|dtype| dtype.name()) {
        Some("float32") => "float",
        Some("float64") => "double",
        name => name.unwrap_or("undefined"),
    };
    match value_type {
        ValueType::Tensor { dtype, .. } => format!("tensor({})", element(*dtype)),
        ValueType::Sparse { dtype, .. } => format!("sparse_tensor({})", element(*dtype)),
        ValueType::Sequence(item) => format!("seq({})", onnx_type(item)),
        ValueType::Optional(held) => format!("optional({})", onnx_type(held)),
        ValueType::Map { key, value } => {
            format!("map({},tensor({}))", element(Some(*key)), element(Some(*value)))
        }
        other => other.to_string(),
    }
}
