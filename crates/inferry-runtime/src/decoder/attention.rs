//! Replaces each attention that reads past keys and values with a CachedAttention.

use inferry_ir::{Dim, Fact, Graph, Node, ValueId};
use inferry_tensor::{DType, Tensor};

use super::cache::Layer;
use super::probe::{self, Mask};
use super::refusal;
use crate::optimize::pattern::{of, operands};
use crate::optimize::{ATTENTION_BAND, ATTENTION_PERMS};
use crate::{Engine, Result};

/// Input positions of GroupQueryAttention. CachedAttention has the same inputs up to `PAST`.
const PAST: usize = 7;
const LENGTHS: usize = 9;
const BIAS: usize = 11;

pub(super) struct Attention {
    /// The index of its node in the graph.
    position: usize,
    /// What takes its place, as yet without caches and outputs.
    cached: Node,
    /// The sizes to reshape the result to, unless it is batch x position x feature.
    sizes: Option<Vec<i64>>,
    mask: Mask,
}

struct Finder<'a> {
    graph: &'a Graph,
    engine: &'a Engine,
    producers: Vec<Option<&'a Node>>,
}

pub(super) fn find_all(graph: &Graph, engine: &Engine, context: usize) -> Result<Vec<Attention>> {
    let (finder, mut found) = (Finder { graph, engine, producers: graph.producers() }, Vec::new());
    for (position, node) in graph.nodes.iter().enumerate() {
        let attention = match &*node.op {
            "GroupQueryAttention" => finder.grouped(position, node),
            "FusedAttention" => finder.spelled_out(position, node),
            _ => continue,
        };
        let fault = || refusal(format!("{node} does not attend to a past that is an input"));
        found.push(attention.ok_or_else(fault)?);
    }
    if found.is_empty() {
        return Err(refusal(
            "it has no GroupQueryAttention, and no attention was recognised whose past grows by Concat",
        ));
    }
    let masks = Vec::from_iter(found.iter().map(|attention| attention.mask));
    for (attention, window) in found.iter_mut().zip(probe::windows(graph, engine, &masks, context)?)
    {
        attention.mask.window = window;
    }
    Ok(found)
}

/// Gives each attention an input and an output for its caches, after those that there are.
pub(super) fn replace(graph: &mut Graph, attentions: Vec<Attention>, spans: ValueId) -> Vec<Layer> {
    let (mut attentions, mut layers) = (attentions.into_iter().peekable(), Vec::new());
    for (position, old) in std::mem::take(&mut graph.nodes).into_iter().enumerate() {
        let Some(Attention { mut cached, sizes, mask, .. }) =
            attentions.next_if(|attention| attention.position == position)
        else {
            graph.nodes.push(old);
            continue;
        };
        let name = format!("caches.{}", layers.len());
        let (caches, grown) = (graph.add_input(&name, Fact::default()), graph.add_value(""));
        graph.add_output(&name, grown);
        cached.inputs.resize(PAST, None);
        cached.inputs.extend([Some(caches), Some(spans)]);
        cached.outputs = vec![old.output(0), Some(grown)];
        cached.attrs.set("local_window_size", i64::try_from(mask.window).unwrap_or(-1));
        let reshape = sizes.zip(old.output(0)).map(|(sizes, output)| {
            let (flat, sizes) =
                (graph.add_value(""), graph.add_constant("", Tensor::vector(sizes)));
            let dims = graph[output]
                .fact
                .shape()
                .map(|dims| vec![dims[0].clone(), 1.into(), Dim::unknown()]);
            (graph[flat].fact, cached.outputs[0]) = (Fact::partial(DType::F32, dims), Some(flat));
            Node::new("Reshape", [flat, sizes], [output])
        });
        graph.nodes.push(Node { origin: old.origin, ..cached });
        graph.nodes.extend(reshape);
        layers.push(Layer { window: mask.window, page_bytes: 0 });
    }
    layers
}

