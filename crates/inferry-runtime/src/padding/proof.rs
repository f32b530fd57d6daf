//! Finds the few values, such as positions and masks, that decide whether padding changes the
//! outputs.

use inferry_ir::{Dim, Graph, Node, ValueId};
use inferry_ops::{OpDef, Reads, Registry};

use super::{Claim, Padding};
use crate::optimize::pattern::{of, operands};
use crate::optimize::{ATTENTION_BAND, picked_positions, score_bound};

/// An op that reads a constant of more floats than this is taken to be a layer of the network.
const FEW_WEIGHTS: usize = 1024;

/// No real graph reads one value in more ways. The limit keeps the proof's time linear.
const MOST_CLAIMS: usize = 8;

type Claims = Vec<(ValueId, Claim)>;

/// Works back from the outputs to values that are cheap to compute, such as positions and masks. If
/// padding does not change those, it does not change the outputs. `None` if that cannot be shown.
pub(super) fn premises(graph: &Graph, registry: &Registry) -> Option<Claims> {
    let proof =
        Proof { graph, registry, producers: graph.producers(), costly: costly(graph, registry) };
    let (mut open, mut premises) = (vec![Vec::new(); graph.values.len()], Vec::new());
    let mut add = |open: &mut Vec<Vec<Claim>>, (id, claim): (ValueId, Claim)| {
        let (claims, is_computed) = (&mut open[id.index()], proof.producers[id.index()].is_some());
        if claim.padding != Padding::Any || !is_computed {
            premises.push((id, claim));
        } else if !claims.contains(&claim) {
            claims.push(claim);
        }
        (claims.len() <= MOST_CLAIMS).then_some(())
    };
    for output in &graph.outputs {
        let [batch, rest @ ..] = graph[output.value].fact.shape()? else { return None };
        let has_tokens = rest.first().is_some_and(|dim| dim.value().is_none());
        let claim = Claim::new(Some(0), has_tokens.then_some(1));
        add(&mut open, (output.value, claim)).filter(|_| batch.value().is_none())?;
    }
    let mut unproved = Vec::new();
    for node in graph.nodes.iter().rev() {
        for id in node.writes() {
            for claim in std::mem::take(&mut open[id.index()]) {
                match proof.reduce(node, &claim) {
                    Some(claims) => {
                        claims.into_iter().try_for_each(|claim| add(&mut open, claim))?
                    }
                    None if proof.is_costly(id) => return None,
                    None => unproved.push((id, claim)),
                }
            }
        }
    }
    premises.extend(unproved);
    premises.sort_by_key(|(id, _)| *id);
    premises.dedup_by(|a, b| a == b);
    Some(premises)
}

/// Whether each value comes from a layer of the network, so that it should not be computed twice.
fn costly(graph: &Graph, registry: &Registry) -> Vec<bool> {
    let mut costly = vec![false; graph.values.len()];
    for node in &graph.nodes {
        let is_weights = |id: ValueId| {
            graph[id].fact.tensor_value().is_some_and(|tensor| tensor.len() > FEW_WEIGHTS)
        };
        let is_plain = |op: &OpDef| op.is_elementwise() || op.is_rearrangement();
        let is_layer = registry.get(&node.op).ok().is_none_or(|op| {
            !op.is_deterministic() || (!is_plain(op) && node.reads().any(is_weights))
        });
        let is_costly = is_layer
            || &*node.op == "FusedAttention"
            || node.attrs.graphs().next().is_some()
            || node.reads().any(|id| costly[id.index()]);
        node.writes().for_each(|id| costly[id.index()] = is_costly);
    }
    costly
}

struct Proof<'a> {
    graph: &'a Graph,
    registry: &'a Registry,
    producers: Vec<Option<&'a Node>>,
    costly: Vec<bool>,
}

