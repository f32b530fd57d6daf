//! An op's definition: its signature, and what it tells the optimiser about itself.

use std::sync::Arc;

use inferry_ir::{Fact, Graph, Node, Signature};

use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Attributes, InputBounds, Op, Result, Site, magnitude};

pub(crate) type Prepare = dyn Fn(Attributes) -> Result<Arc<dyn Op>> + Send + Sync;
type SlicingRule = dyn Fn(&Site, OutputAxis) -> Slicing + Send + Sync;

/// Whether a node should work with the channels of its first input last, which its attribute
/// `channels_last` then says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// It must stay as it is.
    Fixed,
    /// It works as well either way, so it takes the layout that its input has.
    Follows,
    /// It is so much faster with the channels last that this is worth a transpose.
    ChannelsLast,
}

/// An op's signature, how to make it ready for a node, and its properties.
///
/// Declare properties on what [`Registry::add`](crate::Registry::add) returns. The optimiser trusts
/// them, so claim only what always holds. An op that declares none is computed as it stands.
///
/// ```
/// use inferry_ops::{Registry, Site};
///
/// let mut ops = Registry::default();
/// ops.add("Keep(x) -> (y)", Site::like_input, |call| call.take(0)).elementwise();
/// assert!(ops.get("Keep")?.is_elementwise());
/// # Ok::<(), inferry_ops::Error>(())
/// ```
#[derive(Clone)]
pub struct OpDef {
    pub(crate) signature: Arc<Signature>,
    pub(crate) prepare: Arc<Prepare>,
    /// Whether it is known to keep no input beyond its results.
    pub(crate) is_builtin: bool,
    deterministic: bool,
    elementwise: bool,
    rearranges: bool,
    takes_epilogue: bool,
    activation: fn(Attributes) -> Option<&'static str>,
    layout: fn(&Site) -> Layout,
    slicing: Option<Arc<SlicingRule>>,
    mixes_rows: fn(Attributes) -> bool,
    magnitude: fn(&Site, InputBounds) -> f64,
}

/// Declaring properties.
impl OpDef {
    pub(crate) fn new(signature: Signature, prepare: Arc<Prepare>) -> OpDef {
        OpDef {
            signature: Arc::new(signature),
            prepare,
            is_builtin: false,
            deterministic: true,
            elementwise: false,
            rearranges: false,
            takes_epilogue: false,
            activation: |_| None,
            layout: |_| Layout::Fixed,
            slicing: None,
            mixes_rows: |_| false,
            magnitude: |_, _| f64::INFINITY,
        }
    }

    /// The op may give other results on the same inputs, so it is never folded or merged.
    pub fn nondeterministic(&mut self) -> &mut OpDef {
        self.deterministic = false;
        self
    }

    /// Each output element depends only on the inputs' elements at its own place, after
    /// broadcasting. That makes the op row-wise and token-wise, and indifferent to layout.
    pub fn elementwise(&mut self) -> &mut OpDef {
        self.elementwise = true;
        self.sliced_by(slicing::broadcast)
    }

    /// Each row of the outputs, along axis 0, comes from the same row of the inputs with these
    /// names, and from the whole of the others. Requests may then be joined into one batch.
    ///
    /// # Panics
    /// If the signature has no input of such a name.
    pub fn row_wise(&mut self, inputs: &[&str]) -> &mut OpDef {
        self.sliced_alike(inputs, |_, axis| axis == 0)
    }

    /// The op works on each vector along the last axis of the inputs with these names by itself, as
    /// a dense layer does, and reads the whole of the others. Tokens may then be skipped too.
    ///
    /// # Panics
    /// If the signature has no input of such a name.
    pub fn token_wise(&mut self, inputs: &[&str]) -> &mut OpDef {
        self.sliced_alike(inputs, |rank, axis| axis + 1 < rank)
    }

    /// The general form of [`row_wise`](Self::row_wise) and [`token_wise`](Self::token_wise). For
    /// an axis of the outputs, `rule` says what one slice along it reads of each input. It gives
    /// `None` if a slice depends on the others, on their number, or on its own position.
    pub fn sliced_by(
        &mut self,
        rule: impl Fn(&Site, OutputAxis) -> Option<Vec<Reads>> + Send + Sync + 'static,
    ) -> &mut OpDef {
        self.slicing = Some(Arc::new(rule));
        self
    }

    /// With attributes for which `when` holds, the op takes statistics over a whole batch.
    pub fn mixes_rows(&mut self, when: fn(Attributes) -> bool) -> &mut OpDef {
        self.mixes_rows = when;
        self
    }

    /// The op is a product that can finish its sums while they are in cache. It has the inputs
    /// `bias` and `residual` at positions 2 and 3, and the attributes `activation` and `parameters`.
    pub(crate) fn takes_epilogue(&mut self) -> &mut OpDef {
        self.takes_epilogue = true;
        self
    }

