//! A graph under construction, with its inputs and the values that all layers share.

use std::collections::HashMap;
use std::sync::Arc;

use inferry_ir::{Attr, Dim, Fact, Graph, Node, Origin, Output, Value, ValueId};
use inferry_proto::nd4j::architecture::Weights as Names;
use inferry_tensor::{DType, Tensor};

use super::{BATCH, SEQUENCE, TOTAL};
use crate::Result;
use crate::checkpoint::Architecture;
use crate::checkpoint::scope::{Scope, Settings};
use crate::checkpoint::weights::Weights;

pub(super) struct Network<'a, 'f> {
    scope: &'a Scope<'a>,
    pub(super) architecture: &'a Architecture,
    pub(super) names: &'a Names,
    /// Those of the layer that is being built.
    pub(super) settings: Settings<'a>,
    /// What the names of that layer's modules start with.
    pub(super) layer_prefix: String,
    /// The length of each token's vector.
    pub(super) width: usize,
    pub(super) weights: &'a mut Weights<'f>,
    pub(super) ids: ValueId,
    pub(super) mask: ValueId,
    /// The input with each token's position, if the graph continues from a past.
    pub(super) position_ids: Option<ValueId>,
    pub(super) graph: Graph,
    /// Of the nodes that are being added.
    origin: Option<Arc<Origin>>,
    /// What has been computed or read once, by a description of it.
    shared: HashMap<String, ValueId>,
}

impl<'a, 'f> Network<'a, 'f> {
    pub(super) fn new(
        scope: &'a Scope<'a>,
        names: &'a Names,
        weights: &'a mut Weights<'f>,
        has_past: bool,
    ) -> Result<Self> {
        let (mut graph, settings) = (Graph::default(), scope.at(0));
        let ids = graph.add_input("input_ids", token_input());
        let masked = [BATCH, if has_past { TOTAL } else { SEQUENCE }].map(Dim::named);
        let mask = graph.add_input("attention_mask", Fact::tensor(DType::I64, masked));
        let position_ids = has_past.then(|| graph.add_input("position_ids", token_input()));
        Ok(Network {
            scope,
            architecture: scope.architecture,
            names,
            settings,
            layer_prefix: String::new(),
            width: settings.size(scope.architecture.width())?,
            weights,
            ids,
            mask,
            position_ids,
            graph,
            origin: None,
            shared: HashMap::new(),
        })
    }

    pub(super) fn enter_layer(&mut self, layer: usize) -> Result<()> {
        self.settings = self.scope.at(layer);
        self.layer_prefix = self.settings.name(self.names.layer())?.unwrap_or_default();
        Ok(())
    }

    pub(super) fn leave_layers(&mut self) {
        self.settings = self.scope.at(0);
        self.layer_prefix.clear();
    }

