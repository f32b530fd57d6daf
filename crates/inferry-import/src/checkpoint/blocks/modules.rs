//! The modules that hold weights: tables, dense layers and norms.

use inferry_ir::ValueId;
use inferry_tensor::{Appender, DType, Tensor};

use super::network::Network;
use crate::Result;
use crate::error::invalid;

/// How a dense layer is stored.
#[derive(Clone, Copy, Default)]
pub(super) struct Storage {
    pub(super) has_bias: bool,
    /// Whether its matrix is inputs x outputs.
    pub(super) inputs_first: bool,
}

impl Network<'_, '_> {
    /// The whole name of a module, unless the architecture leaves it out here.
    pub(super) fn module(&self, template: &str) -> Result<Option<String>> {
        Ok(self.settings.name(template)?.map(|name| format!("{}{name}", self.layer_prefix)))
    }

    /// [`module`](Self::module) for one that a block cannot do without, and that is called `field`.
    pub(super) fn needed(&self, field: &str, template: &str) -> Result<String> {
        let model_type = &self.architecture.model_type;
        self.module(template)?
            .ok_or_else(|| invalid!("the architecture {model_type} lacks weights.{field}"))
    }

    /// The name under which the checkpoint has a module's `weight` or `bias`.
    pub(super) fn stored_name(&self, module: &str, parameter: &str) -> Result<String> {
        let prefix = self.settings.name(self.names.prefix())?.unwrap_or_default();
        let older = if parameter == "weight" { "gamma" } else { "beta" };
        let mut spellings = Vec::new();
        for parameter in [parameter, older] {
            spellings.extend(["", &prefix].map(|prefix| format!("{prefix}{module}.{parameter}")));
        }
        spellings.dedup();
        match Vec::from_iter(spellings.iter().filter(|name| self.weights.has(name)))[..] {
            [name] => Ok(name.clone()),
            [first, second, ..] => Err(invalid!("the checkpoint has both {first} and {second}")),
            [] => {
                let name = &spellings[0];
                let ending = format!(".{name}");
                let hint = match self.weights.names().find(|stored| stored.ends_with(&ending)) {
                    Some(stored) => format!(", but it has {stored}"),
                    None => String::new(),
                };
                Err(invalid!(
                    "the checkpoint has no weight {name}, with or without the prefix {prefix:?}{hint}"
                ))
            }
        }
    }

    /// A parameter in the floats that it is stored in.
    pub(super) fn read(
        &mut self,
        module: &str,
        parameter: &str,
        shape: &[usize],
    ) -> Result<Tensor> {
        let name = self.stored_name(module, parameter)?;
        self.weights.read(&name, shape)
    }

    pub(super) fn read_f32(
        &mut self,
        module: &str,
        parameter: &str,
        shape: &[usize],
    ) -> Result<Tensor> {
        Ok(self.read(module, parameter, shape)?.cast(DType::F32, self.weights.memory())?)
    }

    /// A module's matrix as a constant, which is held once however many layers use it.
    pub(super) fn matrix(&mut self, module: &str, shape: [usize; 2]) -> Result<ValueId> {
        self.once(&format!("{module} {shape:?}"), |network| {
            let matrix = network.read(module, "weight", &shape)?;
            Ok(network.constant(matrix))
        })
    }

    fn vector(&mut self, module: &str, parameter: &str, len: usize) -> Result<ValueId> {
        let vector = self.read_f32(module, parameter, &[len])?;
        Ok(self.constant(vector))
    }

    /// The rows of a table at `indices`.
    pub(super) fn lookup(
        &mut self,
        module: &str,
        shape: [usize; 2],
        indices: ValueId,
    ) -> Result<ValueId> {
        let table = self.matrix(module, shape)?;
        self.describe("embedding", module);
        let rows = self.op_with("Gather", [table, indices], [("negative_indices", false.into())]);
        Ok(self.cast(rows, DType::F32))
    }

