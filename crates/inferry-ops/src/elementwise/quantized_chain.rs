//! QuantizedChain: a Chain that reads or writes 8-bit levels, so that no floats reach memory.

use inferry_ir::{Graph, Node, ValueId};
use inferry_kernels::chain::{Chain, ChainInput};
use inferry_kernels::int8::Quantization;
use inferry_tensor::{DType, Tensor};

use super::{chain, symbolic};
use crate::error::ensure;
use crate::quantize::{byte_levels, is_byte};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // Each input, and then the output, has a scale and a zero point's byte. Floats ignore theirs.
    ops.add_prepared(
        "QuantizedChain(inputs...) -> (output) {steps: strings, arguments: ints, parameters: floats,
         scales: floats, zero_points: ints, output_type: type}",
        Prepared::new,
    );
}

/// What the bytes of a quantised tensor mean, where that is constant and the same for all of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    dtype: DType,
    scale: f32,
    zero_point: u8,
}

impl Levels {
    /// Those that a QuantizeLinear of float32 writes, or a DequantizeLinear to float32 reads.
    pub fn of(node: &Node, graph: &Graph) -> Option<Levels> {
        let (reals, bytes) = match &*node.op {
            "QuantizeLinear" => (node.input(0)?, node.output(0)?),
            "DequantizeLinear" => (node.output(0)?, node.input(0)?),
            _ => return None,
        };
        let is_unset = |name| node.attrs.get(name).is_none_or(|value| *value == 0.into());
        let is_plain = is_unset("block_size") && is_unset("precision");
        (is_plain && graph[reals].fact.dtype()? == DType::F32).then_some(())?;
        let dtype = graph[bytes].fact.dtype().filter(|dtype| is_byte(*dtype))?;
        let single = |id: ValueId| {
            graph[id].fact.tensor_value().filter(|tensor| matches!(tensor.shape(), [] | [1]))
        };
        let zero_point = match node.input(2) {
            Some(id) => single(id).filter(|zero| zero.dtype() == dtype)?.as_bytes().ok()?[0],
            None => 0,
        };
        Some(Levels { dtype, scale: single(node.input(1)?)?.item().ok()?, zero_point })
    }

    /// Whether a higher level stands for a larger number, and quantising that gives the level back.
    pub fn are_ordered(self) -> bool {
        (f32::MIN_POSITIVE..f32::MAX / 256.0).contains(&self.scale)
    }

    /// Makes a Chain read each input's `levels` and write those of `output`, where there are any.
    pub fn around(chain: Node, inputs: &[Option<Levels>], output: Option<Levels>) -> Node {
        let floats = Levels { dtype: DType::F32, scale: 1.0, zero_point: 0 };
        let all = || inputs.iter().chain([&output]).map(|levels| levels.unwrap_or(floats));
        Node { op: "QuantizedChain".into(), ..chain }
            .with("scales", Vec::from_iter(all().map(|levels| levels.scale)))
            .with("zero_points", Vec::from_iter(all().map(|levels| i64::from(levels.zero_point))))
            .with("output_type", output.unwrap_or(floats).dtype)
    }
}

struct Prepared {
    chain: Chain,
    /// The scale and the zero point of each input, and then of the output.
    parameters: Vec<(f32, u8)>,
    dtype: DType,
}

impl Prepared {
    fn new(attrs: Attributes) -> Result<Prepared> {
        let (chain, dtype) = (chain::Prepared::new(attrs)?.0, attrs.get("output_type"));
        let (scales, zero_points): (&[f32], &[i64]) =
            (attrs.get("scales"), attrs.get("zero_points"));
        let count = chain.operands().saturating_add(1);
        ensure!(
            [scales.len(), zero_points.len()] == [count; 2],
            "expected {count} scales and zero points"
        );
        ensure!(is_byte(dtype) || dtype == DType::F32, "a chain cannot give {dtype}");
        let parameters = scales.iter().zip(zero_points).map(|(&scale, &zero)| (scale, zero as u8));
        Ok(Prepared { chain, parameters: parameters.collect(), dtype })
    }

    fn levels(&self, index: usize, dtype: DType) -> Quantization {
        let (scale, zero_point) = self.parameters[index];
        byte_levels(dtype, scale, zero_point)
    }
}

impl Op for Prepared {
    fn infer(&self, site: &Site) -> Facts {
        symbolic::broadcast(site, Some(self.dtype)).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (found, expected, pool) = (call.input_count(), self.chain.operands(), call.pool());
        ensure!(found == expected, "the steps read {expected} inputs, but {found} are given");
        let mut inputs: Vec<Option<Tensor>> =
            call.tensors(0)?.into_iter().cloned().map(Some).collect();
        let shape = chain::result_shape(&self.chain, &inputs)?;
        let mut out = call.memory().uninit(self.dtype, &shape)?;
        let mut operands = Vec::new();
        for (index, input) in inputs.iter_mut().flatten().enumerate() {
            let levels = is_byte(input.dtype()).then(|| self.levels(index, input.dtype()));
            operands.push(match levels {
                Some(levels) if input.shape() == &shape[..] => {
                    ChainInput::Levels(input.as_bytes()?, levels)
                }
                Some(levels) => {
                    let bytes = input.as_bytes()?;
                    *input = call
                        .memory()
                        .build(input.shape(), |out| levels.dequantize(pool, bytes, out))?;
                    ChainInput::Values(input.as_slice()?, input.shape())
                }
                None => ChainInput::Values(input.as_slice()?, input.shape()),
            });
        }
        if self.dtype == DType::F32 {
            self.chain.run(pool, &operands, &shape, out.as_mut_slice()?);
        } else {
            let levels = self.levels(expected, self.dtype);
            self.chain.run_to_levels(pool, &operands, &shape, (levels, out.as_bytes_mut()));
        }
        Ok(out.finish().into())
    }
}