    /// Runs `build` on modules that belong to no layer.
    pub(super) fn outside_layer<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let prefix = std::mem::take(&mut self.layer_prefix);
        let built = build(self);
        self.layer_prefix = prefix;
        built
    }

    /// Says what messages should call the nodes from here on.
    pub(super) fn describe(&mut self, block: &str, module: &str) {
        let framework = self.architecture.model_type.as_str().into();
        self.origin = Some(Arc::new(Origin { framework, op: block.into(), name: module.into() }));
    }

    /// Adds an input with an integer for each token.
    pub(super) fn input(&mut self, name: &str) -> ValueId {
        self.graph.add_input(name, token_input())
    }

    pub(super) fn constant(&mut self, value: impl Into<Value>) -> ValueId {
        self.graph.add_constant("", value)
    }

    pub(super) fn int(&mut self, value: i64) -> ValueId {
        self.constant(Tensor::scalar(value))
    }

    pub(super) fn rename(&mut self, id: ValueId, name: &str) {
        self.graph[id].name = name.into();
    }

    pub(super) fn op<const N: usize>(
        &mut self,
        op: &str,
        inputs: [impl Into<Option<ValueId>>; N],
    ) -> ValueId {
        self.op_with(op, inputs, [])
    }

    pub(super) fn op_with<const N: usize, const A: usize>(
        &mut self,
        op: &str,
        inputs: [impl Into<Option<ValueId>>; N],
        attrs: [(&str, Attr); A],
    ) -> ValueId {
        let output = self.graph.add_value("");
        let mut node = Node::new(op, inputs, [output]);
        while node.inputs.last() == Some(&None) {
            node.inputs.pop();
        }
        self.graph.nodes.push(Node {
            attrs: attrs.into_iter().collect(),
            origin: self.origin.clone(),
            ..node
        });
        output
    }

    /// An op whose second input is a list of sizes or axes.
    pub(super) fn op_on_ints(&mut self, op: &str, input: ValueId, ints: &[i64]) -> ValueId {
        let ints = self.constant(Tensor::vector(ints));
        self.op(op, [input, ints])
    }

    pub(super) fn scaled(&mut self, input: ValueId, factor: f64) -> ValueId {
        if factor == 1.0 {
            return input;
        }
        let factor = self.constant(Tensor::scalar(factor as f32));
        self.op("Mul", [input, factor])
    }

    pub(super) fn cast(&mut self, input: ValueId, dtype: DType) -> ValueId {
        self.op_with("Cast", [input], [("to", dtype.into())])
    }

    pub(super) fn transposed(&mut self, input: ValueId, perm: &[i64]) -> ValueId {
        self.op_with("Transpose", [input], [("perm", perm.to_vec().into())])
    }

    /// The value that `build` gave when it was first asked for by this `key`.
    pub(super) fn once(
        &mut self,
        key: &str,
        build: impl FnOnce(&mut Self) -> Result<ValueId>,
    ) -> Result<ValueId> {
        if let Some(id) = self.shared.get(key) {
            return Ok(*id);
        }
        let id = build(self)?;
        self.shared.insert(key.into(), id);
        Ok(id)
    }

    /// A vector that counts the tokens from 0.
    pub(super) fn positions(&mut self) -> Result<ValueId> {
        self.once("positions", |network| {
            let (shape, zero, one) =
                (network.op("Shape", [network.ids]), network.int(0), network.int(1));
            let length = network.op("Gather", [shape, one]);
            Ok(network.op("Range", [zero, length, one]))
        })
    }

    /// The position of each token, as a matrix of one row or of one for each sequence.
    pub(super) fn token_positions(&mut self) -> Result<ValueId> {
        if let Some(given) = self.position_ids {
            return Ok(given);
        }
        let counted = self.positions()?;
        Ok(self.op_on_ints("Unsqueeze", counted, &[0]))
    }

    /// Whether each token is a real one, and not padding.
    pub(super) fn is_real(&mut self) -> Result<ValueId> {
        self.once("is real", |network| Ok(network.cast(network.mask, DType::Bool)))
    }

    /// 1 for a real token and 0 for padding, in a shape that multiplies the tokens' vectors.
    pub(super) fn token_weights(&mut self) -> Result<ValueId> {
        let is_real = self.is_real()?;
        let weights = self.cast(is_real, DType::F32);
        Ok(self.op_on_ints("Unsqueeze", weights, &[2]))
    }

    /// 1 for each token that has another id than `id`, and 0 for the rest.
    pub(super) fn differs_from(&mut self, id: usize) -> ValueId {
        let id = self.int(id as i64);
        let is_same = self.op("Equal", [self.ids, id]);
        let differs = self.op("Not", [is_same]);
        self.cast(differs, DType::I64)
    }

    pub(super) fn finish<const N: usize>(
        mut self,
        name: &str,
        value: ValueId,
        dims: [Dim; N],
    ) -> Graph {
        let declared = Fact::tensor(DType::F32, dims);
        self.graph.outputs.insert(0, Output { name: name.into(), value, declared });
        self.graph
    }
}

fn token_input() -> Fact {
    Fact::tensor(DType::I64, [BATCH, SEQUENCE].map(Dim::named))
}
