//! Rounds the weights of a graph's products to fewer bits, where the user asks for that.

use std::collections::HashMap;

use inferry_ir::{Graph, Node, Value, ValueId};
use inferry_ops::ROUNDING_LEVEL;
use inferry_tensor::{DType, Tensor};

use crate::optimize::subgraphs;
use crate::prune::prune;
use crate::{Engine, Result};

/// Weights that share a scale. A product with shorter columns would gain nothing.
const BLOCK_SIZE: usize = 32;

/// Most nodes between stored weights and their product, such as a cast and a transpose.
const LONGEST_RECIPE: usize = 4;

const PRODUCTS: [&str; 3] = ["Dense", "Gemm", "MatMul"];

/// The last of several products scores a vocabulary if it is this many times as wide as its input.
/// Its errors reach the answer directly, so it keeps 8 bits.
const HEAD_RATIO: usize = 4;

/// The form that the weights of a model's matrix products are held in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// As the file has them.
    #[default]
    Stored,
    /// 8 bits, with a scale for each 32. Activations are rounded in the same way.
    Int8,
    /// 4 bits, with a scale for each 32. Activations are rounded to 8 bits. The matrix that gives a
    /// language model's logits keeps 8 bits.
    Int4,
}

/// A product with constant weights.
struct Product {
    weights: ValueId,
    matrix: Tensor,
    transposed: bool,
    inner: usize,
    columns: usize,
    /// The factors of the product and of its addend.
    alpha: f32,
    beta: f32,
}

/// A graph as it was imported.
struct Source<'a> {
    graph: &'a Graph,
    producers: Vec<Option<&'a Node>>,
    /// The constants that it captures from outside.
    captured: HashMap<ValueId, Value>,
}

impl Engine {
    /// Turns each MatMul, Gemm and Dense of `graph` whose second input is a constant matrix of floats into a
    /// MatMulNBits, in subgraphs too.
    pub fn quantize(&self, graph: &mut Graph, weights: Weights) -> Result<()> {
        match weights {
            Weights::Stored => Ok(()),
            Weights::Int8 => self.quantize_to(8, graph, HashMap::new()),
            Weights::Int4 => self.quantize_to(4, graph, HashMap::new()),
        }
    }