    pub(super) fn dense(
        &mut self,
        module: &str,
        input: ValueId,
        [inputs, outputs]: [usize; 2],
        storage: Storage,
    ) -> Result<ValueId> {
        let shape = if storage.inputs_first { [inputs, outputs] } else { [outputs, inputs] };
        let matrix = self.matrix(module, shape)?;
        let bias = storage.has_bias.then(|| self.vector(module, "bias", outputs)).transpose()?;
        Ok(self.product(module, [Some(input), Some(matrix), bias], storage))
    }

    /// Several dense layers on one input, whose outputs lie side by side in one matrix.
    ///
    /// They are taken apart here, so that each gets its own activation and only the tokens it needs.
    pub(super) fn joined_dense<const N: usize>(
        &mut self,
        module: &str,
        input: ValueId,
        (inputs, outputs): (usize, [usize; N]),
        storage: Storage,
    ) -> Result<[ValueId; N]> {
        let total = outputs.iter().sum();
        let shape = if storage.inputs_first { [inputs, total] } else { [total, inputs] };
        let whole = self.read(module, "weight", &shape)?;
        let biases =
            storage.has_bias.then(|| self.read_f32(module, "bias", &[total])).transpose()?;
        let (mut results, mut first) = ([input; N], 0);
        for (result, len) in results.iter_mut().zip(outputs) {
            let matrix = if storage.inputs_first {
                let mut columns =
                    Appender::new(self.weights.memory(), whole.dtype(), [inputs, len])?;
                for start in (first..).step_by(total).take(inputs) {
                    columns.append(&whole, start..start + len)?;
                }
                columns.finish()?
            } else {
                whole.part(first * inputs, [len, inputs])?
            };
            let bias = biases.as_ref().map(|all| all.part(first, [len])).transpose()?;
            let [matrix, bias] = [Some(matrix), bias].map(|tensor| Some(self.constant(tensor?)));
            *result = self.product(module, [Some(input), matrix, bias], storage);
            first += len;
        }
        Ok(results)
    }

    fn product(&mut self, module: &str, inputs: [Option<ValueId>; 3], storage: Storage) -> ValueId {
        self.describe("dense layer", module);
        self.op_with("Dense", inputs, [("transposed", (!storage.inputs_first).into())])
    }

    /// Normalises the tokens' vectors, if there is a module for it.
    pub(super) fn norm(&mut self, template: &str, input: ValueId) -> Result<ValueId> {
        self.norm_of(template, input, self.width)
    }

    /// [`norm`](Self::norm) for vectors of any `width`.
    pub(super) fn norm_of(
        &mut self,
        template: &str,
        input: ValueId,
        width: usize,
    ) -> Result<ValueId> {
        let Some(module) = self.module(template)? else { return Ok(input) };
        let (norm, settings) = (self.architecture.norm.clone().unwrap_or_default(), self.settings);
        let is_centred = settings.choice(norm.kind(), &[("layer", true), ("rms", false)])?;
        let epsilon = settings.optional_number(norm.epsilon())?.filter(|epsilon| *epsilon >= 0.0);
        let epsilon = epsilon
            .ok_or_else(|| settings.refuse(norm.epsilon(), "expected an epsilon of 0 or more"))?;
        self.describe("norm", &module);
        let mut gain = self.vector(&module, "weight", width)?;
        if let Some(offset) = settings.optional_number(norm.offset())? {
            let offset = self.constant(Tensor::scalar(offset as f32));
            gain = self.op("Add", [gain, offset]);
        }
        let bias =
            settings.flag(norm.bias())?.then(|| self.vector(&module, "bias", width)).transpose()?;
        let attrs = [("epsilon", (epsilon as f32).into())];
        if is_centred {
            return Ok(self.op_with("LayerNormalization", [Some(input), Some(gain), bias], attrs));
        }
        let normed = self.op_with("RMSNormalization", [input, gain], attrs);
        Ok(bias.map_or(normed, |bias| self.op("Add", [normed, bias])))
    }
}
