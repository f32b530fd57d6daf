//! Computes in float32 what a model computes in 16-bit floats.
//!
//! Each such node gets casts around it, and a cast that only undoes one of these is left out. So the
//! float32 kernels and fusions apply, and values are rounded only where the model itself casts them,
//! and at its outputs. Matrices of weights and tables of embeddings stay in 16 bits.

use std::collections::HashSet;
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use inferry_ir::{AttrKind, Fact, Node, ValueId};
use inferry_ops::Registry;
use inferry_tensor::{DType, Memory, Tensor};

use crate::optimize::editor::Editor;
use crate::optimize::fuse;
use crate::optimize::pattern::of;

/// GELU's factors, which 16 bits cannot hold, each with the op that reads its product.
const GELU_FACTORS: [(f32, &str); 4] = [
    (SQRT_2, "Erf"),
    (FRAC_1_SQRT_2, "Erf"),
    (FRAC_2_SQRT_PI * FRAC_1_SQRT_2, "Tanh"),
    (fuse::CUBE_WEIGHT, "Add"),
];

/// The state of one sweep.
#[derive(Default)]
pub(super) struct Widening {
    /// The 16-bit values that this pass made from float32 ones.
    narrowed: HashSet<ValueId>,
}

impl Widening {
    /// The nodes that take the place of `node`, if it should compute in float32.
    pub(super) fn expand(&mut self, graph: &mut Editor, node: &Node) -> Option<Vec<Node>> {
        let varies = |id| is_narrow(graph, id) && graph.fact(id).value().is_none();
        node.reads().any(varies).then_some(())?;
        let mut nodes = if let Some(cast) = of(node, "Cast") {
            let source = self.source(graph, cast.input(0)?)?;
            let is_wide = matches!(graph.fact(cast.output(0)?).dtype()?, DType::F32 | DType::F64);
            is_wide.then(|| vec![Node { inputs: vec![Some(source)], ..cast.clone() }])?
        } else if self.gains(graph, node) {
            self.product(graph, node).or_else(|| self.between_casts(graph, node))?
        } else {
            return None;
        };
        nodes.iter_mut().for_each(|new| new.origin.clone_from(&node.origin));
        Some(nodes)
    }

    /// The float32 value that this pass rounded to `id`.
    fn source(&self, graph: &Editor, id: ValueId) -> Option<ValueId> {
        graph.producer(id).filter(|_| self.narrowed.contains(&id))?.input(0)
    }

    /// Whether the node means the same in float32, and either computes or saves a cast there.
    fn gains(&self, graph: &Editor, node: &Node) -> bool {
        let (op, dtype) = (graph.op(node), |id| graph.fact(id).dtype());
        let depends_on_type = |(_, attr): (_, &inferry_ir::Attr)| attr.kind() == AttrKind::Type;
        let is_plain_result = |id| {
            is_narrow(graph, id)
                || matches!(dtype(id), Some(DType::F32 | DType::Bool | DType::I32 | DType::I64))
        };
        let computes = !op.is_rearrangement() && node.writes().any(|id| is_narrow(graph, id));
        Registry::builtin().get(&node.op).is_ok()
            && op.is_deterministic()
            && of(node, "CastLike").is_none()
            && node.attrs.graphs().next().is_none()
            && !node.attrs.iter().any(depends_on_type)
            && node.reads().all(|id| dtype(id).is_some())
            && node.writes().all(is_plain_result)
            && (computes || node.reads().any(|id| self.source(graph, id).is_some()))
    }

    /// A product with constant weights, which stay as they are.
    fn product(&mut self, graph: &mut Editor, node: &Node) -> Option<Vec<Node>> {
        let (transposed, alpha) = if of(node, "MatMul").is_some() {
            (false, 1.0)
        } else {
            let attrs = graph.attrs(of(node, "Gemm")?);
            let scales_addend = node.input(2).is_some() && attrs.get::<f32>("beta") != 1.0;
            (!attrs.get::<bool>("transA") && !scales_addend).then_some(())?;
            (attrs.get("transB"), attrs.get::<f32>("alpha"))
        };
        let (input, weights, output) = (node.input(0)?, node.input(1)?, node.output(0)?);
        let dtype = graph.fact(input).dtype()?;
        node.reads().all(|id| graph.fact(id).dtype() == Some(dtype)).then_some(())?;
        let (pack, linear) = fuse::pack_and_multiply(weights, graph.fact(weights), transposed)?;
        let mut nodes = Vec::new();
        let (input, packed) =
            (self.widened(graph, input, &mut nodes), push(graph, pack, &mut nodes));
        let linear = Node { inputs: vec![Some(input), Some(packed), None, None], ..linear };
        let mut result = push(graph, linear.with("alpha", alpha), &mut nodes);
        if let Some(addend) = node.input(2) {
            let addend = self.widened(graph, addend, &mut nodes);
            result = push(graph, Node::new("Add", [result, addend], [None]), &mut nodes);
        }
        nodes.push(self.narrow(graph, result, output)?);
        Some(nodes)
    }

    fn between_casts(&mut self, graph: &mut Editor, node: &Node) -> Option<Vec<Node>> {
        let (mut nodes, mut wide, mut after) = (Vec::new(), node.clone(), Vec::new());
        for id in wide.inputs.iter_mut().flatten() {
            *id = match gelu_factor(graph, node, *id) {
                Some(exact) => graph.constant(exact),
                None => self.widened(graph, *id, &mut nodes),
            };
        }
        for id in wide.outputs.iter_mut().flatten() {
            if is_narrow(graph, *id) {
                let narrow = std::mem::replace(id, graph.value(Fact::default()));
                after.push(self.narrow(graph, *id, narrow)?);
            }
        }
        Some([nodes, vec![wide], after].concat())
    }

    fn widened(&self, graph: &mut Editor, id: ValueId, nodes: &mut Vec<Node>) -> ValueId {
        if !is_narrow(graph, id) {
            return id;
        }
        let cast = Node::new("Cast", [id], [None]).with("to", DType::F32);
        self.source(graph, id).unwrap_or_else(|| push(graph, cast, nodes))
    }

    fn narrow(&mut self, graph: &Editor, wide: ValueId, narrow: ValueId) -> Option<Node> {
        self.narrowed.insert(narrow);
        Some(Node::new("Cast", [wide], [narrow]).with("to", graph.fact(narrow).dtype()?))
    }
}

fn is_narrow(graph: &Editor, id: ValueId) -> bool {
    matches!(graph.fact(id).dtype(), Some(DType::F16 | DType::BF16))
}

/// Appends `node` with a new output, and gives that.
fn push(graph: &mut Editor, node: Node, nodes: &mut Vec<Node>) -> ValueId {
    let output = graph.value(Fact::default());
    nodes.push(Node { outputs: vec![Some(output)], ..node });
    output
}

/// The factor of GELU that this input of the node is the nearest 16-bit float to.
fn gelu_factor(graph: &Editor, node: &Node, id: ValueId) -> Option<Tensor> {
    let output = of(node, "Mul").or(of(node, "Div"))?.output(0)?;
    let stored = graph.fact(id).tensor_value().filter(|tensor| tensor.len() == 1)?;
    let reads_product = |later: &&Node| later.reads().any(|id| id == output);
    GELU_FACTORS.into_iter().find_map(|(factor, op)| {
        let exact = Tensor::from_vec(stored.shape(), vec![factor]).ok()?;
        (exact.cast(stored.dtype(), &Memory::global()).ok()? == *stored).then_some(())?;
        of(graph.later_nodes().iter().rev().find(reads_product)?, op).and(Some(exact))
    })
}
