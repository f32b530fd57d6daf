//! The expanders of `com.microsoft`'s Attention, QAttention and MultiHeadAttention.
//!
//! They attend in float32. The projections become plain products, whose weights the optimiser
//! packs, and the rest becomes `MaskBias` and `FusedAttention`.

use inferry_ir::{Attr, Attrs, Node, ValueId};
use inferry_tensor::{DType, Tensor};

use super::convert::to_tensor;
use super::{Expander, Expansion};
use crate::Result;
use crate::error::invalid;

pub(super) const EXPANDERS: [(&str, Expander); 3] = [
    ("projected_attention", projected),
    ("quantized_attention", quantized),
    ("multi_head_attention", multi_head),
];

/// Swaps the axes of positions and of heads.
const SWAP_HEADS: [i64; 4] = [0, 2, 1, 3];

/// Attention, which projects one input to queries, keys and values.
fn projected(expansion: &mut Expansion) -> Result<()> {
    let mut b = Builder::new(expansion)?;
    let (input, weights) = (b.sequence("input")?, b.required("weights")?);
    let sizes = b.node.attr("qkv_hidden_sizes").cloned();
    let sizes = sizes.map(|sizes| b.constant(sizes)).transpose()?;
    let mut weights = b.split(weights, sizes)?;
    let mut biases = b.float("bias")?.map(|bias| b.split(bias, sizes)).transpose()?;
    // Scaling the constants saves a pass over the queries.
    let scale = b.scale(weights[0])?;
    weights[0] = b.op("Mul", &[weights[0], scale])?;
    if let Some([bias, ..]) = &mut biases {
        *bias = b.op("Mul", &[*bias, scale])?;
    }
    let mut qkv = weights;
    for part in &mut qkv {
        *part = b.op("MatMul", &[input, *part])?;
    }
    let qkv = b.add_each(qkv, biases)?;
    attend_to_self(b, qkv, "input")
}

/// QAttention, whose input and weights are bytes. The weights have one scale and zero point, or
/// one for each column.
fn quantized(expansion: &mut Expansion) -> Result<()> {
    let mut b = Builder::new(expansion)?;
    let (input, weights) = (b.stored("input")?, b.stored("weight")?);
    let input = b.with("EnsureShape", &[input], "shape", ints(&[-1; 3]))?;
    let columns = b.dims(weights, 1, 2)?;
    let split_columns = |b: &mut Builder, values| {
        let all = b.op("Expand", &[values, columns])?;
        b.split(all, None)
    };
    let (input_scale, weight_scales) = (b.required("input_scale")?, b.required("weight_scale")?);
    let (weights, mut scales) = (b.split(weights, None)?, split_columns(&mut b, weight_scales)?);
    let zero_points = b.node.input("weight_zero_point");
    let zero_points = zero_points.map(|all| split_columns(&mut b, all)).transpose()?;
    let bias = b.required("bias")?;
    let mut biases = b.split(bias, None)?;
    let scale = b.scale(weights[0])?;
    scales[0] = b.op("Mul", &[scales[0], scale])?;
    biases[0] = b.op("Mul", &[biases[0], scale])?;

    let mut qkv = weights;
    for (index, part) in qkv.iter_mut().enumerate() {
        let zero_points = [b.node.input("input_zero_point"), zero_points.map(|all| all[index])];
        let inputs = [Some(input), Some(*part)].into_iter().chain(zero_points);
        let sums = b.node.add_value("sums");
        let factor = b.op("Mul", &[input_scale, scales[index]])?;
        b.node.emit(Node::new("MatMulInteger", inputs, [sums]))?;
        let sums = b.with("Cast", &[sums], "to", DType::F32.into())?;
        *part = b.op("Mul", &[sums, factor])?;
    }
    let qkv = b.add_each(qkv, Some(biases))?;
    attend_to_self(b, qkv, "bias")
}

/// Defines the outputs of Attention or QAttention from its projections, in the type of the source
/// input `like`. Its past and its present hold the keys and the values in one tensor.
fn attend_to_self(mut b: Builder, qkv: [ValueId; 3], like: &str) -> Result<()> {
    let mut past = [None; 2];
    if let Some(both) = b.float("past")? {
        let both = b.with("EnsureShape", &[both], "shape", ints(&[2, -1, -1, -1, -1]))?;
        for (half, index) in past.iter_mut().zip(0..) {
            let index = b.constant(Attr::Int(index))?;
            *half = Some(b.op("Gather", &[both, index])?);
        }
    }
    let keeps = b.node.outputs("present").iter().any(Option::is_some);
    let [output, keys, values] = b.attend(qkv, past, keeps, "mask_index")?;
    if keeps {
        let axes = b.constant(ints(&[0]))?;
        let halves = [b.op("Unsqueeze", &[keys, axes])?, b.op("Unsqueeze", &[values, axes])?];
        let present = b.with("Concat", &halves, "axis", Attr::Int(0))?;
        b.finish("present", present, like)?;
    }
    b.finish("output", output, like)
}

