//! Bounds the scores of attention from the weights, for every input.
//!
//! A mask of -10,000 hides a key only while the scores are small beside it. They are, where the
//! queries and keys are projections of normalised vectors.

use std::cell::Cell;

use inferry_ir::{Attr, Graph, Node, Value, ValueId};
use inferry_ops::Reads;
use inferry_tensor::DType;

use super::Optimizer;
use super::fuse::with_format_of;
use super::pattern::of;

/// A normalisation is a few nodes before an attention, or else there is no useful bound.
const DEEPEST_SEARCH: usize = 48;

/// Allows for the rounding of the bound, and of the sums that it bounds.
const ROUNDING: f64 = 1.01;

/// The bound that [`Optimizer::bound_scores`] has given a FusedAttention.
pub(crate) fn score_bound(attention: &Node) -> Option<f32> {
    match attention.attrs.get("score_bound")? {
        Attr::Float(bound) => Some(*bound),
        _ => None,
    }
}

impl Optimizer<'_> {
    /// Gives each masked attention a bound on its scores, where one can be proved.
    pub(crate) fn bound_scores(&self, graph: &mut Graph) {
        let is_masked = |node: &Node| &*node.op == "FusedAttention" && node.input(3).is_some();
        if !graph.nodes.iter().any(is_masked) {
            return;
        }
        let known = vec![Cell::new(None); graph.values.len()];
        let bounds = Bounds { optimizer: self, graph, producers: graph.producers(), known };
        let found =
            graph.nodes.iter().map(|node| is_masked(node).then(|| bounds.of_scores(node))?);
        for (bound, node) in found.collect::<Vec<_>>().into_iter().zip(&mut graph.nodes) {
            if let Some(bound) = bound {
                node.attrs.set("score_bound", bound);
            }
        }
    }
}

struct Bounds<'a> {
    optimizer: &'a Optimizer<'a>,
    graph: &'a Graph,
    producers: Vec<Option<&'a Node>>,
    /// The bound on the elements of each value, once it has been asked for.
    known: Vec<Cell<Option<f64>>>,
}

impl Bounds<'_> {
    fn of_scores(&self, attention: &Node) -> Option<f32> {
        let attrs = self.optimizer.registry.get(&attention.op).ok()?.attributes(attention);
        let length = |input, perm| {
            let (id, feature_axis) = (attention.input(input)?, *attrs.get::<&[i64]>(perm).get(3)?);
            let features = self.graph[id].fact.shape()?.get(feature_axis as usize)?.size()?;
            let tight = (feature_axis == 3).then(|| self.of_projected_head(id, features)).flatten();
            Some(tight.unwrap_or_else(|| (features as f64).sqrt() * self.of_elements(id, 0)))
        };
        let product = length(0, "q_perm")? * length(1, "k_perm")?;
        let bound = (ROUNDING * product * f64::from(attrs.get::<f32>("scale").abs())) as f32;
        // Twice the bound must stay below the gap to the lowest float.
        (bound.max(product as f32) < f32::MAX / 4.0 && !bound.is_nan()).then_some(bound)
    }

    /// A bound on the length of a value's vectors, if they are blocks of `features` columns of a
    /// plain Linear whose input is normalised. It is far tighter than one on the elements.
    fn of_projected_head(&self, mut id: ValueId, features: usize) -> Option<f64> {
        let registry = self.optimizer.registry;
        let width = |id: ValueId| self.graph[id].fact.shape()?.last()?.size();
        let has_blocks = |id| width(id).is_some_and(|width| width.is_multiple_of(features));
        let linear = loop {
            let node = self.producers[id.index()]?;
            let last = self.graph[id].fact.rank()?.checked_sub(1)?;
            let keeps_blocks = match &*node.op {
                "Linear" => break node,
                // The parts that are not wanted have no known width.
                "Split" => node.outputs.iter().all(|part| part.is_some_and(has_blocks)),
                "Reshape" => true,
                _ => {
                    let op = registry.get(&node.op).ok().filter(|op| op.is_rearrangement())?;
                    let source_last = self.graph[node.input(0)?].fact.rank()?.checked_sub(1)?;
                    op.slicing(node, self.graph, last)?[0] == Reads::Slice(source_last)
                }
            };
            id = node.input(0).filter(|source| keeps_blocks && has_blocks(*source))?;
        };
        let normed = linear.input(0)?;
        let norm = self.producers[normed.index()].filter(|norm| norm.output(0) == Some(normed))?;
        of(norm, "LayerNormalization").or(of(norm, "RMSNormalization"))?;
        let [attrs, norm_attrs] =
            [linear, norm].map(|node| Some(registry.get(&node.op).ok()?.attributes(node)));
        let (attrs, norm_attrs, rank) =
            (attrs?, norm_attrs?, self.graph[normed].fact.rank()? as i64);
        let is_plain = linear.input(3).is_none()
            && attrs.get::<&str>("activation").is_empty()
            && attrs.get::<f32>("alpha") == 1.0
            && [-1, rank - 1].contains(&norm_attrs.get("axis"))
            && norm_attrs.get::<f32>("epsilon") > 0.0
            && norm.reads().skip(1).all(|weights| width(weights) == width(normed));
        is_plain.then_some(())?;
        let inputs = [linear.input(1), linear.input(2), norm.input(1), norm.input(2)];
        let node = with_format_of(linear, Node::new("LongestHead", inputs, [id]))
            .with("inner", attrs.get::<i64>("inner"))
            .with("columns", attrs.get::<i64>("columns"))
            .with("features", features as i64);
        let constant = |id: Option<ValueId>| {
            id.map_or(Some(None), |id| self.graph[id].fact.value().cloned().map(Some))
        };
        let mut values: Vec<Option<Value>> =
            inputs.into_iter().map(constant).collect::<Option<_>>()?;
        let length = registry.bind(&node).ok()?.eval(self.optimizer.context, &mut values).ok()?;
        length[0].as_tensor()?.item().ok()
    }

    /// A number that no element of the value exceeds in magnitude; infinity if none is known.
    fn of_elements(&self, id: ValueId, depth: usize) -> f64 {
        let known = &self.known[id.index()];
        let bound = known.get().unwrap_or_else(|| self.find(id, depth).unwrap_or(f64::INFINITY));
        known.set(Some(bound));
        bound
    }

    fn find(&self, id: ValueId, depth: usize) -> Option<f64> {
        let fact = &self.graph[id].fact;
        if let Some(dtype) =
            fact.dtype().filter(|dtype| dtype.is_integer() || *dtype == DType::Bool)
        {
            return Some(2f64.powi(dtype.bits() as i32));
        }
        // A narrower float may overflow where the bounds are far from doing so.
        (fact.dtype()? == DType::F32).then_some(())?;
        if let Some(tensor) = fact.tensor_value() {
            let bound = inferry_kernels::largest_magnitude(tensor.as_slice().ok()?);
            return bound.is_finite().then_some(bound.into());
        }
        let node = self.producers[id.index()].filter(|_| depth < DEEPEST_SEARCH)?;
        let of_input = |index| node.input(index).map_or(0.0, |id| self.of_elements(id, depth + 1));
        let bound =
            self.optimizer.registry.get(&node.op).ok()?.magnitude(node, self.graph, &of_input);
        (bound < f64::from(f32::MAX)).then_some(bound)
    }
}