impl Proof<'_> {
    fn is_costly(&self, id: ValueId) -> bool {
        self.costly[id.index()]
    }

    fn dims(&self, id: ValueId) -> Option<&[Dim]> {
        self.graph[id].fact.shape()
    }

    /// What must hold for earlier values, if a claim is to hold for a node's outputs.
    fn reduce(&self, node: &Node, claim: &Claim) -> Option<Claims> {
        // A band makes a query depend on its own position, which padding at the end does not change.
        let mut unbanded = of(node, "FusedAttention").cloned();
        if let Some(attention) = &mut unbanded {
            ATTENTION_BAND.iter().for_each(|name| _ = attention.attrs.remove(name));
        }
        let mut inputs = self.sliced(unbanded.as_ref().unwrap_or(node), claim)?;
        if self.is_costly(node.writes().next()?) {
            if let Some(claims) = self.weighted_sum(node, &inputs) {
                return Some(claims);
            }
            self.mask_keys(node, &mut inputs)?;
            self.pick_first_token(node, &mut inputs);
            return self.on_variables(node, inputs);
        }
        // A cheap node that reads whole rows, such as a count of the real tokens, is better compared.
        let reads_no_row =
            |(id, claim): &(ValueId, Claim)| self.dims(*id).is_some_and(|dims| claim.covers(dims));
        self.on_variables(node, inputs).filter(|claims| claims.iter().all(reads_no_row))
    }

    /// The claim on each input, from the axes that the op declares independent (`sliced_by`).
    fn sliced(&self, node: &Node, claim: &Claim) -> Option<Vec<Option<Claim>>> {
        let op = self.registry.get(&node.op).ok().filter(|op| op.is_deterministic())?;
        let dims = self.dims(node.writes().next()?)?;
        let mut inputs = vec![Some(Claim::new(None, None)); node.inputs.len()];
        for axis in claim.batch.into_iter().chain(claim.tokens.iter().copied()) {
            let all_reads = op.slicing(node, self.graph, axis)?;
            for (input, reads) in inputs.iter_mut().zip(&all_reads) {
                match (*reads, &mut *input) {
                    (Reads::Whole, _) => {}
                    (Reads::Slice(own), Some(input)) if claim.batch == Some(axis) => {
                        input.batch = Some(own)
                    }
                    (Reads::Slice(own), Some(input)) => input.tokens.push(own),
                    // The sizes do not matter if the slices come from an input, and the rest are numbers.
                    (Reads::Sizes, _)
                        if all_reads.iter().any(|reads| matches!(reads, Reads::Slice(_)))
                            && claim.covers(dims) =>
                    {
                        *input = None
                    }
                    _ => return None,
                }
            }
        }
        Some(inputs)
    }

    /// Drops the claims that hold for a constant. It fails if one would have to vary with the batch.
    fn on_variables(&self, node: &Node, inputs: Vec<Option<Claim>>) -> Option<Claims> {
        let mut claims = Vec::new();
        for (id, claim) in node.inputs.iter().zip(inputs).filter_map(|(id, claim)| id.zip(claim)) {
            match self.graph[id].fact.value() {
                None => claims.push((id, claim)),
                Some(_) => (claim == Claim::new(None, None)).then_some(())?,
            }
        }
        Some(claims)
    }

    /// Attention reads only the real keys and values, if its bias masks the others.
    fn mask_keys(&self, node: &Node, inputs: &mut [Option<Claim>]) -> Option<()> {
        let Some(bias) = of(node, "FusedAttention").and_then(|node| node.input(3)) else {
            return Some(());
        };
        let attrs = self.registry.get(&node.op).ok()?.attributes(node);
        let key_axis = |perm| Some(*attrs.get::<&[i64]>(perm).get(2)? as usize);
        if self.dims(node.input(1)?)?.get(key_axis("k_perm")?)?.value().is_some() {
            return Some(());
        }
        inputs[1].as_mut()?.tokens.push(key_axis("k_perm")?);
        inputs[2].as_mut()?.tokens.push(key_axis("v_perm")?);
        let claim = inputs[3].as_mut().filter(|_| !self.is_costly(bias))?;
        claim.tokens.push(self.dims(bias)?.len().checked_sub(1)?);
        let zeroes_rows = attrs.get("zero_nan_rows") || attrs.get("zero_masked_rows");
        claim.padding = Padding::Masked { score_bound: score_bound(node)?, zeroes_rows };
        Some(())
    }

    /// The first token is a real one in every row.
    fn pick_first_token(&self, node: &Node, inputs: &mut [Option<Claim>]) {
        if let Some((axis, positions)) = picked_positions(node, self.graph, self.registry)
            && positions.iter().all(|position| *position == 0)
            && node
                .input(0)
                .and_then(|id| self.dims(id)?.get(axis))
                .is_some_and(|dim| dim.value().is_none())
            && let Some(claim) = &mut inputs[0]
        {
            claim.tokens.push(axis);
        }
    }

    /// A sum over the tokens reads only the real ones, if it weighs the others by 0.
    fn weighted_sum(&self, node: &Node, inputs: &[Option<Claim>]) -> Option<Claims> {
        let [terms, axes] = operands(of(node, "ReduceSum")?)?;
        let ([axis], dims) = (&self.graph[axes].fact.ints()?[..], self.dims(terms)?) else {
            return None;
        };
        let axis = axis.checked_rem_euclid(dims.len() as i64)? as usize;
        let product =
            of(self.producers[terms.index()]?, "Mul").filter(|_| dims[axis].value().is_none())?;
        let mut claim = inputs[0].clone()?;
        claim.tokens.push(axis);
        let mut factors = self.sliced(product, &claim)?;
        let weights = product.reads().position(|id| !self.is_costly(id))?;
        let own_axis =
            (axis + self.dims(product.input(weights)?)?.len()).checked_sub(dims.len())?;
        let claim =
            factors[weights].as_mut().filter(|claim| claim.tokens.last() == Some(&own_axis))?;
        claim.padding = Padding::Zero;
        self.on_variables(product, factors)
    }
}