/// MultiHeadAttention, with its queries, keys and values each as batch, position, feature.
fn multi_head(expansion: &mut Expansion) -> Result<()> {
    let mut b = Builder::new(expansion)?;
    let mut qkv = [b.sequence("query")?, b.sequence("key")?, b.sequence("value")?];
    if let Some(bias) = b.float("bias")? {
        let widths = [b.dims(qkv[0], 2, 3)?, b.dims(qkv[1], 2, 3)?, b.dims(qkv[2], 2, 3)?];
        let sizes = b.with("Concat", &widths, "axis", Attr::Int(0))?;
        let biases = b.split(bias, Some(sizes))?;
        qkv = b.add_each(qkv, Some(biases))?;
    }
    let scale = b.scale(qkv[0])?;
    qkv[0] = b.op("Mul", &[qkv[0], scale])?;
    let past = [b.float("past_key")?, b.float("past_value")?];
    let mut wants = |name| b.node.outputs(name).iter().any(Option::is_some);
    let keeps = wants("present_key") || wants("present_value");
    let [output, keys, values] = b.attend(qkv, past, keeps, "key_padding_mask")?;
    b.finish("present_key", keys, "query")?;
    b.finish("present_value", values, "query")?;
    b.finish("output", output, "query")
}

fn ints(values: &[i64]) -> Attr {
    Attr::Ints(values.into())
}

struct Builder<'e, 'a> {
    node: &'e mut Expansion<'a>,
    heads: i64,
}

impl<'e, 'a> Builder<'e, 'a> {
    fn new(node: &'e mut Expansion<'a>) -> Result<Self> {
        match node.attr("num_heads") {
            Some(&Attr::Int(heads)) if heads > 0 => Ok(Builder { node, heads }),
            _ => Err(invalid!("its attribute \"num_heads\" must be positive")),
        }
    }

    /// The result for queries that are already scaled, then all the keys and all the values.
    /// If `keeps` is set, those two are laid out as a cache: batch, head, position, feature.
    fn attend(
        &mut self,
        mut qkv: [ValueId; 3],
        past: [Option<ValueId>; 2],
        keeps: bool,
        mask: &str,
    ) -> Result<[ValueId; 3]> {
        let (batch_and_queries, new_keys) = (self.dims(qkv[0], 0, 2)?, self.dims(qkv[1], 1, 2)?);
        let by_head = self.constant(ints(&[0, 0, self.heads, -1]))?;
        for part in &mut qkv {
            *part = self.op("Reshape", &[*part, by_head])?;
        }
        let mut perms = vec!["q_perm", "output_perm"];
        let mut all_keys = new_keys;
        if keeps || past != [None; 2] {
            for (part, past) in qkv[1..].iter_mut().zip(past) {
                *part = self.with("Transpose", &[*part], "perm", ints(&SWAP_HEADS))?;
                if let Some(past) = past {
                    *part = self.with("Concat", &[past, *part], "axis", Attr::Int(2))?;
                }
            }
            all_keys = self.dims(qkv[1], 2, 3)?;
        } else {
            perms.extend(["k_perm", "v_perm"]);
        }

        let mut bias = self.float("attention_bias")?;
        if let Some(hiding) = self.mask_bias(mask, [batch_and_queries, all_keys, new_keys])? {
            bias = Some(bias.map_or(Ok(hiding), |bias| self.op("Add", &[bias, hiding]))?);
        }
        let inputs: Vec<_> = qkv.into_iter().chain(bias).collect();
        let perms = perms.into_iter().map(|name| (name, ints(&SWAP_HEADS))).collect();
        let result = self.node.apply("FusedAttention", &inputs, perms)?;
        let joined = self.constant(ints(&[0, 0, -1]))?;
        Ok([self.op("Reshape", &[result, joined])?, qkv[1], qkv[2]])
    }

