//! Rounds the weights of a graph's products to fewer bits, where the user asks for that.

use std::collections::HashMap;

use inferry_ir::{Graph, Node, Value, ValueId};
use inferry_ops::ROUNDING_LEVEL;
use inferry_tensor::{DType, Tensor};

use crate::optimize::pattern::of;
use crate::prune::prune;
use crate::{Engine, Result};

/// Weights that share a scale. A product with shorter columns would gain nothing.
const BLOCK_SIZE: usize = 32;

/// Most nodes between stored weights and their product, such as a cast and a transpose.
const LONGEST_RECIPE: usize = 4;

/// The form that the weights of a model's matrix products are held in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// As the file has them.
    #[default]
    Stored,
    /// 8 bits, with a scale for each 32. They meet activations that are rounded in the same way.
    Int8,
    /// 4 bits, with a scale for each 32. They meet 8-bit activations too.
    Int4,
}

/// A product with constant weights.
struct Product {
    weights: ValueId,
    matrix: Tensor,
    transposed: bool,
    inner: usize,
    columns: usize,
}

impl Engine {
    /// Turns each MatMul and plain Gemm of `graph` whose second input is a constant matrix of floats
    /// into a MatMulNBits. Products inside subgraphs are left as they are.
    pub fn quantize(&self, graph: &mut Graph, weights: Weights) -> Result<()> {
        let bits: i64 = match weights {
            Weights::Stored => return Ok(()),
            Weights::Int8 => 8,
            Weights::Int4 => 4,
        };
        let in_blocks = |node: Node| node.with("bits", bits).with("block_size", BLOCK_SIZE as i64);
        let imported = graph.clone();
        let (producers, mut quantized) = (imported.producers(), HashMap::new());
        graph.nodes.clear();
        for node in &imported.nodes {
            let Some(product) = self.product(&imported, &producers, node) else {
                graph.nodes.push(node.clone());
                continue;
            };
            let key = (product.weights, product.transposed);
            let parts: &mut Vec<ValueId> = quantized.entry(key).or_default();
            if parts.is_empty() {
                let quantize = Node::new("QuantizeBlocks", [product.weights], [product.weights; 2]);
                let quantize = in_blocks(quantize).with("transposed", product.transposed);
                let mut inputs = [Some(product.matrix.into())];
                let values = self.registry.bind(&quantize)?.eval(&self.context, &mut inputs);
                let values =
                    values.map_err(|error| error.within(node).with_node(node.origin.as_ref()))?;
                parts.extend(values.into_iter().map(|value| graph.add_constant("", value)));
            }
            let output =
                if node.input(2).is_some() { Some(graph.add_value("")) } else { node.output(0) };
            let inputs = [node.input(0), Some(parts[0]), Some(parts[1])];
            let multiply = in_blocks(Node::new("MatMulNBits", inputs, [output]))
                .with("inner", product.inner as i64)
                .with("columns", product.columns as i64)
                .with("accuracy_level", ROUNDING_LEVEL);
            let add = node.input(2).map(|c| Node::new("Add", [output, Some(c)], [node.output(0)]));
            let nodes = [Some(multiply), add].into_iter().flatten();
            graph.nodes.extend(nodes.map(|new| Node { origin: node.origin.clone(), ..new }));
        }
        prune(graph);
        Ok(())
    }

    fn product(&self, graph: &Graph, producers: &[Option<&Node>], node: &Node) -> Option<Product> {
        let transposed = of(node, "MatMul").is_none() && {
            // Binding checks the attributes.
            self.registry.bind(of(node, "Gemm")?).ok()?;
            let attrs = self.registry.get(&node.op).ok()?.attributes(node);
            let is_one = |name| attrs.get::<f32>(name) == 1.0;
            let is_plain = is_one("alpha") && (node.input(2).is_none() || is_one("beta"));
            (is_plain && !attrs.get::<bool>("transA")).then(|| attrs.get("transB"))?
        };
        let weights = node.input(1)?;
        let matrix = self.constant(graph, producers, weights, LONGEST_RECIPE)?.as_tensor()?.clone();
        let &[rows, columns] = matrix.shape() else { return None };
        let (inner, columns) = if transposed { (columns, rows) } else { (rows, columns) };
        let is_float = matches!(matrix.dtype(), DType::F32 | DType::F16 | DType::BF16);
        let product = Product { weights, matrix, transposed, inner, columns };
        (is_float && inner >= BLOCK_SIZE && columns > 0).then_some(product)
    }

    /// A value that is stored, or that at most `depth` nodes of one input each make of a stored one.
    fn constant(
        &self,
        graph: &Graph,
        producers: &[Option<&Node>],
        id: ValueId,
        depth: usize,
    ) -> Option<Value> {
        if let Some(value) = graph[id].fact.value() {
            return Some(value.clone());
        }
        let node = producers[id.index()]
            .filter(|node| node.inputs.len() == 1 && node.outputs.len() == 1)?;
        let op = self.registry.get(&node.op).ok()?;
        (op.is_deterministic() && (op.is_rearrangement() || op.is_elementwise())).then_some(())?;
        let mut inputs =
            [Some(self.constant(graph, producers, node.input(0)?, depth.checked_sub(1)?)?)];
        self.registry.bind(node).ok()?.eval(&self.context, &mut inputs).ok()?.into_iter().next()
    }
}
