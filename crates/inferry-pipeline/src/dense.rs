//! sentence-transformers' Dense module: a linear layer on the pooled vector.

use half::{bf16, f16};
use inferry_source::Store;
use ndarray::{Array1, Array2};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::activation::Activation;
use crate::{Result, error};

#[derive(Deserialize)]
struct DenseConfig {
    in_features: usize,
    out_features: usize,
    bias: Option<bool>,
    activation_function: Option<String>,
    use_residual: Option<bool>,
}

pub(crate) struct Dense {
    weight: Array2<f32>,
    bias: Option<Array1<f32>>,
    activation: Activation,
    residual: Residual,
}

/// What is added after the activation.
enum Residual {
    Nothing,
    Input,
    Projected(Array2<f32>),
}

impl Dense {
    pub(crate) fn load(store: &Store, prefix: &str) -> Result<Dense> {
        let file = format!("{prefix}config.json");
        let config: DenseConfig = store.json(&file)?.ok_or_else(|| store.missing(&file))?;
        let activation = config
            .activation_function
            .as_deref()
            .map_or(Ok(Activation::Tanh), Activation::named)?;

        let file = format!("{prefix}model.safetensors");
        let missing = || store.missing(&format!("{file}; save the Dense module as safetensors"));
        let bytes = store.bytes(&file)?.ok_or_else(missing)?;
        let tensors =
            SafeTensors::deserialize(&bytes).map_err(|why| store.malformed(&file, why))?;
        let read = |name, shape: &[usize]| {
            floats(&tensors, name, shape).map_err(|why| store.malformed(&file, why))
        };
        let shape = [config.out_features, config.in_features];
        let matrix = |name| {
            Array2::from_shape_vec(shape, read(name, &shape)?)
                .map_err(|why| store.malformed(&file, why))
        };
        let bias = config.bias.unwrap_or(true).then(|| read("linear.bias", &shape[..1]));
        let residual = match config.use_residual {
            Some(true) if config.in_features == config.out_features => Residual::Input,
            Some(true) => Residual::Projected(matrix("residual.weight")?),
            _ => Residual::Nothing,
        };
        let (weight, bias) = (matrix("linear.weight")?, bias.transpose()?.map(Array1::from));
        Ok(Dense { weight, bias, activation, residual })
    }

    pub(crate) fn out_features(&self) -> usize {
        self.weight.nrows()
    }

    /// The length of the result for an input of length `input`.
    pub(crate) fn dimension(&self, input: usize) -> Result<usize> {
        match self.weight.dim() {
            (output, expected) if expected == input => Ok(output),
            (_, expected) => Err(error::invalid(format!(
                "a Dense module takes {expected} values, but the step before it gives {input}"
            ))),
        }
    }

    pub(crate) fn apply(&self, input: Array1<f32>) -> Array1<f32> {
        let mut output = self.weight.dot(&input);
        if let Some(bias) = &self.bias {
            output += bias;
        }
        output.mapv_inplace(|x| self.activation.apply(x));
        match &self.residual {
            Residual::Nothing => output,
            Residual::Input => output + input,
            Residual::Projected(weight) => output + weight.dot(&input),
        }
    }
}

fn floats(
    tensors: &SafeTensors<'_>,
    name: &str,
    shape: &[usize],
) -> std::result::Result<Vec<f32>, String> {
    fn decode<const N: usize>(bytes: &[u8], value: fn([u8; N]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(value).collect()
    }
    let tensor = tensors.tensor(name).map_err(|error| error.to_string())?;
    if tensor.shape() != shape || shape.contains(&0) {
        return Err(format!("{name} has shape {:?}; config.json states {shape:?}", tensor.shape()));
    }
    match tensor.dtype() {
        Dtype::F32 => Ok(decode(tensor.data(), f32::from_le_bytes)),
        Dtype::F16 => Ok(decode(tensor.data(), |bytes| f16::from_le_bytes(bytes).into())),
        Dtype::BF16 => Ok(decode(tensor.data(), |bytes| bf16::from_le_bytes(bytes).into())),
        other => Err(format!("{name} holds {other:?}; F32, F16 and BF16 can be read")),
    }
}