    fn quantize_to(
        &self,
        bits: i64,
        graph: &mut Graph,
        captured: HashMap<ValueId, Value>,
    ) -> Result<()> {
        let imported = graph.clone();
        let source = Source { graph: &imported, producers: imported.producers(), captured };
        let mut quantized = HashMap::new();
        let mut products = imported.nodes.iter().filter(|node| PRODUCTS.contains(&&*node.op));
        let last = products.next().and(products.next_back());
        graph.nodes.clear();
        for node in &imported.nodes {
            let Some(product) = self.product(&source, node) else {
                let mut node = node.clone();
                subgraphs::visit(&mut node, |inner, outer| {
                    let ids = inner.inputs[inner.inputs.len() - outer.len()..].iter().zip(outer);
                    let known = ids
                        .filter_map(|(&id, &outer)| Some((id, self.constant(&source, outer?, 0)?)));
                    self.quantize_to(bits, inner, known.collect())
                })?;
                graph.nodes.push(node);
                continue;
            };
            let is_last = last.is_some_and(|last| std::ptr::eq(last, node));
            let bits =
                if is_last && product.columns >= HEAD_RATIO * product.inner { 8 } else { bits };
            let in_blocks =
                |node: Node| node.with("bits", bits).with("block_size", BLOCK_SIZE as i64);
            let key = (product.weights, product.transposed, bits);
            let parts: &mut Vec<ValueId> = quantized.entry(key).or_default();
            if parts.is_empty() {
                let quantize = Node::new("QuantizeBlocks", [product.weights], [product.weights; 2]);
                let quantize = in_blocks(quantize).with("transposed", product.transposed);
                let mut inputs = [Some(product.matrix.clone().into())];
                let values = self.registry.bind(&quantize)?.eval(&self.context, &mut inputs);
                let values =
                    values.map_err(|error| error.within(node).with_node(node.origin.as_ref()))?;
                parts.extend(values.into_iter().map(|value| graph.add_constant("", value)));
            }
            let push = |graph: &mut Graph, new: Node| {
                let output = graph.add_value("");
                graph.nodes.push(Node {
                    outputs: vec![Some(output)],
                    origin: node.origin.clone(),
                    ..new
                });
                Some(output)
            };
            let scaled = |graph: &mut Graph, id: Option<ValueId>, factor: f32| {
                if factor == 1.0 || id.is_none() {
                    return Result::Ok(id);
                }
                let factor =
                    Tensor::scalar(factor).cast(product.matrix.dtype(), &self.context.memory)?;
                let factor = graph.add_constant("", factor);
                Ok(push(graph, Node::new("Mul", [id, Some(factor)], [None; 0])))
            };
            let addend = scaled(graph, node.input(2), product.beta)?;
            let inputs = [node.input(0), Some(parts[0]), Some(parts[1])];
            let multiply = in_blocks(Node::new("MatMulNBits", inputs, [None; 0]))
                .with("inner", product.inner as i64)
                .with("columns", product.columns as i64)
                .with("accuracy_level", ROUNDING_LEVEL);
            let result = push(graph, multiply);
            let result = scaled(graph, result, product.alpha)?;
            if addend.is_some() {
                push(graph, Node::new("Add", [result, addend], [None; 0]));
            }
            let last = graph.nodes.len() - 1;
            graph.nodes[last].outputs.clone_from(&node.outputs);
        }
        prune(graph);
        Ok(())
    }

    fn product(&self, source: &Source, node: &Node) -> Option<Product> {
        PRODUCTS.contains(&&*node.op).then_some(())?;
        // Binding checks the attributes.
        self.registry.bind(node).ok()?;
        let attrs = self.registry.get(&node.op).ok()?.attributes(node);
        let (transposed, alpha, beta) = match &*node.op {
            "Dense" => (attrs.get("transposed"), 1.0, 1.0),
            "Gemm" if attrs.get("transA") => return None,
            "Gemm" => (attrs.get("transB"), attrs.get("alpha"), attrs.get("beta")),
            _ => (false, 1.0, 1.0),
        };
        // A `beta` of 0 leaves out the addend, whatever it holds.
        (node.input(2).is_none() || beta != 0.0).then_some(())?;
        let weights = node.input(1)?;
        let matrix = self.constant(source, weights, LONGEST_RECIPE)?.as_tensor()?.clone();
        let &[rows, columns] = matrix.shape() else { return None };
        let (inner, columns) = if transposed { (columns, rows) } else { (rows, columns) };
        let is_float = matches!(matrix.dtype(), DType::F32 | DType::F16 | DType::BF16);
        let product = Product { weights, matrix, transposed, inner, columns, alpha, beta };
        (is_float && inner >= BLOCK_SIZE && columns > 0).then_some(product)
    }

    /// A value that is stored, or that at most `depth` nodes of one input each make of a stored one.
    fn constant(&self, source: &Source, id: ValueId, depth: usize) -> Option<Value> {
        if let Some(value) = source.graph[id].fact.value().or(source.captured.get(&id)) {
            return Some(value.clone());
        }
        let node = source.producers[id.index()]
            .filter(|node| node.inputs.len() == 1 && node.outputs.len() == 1)?;
        let op = self.registry.get(&node.op).ok()?;
        (op.is_deterministic() && (op.is_rearrangement() || op.is_elementwise())).then_some(())?;
        let mut inputs = [Some(self.constant(source, node.input(0)?, depth.checked_sub(1)?)?)];
        self.registry.bind(node).ok()?.eval(&self.context, &mut inputs).ok()?.into_iter().next()
    }
}