impl<'a> Finder<'a> {
    fn grouped(&self, position: usize, node: &Node) -> Option<Attention> {
        (self.is_input(node.input(PAST)?) && self.is_input(node.input(PAST + 1)?)).then_some(())?;
        let attrs = self.engine.registry.get(&node.op).ok()?.attributes(node);
        let mask = Mask {
            bias: node.input(BIAS),
            lengths: node.input(LENGTHS),
            window: attrs.get::<i64>("local_window_size").try_into().unwrap_or(usize::MAX),
        };
        let cached = Node { op: "CachedAttention".into(), ..node.clone() };
        Some(Attention { position, cached, sizes: None, mask })
    }

    /// An attention that was exported as plain ops. A step's sequence axis has length 1, so the
    /// transposes that move only that axis can be dropped.
    fn spelled_out(&self, position: usize, node: &Node) -> Option<Attention> {
        let attrs = self.engine.registry.get(&node.op).ok()?.attributes(node);
        let [q, k, v, output] = ATTENTION_PERMS.map(|perm| attrs.get::<&[i64]>(perm));
        let is_plain = matches!(q, [0, 1, 2, 3] | [0, 2, 1, 3])
            && matches!(output, [0, 1, 2, 3] | [0, 2, 1, 3])
            && [k, v] == [[0, 1, 2, 3]; 2]
            && ATTENTION_BAND.iter().all(|name| node.attrs.get(name).is_none());
        let query = node.input(0).filter(|_| is_plain)?;
        let (heads, width) = (self.size(query, q[1] as usize)?, self.size(query, 3)?);
        let [key, value] = [self.appended(node.input(1)?)?, self.appended(node.input(2)?)?];
        let shared = self.size(key, 1)?;
        let fits = |id| (self.size(id, 1), self.size(id, 3)) == (Some(shared), Some(width));
        (fits(key) && fits(value)).then_some(())?;
        let cached = Node::new("CachedAttention", [query, key, value], [None; 0])
            .with("num_heads", heads)
            .with("kv_num_heads", shared)
            .with("scale", attrs.get::<f32>("scale"));
        let sizes = output.iter().map(|&axis| [0, heads, 1, width][axis as usize]).collect();
        let mask = Mask { bias: Some(node.input(3)?), lengths: None, window: usize::MAX };
        Some(Attention { position, cached, sizes: Some(sizes), mask })
    }

    /// The new keys or values, if `all` is an input with those appended, and its heads perhaps repeated.
    fn appended(&self, all: ValueId) -> Option<ValueId> {
        let concat = self.made_by(self.unrepeated(all).unwrap_or(all), "Concat")?;
        let [past, new] = operands(concat)?;
        let axis = self.engine.registry.get(&concat.op).ok()?.attributes(concat).get::<i64>("axis");
        (matches!(axis, 2 | -2) && self.is_input(past)).then_some(new)
    }

    /// The input of `repeat_kv`, which copies each key or value head for its group of query heads.
    fn unrepeated(&self, id: ValueId) -> Option<ValueId> {
        let expanded = self.made_by(id, "Reshape")?.input(0)?;
        let single = self.made_by(expanded, "Expand")?.input(0)?;
        let source =
            self.made_by(single, "Unsqueeze").or(self.made_by(single, "Reshape"))?.input(0)?;
        let shape = |id: ValueId| self.graph[id].fact.shape();
        let ([batch, heads, keys, width], [_, _, copies, _, _]) =
            (shape(source)?, shape(expanded)?)
        else {
            return None;
        };
        let fits = shape(single)?.iter().eq([batch, heads, &1.into(), keys, width])
            && shape(expanded)?.iter().eq([batch, heads, copies, keys, width])
            && shape(id)?.iter().eq([batch, &(heads.clone() * copies.clone()), keys, width]);
        fits.then_some(source)
    }

    /// Whether the value is an input of the graph, perhaps widened.
    fn is_input(&self, id: ValueId) -> bool {
        let source = self.made_by(id, "Cast").and_then(|cast| cast.input(0));
        self.graph.parameters().contains(&source.unwrap_or(id))
    }

    fn made_by(&self, id: ValueId, op: &str) -> Option<&'a Node> {
        of(self.producers[id.index()]?, op)
    }

    fn size(&self, id: ValueId, axis: usize) -> Option<i64> {
        self.graph[id].fact.shape().filter(|dims| dims.len() == 4)?[axis].value()
    }
}