    fn mask_bias(&mut self, mask: &str, sizes: [ValueId; 3]) -> Result<Option<ValueId>> {
        let (mask, fill) = (self.node.input(mask), self.node.attr("mask_filter_value").cloned());
        let causal = matches!(self.node.attr("unidirectional"), Some(Attr::Int(1)));
        if mask.is_none() && !causal {
            return Ok(None);
        }
        let sizes = self.with("Concat", &sizes, "axis", Attr::Int(0))?;
        let inputs: Vec<_> = [sizes].into_iter().chain(mask).collect();
        let fill = fill.map(|fill| ("fill", fill));
        let attrs = fill.into_iter().chain([("causal", Attr::Int(causal.into()))]).collect();
        self.node.apply("MaskBias", &inputs, attrs).map(Some)
    }

    /// The factor of the scores, where the last axis of `queries` holds the features of all heads.
    fn scale(&mut self, queries: ValueId) -> Result<ValueId> {
        if let Some(&Attr::Float(scale)) = self.node.attr("scale")
            && scale != 0.0
        {
            return self.constant(Attr::Float(scale));
        }
        let width = self.with("Shape", &[queries], "start", Attr::Int(-1))?;
        let width = self.with("Cast", &[width], "to", DType::F32.into())?;
        let heads = self.node.add_constant("heads", Tensor::scalar(self.heads as f32));
        let ratio = self.op("Div", &[heads, width])?;
        self.op("Sqrt", &[ratio])
    }

    /// Three parts of the last axis, equal unless `sizes` is given.
    fn split(&mut self, whole: ValueId, sizes: Option<ValueId>) -> Result<[ValueId; 3]> {
        let parts = ["query", "key", "value"].map(|role| self.node.add_value(role));
        let count = sizes.is_none().then_some(("num_outputs", Attr::Int(3)));
        let attrs = count.into_iter().chain([("axis", Attr::Int(-1))]).collect();
        let inputs = [whole].into_iter().chain(sizes);
        self.node.emit(Node { attrs, ..Node::new("Split", inputs, parts) })?;
        Ok(parts)
    }

    fn add_each(
        &mut self,
        mut parts: [ValueId; 3],
        biases: Option<[ValueId; 3]>,
    ) -> Result<[ValueId; 3]> {
        for (part, bias) in parts.iter_mut().zip(biases.into_iter().flatten()) {
            *part = self.op("Add", &[*part, bias])?;
        }
        Ok(parts)
    }

    /// A source input as float32, if the node has it.
    fn float(&mut self, name: &str) -> Result<Option<ValueId>> {
        let input = self.node.input(name);
        input.map(|input| self.with("Cast", &[input], "to", DType::F32.into())).transpose()
    }

    /// A source input in its own type.
    fn stored(&mut self, name: &str) -> Result<ValueId> {
        self.node.input(name).ok_or_else(|| invalid!("its input {name:?} is missing"))
    }

    fn required(&mut self, name: &str) -> Result<ValueId> {
        self.float(name)?.ok_or_else(|| invalid!("its input {name:?} is missing"))
    }

    /// An input that must have rank 3: the packed layouts of higher rank mean something else.
    fn sequence(&mut self, name: &str) -> Result<ValueId> {
        let input = self.required(name)?;
        self.with("EnsureShape", &[input], "shape", ints(&[-1; 3]))
    }

    /// Defines the source output `name`, if it is wanted, in the type of the source input `like`.
    fn finish(&mut self, name: &str, value: ValueId, like: &str) -> Result<()> {
        let (outputs, like) = (self.node.outputs(name), self.node.input(like));
        let mut wanted = outputs.into_iter().flatten();
        wanted.try_for_each(|output| {
            self.node.emit(Node::new("CastLike", [Some(value), like], [output]))
        })
    }

    fn dims(&mut self, value: ValueId, start: i64, end: i64) -> Result<ValueId> {
        let range = Attrs::from_iter([("start", Attr::Int(start)), ("end", Attr::Int(end))]);
        self.node.apply("Shape", &[value], range)
    }

    fn constant(&mut self, value: Attr) -> Result<ValueId> {
        Ok(self.node.add_constant("constant", to_tensor(value)?))
    }

    fn op(&mut self, op: &str, inputs: &[ValueId]) -> Result<ValueId> {
        self.node.apply(op, inputs, Attrs::default())
    }

    fn with(&mut self, op: &str, inputs: &[ValueId], name: &str, value: Attr) -> Result<ValueId> {
        self.node.apply(op, inputs, Attrs::from_iter([(name, value)]))
    }
}