    /// The op is the activation that `name` gives, which an epilogue can apply.
    pub(crate) fn activation(
        &mut self,
        name: fn(Attributes) -> Option<&'static str>,
    ) -> &mut OpDef {
        self.activation = name;
        self
    }

    /// The op has the attribute `channels_last`, and `rule` says when to set it.
    pub(crate) fn layout(&mut self, rule: fn(&Site) -> Layout) -> &mut OpDef {
        self.layout = rule;
        self
    }

    /// The op only moves, drops or repeats the elements of its first input.
    pub fn rearranges(&mut self) -> &mut OpDef {
        self.rearranges = true;
        self.bounded_by(magnitude::of_first)
    }

    /// `rule` gives a number that no element of the outputs exceeds in magnitude.
    pub fn bounded_by(&mut self, rule: fn(&Site, InputBounds) -> f64) -> &mut OpDef {
        self.magnitude = rule;
        self
    }

    /// The named inputs have the outputs' slices, along the axes that `admits` for their rank.
    fn sliced_alike(&mut self, names: &[&str], admits: fn(usize, usize) -> bool) -> &mut OpDef {
        let position = |name: &&str| {
            let found = self.signature.inputs.iter().position(|input| input.name == *name);
            found.unwrap_or_else(|| panic!("{} has no input {name:?}", self.signature.name))
        };
        let inputs: Vec<usize> = names.iter().map(position).collect();
        self.sliced_by(move |site, axis| {
            let has_axis = |&input: &usize| {
                let rank = site.input(input).rank();
                rank.is_some_and(|rank| axis.index < rank && admits(rank, axis.index))
            };
            inputs.iter().filter(|input| site.has(**input)).all(has_axis).then_some(())?;
            slicing::reading(site, inputs.iter().map(|&input| (input, Reads::Slice(axis.index))))
        })
    }
}

/// What the optimiser asks. A node must fit the op's signature, and belong to the graph that comes
/// with it.
#[doc(hidden)]
impl OpDef {
    /// What the op takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// A node's attributes, with this op's defaults behind them.
    pub fn attributes<'a>(&'a self, node: &'a Node) -> Attributes<'a> {
        Attributes { given: &node.attrs, signature: &self.signature }
    }

    /// Whether the inputs and attributes determine the results.
    pub fn is_deterministic(&self) -> bool {
        self.deterministic
    }

    /// Whether it was declared [`elementwise`](Self::elementwise).
    pub fn is_elementwise(&self) -> bool {
        self.elementwise
    }

    /// Whether it only [`rearranges`](Self::rearranges) its first input.
    pub fn is_rearrangement(&self) -> bool {
        self.rearranges
    }

    /// Whether it can apply a bias, a residual and an activation to its sums.
    pub fn has_epilogue(&self) -> bool {
        self.takes_epilogue
    }

    /// The name under which an epilogue can apply the node.
    pub fn as_activation(&self, node: &Node) -> Option<&'static str> {
        (self.activation)(self.attributes(node))
    }

    /// Where the node wants its channels. One that has them last already stays so.
    pub fn preferred_layout(&self, node: &Node, graph: &Graph) -> Layout {
        if self.signature.attr("channels_last").is_none()
            || self.attributes(node).get("channels_last")
        {
            return Layout::Fixed;
        }
        self.at_site(node, graph, self.layout)
    }

    /// Whether the node takes statistics over a whole batch.
    pub fn is_mixing_rows(&self, node: &Node) -> bool {
        (self.mixes_rows)(self.attributes(node))
    }

    /// What one slice along `axis` of the node's outputs reads of each input, if the slices are
    /// computed independently.
    pub fn slicing(&self, node: &Node, graph: &Graph, axis: usize) -> Option<Vec<Reads>> {
        let rule = self.slicing.as_ref().filter(|_| self.deterministic)?;
        let dims = graph[node.writes().next()?].fact.shape()?;
        if axis >= dims.len() || self.is_mixing_rows(node) {
            return None;
        }
        let reads = self.at_site(node, graph, |site| rule(site, OutputAxis { index: axis, dims }));
        reads.filter(|reads| reads.len() == node.inputs.len())
    }

    /// A number that no element of the node's outputs exceeds in magnitude; infinity if none is known.
    pub fn magnitude(&self, node: &Node, graph: &Graph, inputs: InputBounds) -> f64 {
        let bound = self.at_site(node, graph, |site| (self.magnitude)(site, inputs));
        if bound.is_nan() { f64::INFINITY } else { bound }
    }

    fn at_site<T>(&self, node: &Node, graph: &Graph, ask: impl FnOnce(&Site) -> T) -> T {
        let inputs: Vec<Option<&Fact>> =
            node.inputs.iter().map(|id| id.map(|id| &graph[id].fact)).collect();
        let wanted: Vec<bool> = node.outputs.iter().map(Option::is_some).collect();
        ask(&Site { attrs: self.attributes(node), inputs: &inputs, wanted: &wanted })
    }
}
