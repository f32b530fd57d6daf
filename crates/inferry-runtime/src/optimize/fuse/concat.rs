//! A narrow pointwise convolution of joined channels, as a sum over the parts.

use inferry_ir::{Node, ValueId};
use inferry_tensor::Tensor;

use super::conv::{self, BIAS, RESIDUAL};
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::of;

/// Rewrites `Conv(Concat(a, b), w)` as `Conv(a, w_a) + Conv(b, w_b)`, with no concatenation.
/// That passes over the result once for each part, so it pays if the result is narrow beside them.
pub(super) fn convolve_parts(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "Conv")?);
    let concat = graph.only_by(node.input(0)?, "Concat")?.clone();
    let weights = graph.fact(node.input(1)?).tensor_value()?.clone();
    let (values, &[filters, channels, ref kernel @ ..]) =
        (weights.as_slice::<f32>().ok()?, weights.shape())
    else {
        return None;
    };
    let (axis, last) = (graph.attrs(&concat).get::<i64>("axis"), weights.rank() as i64 - 1);
    let width = |part: ValueId| graph.shape(part)?.last()?.size().filter(|width| *width > 0);
    let widths: Vec<usize> = concat.reads().map(width).collect::<Option<_>>()?;
    let image = |part: ValueId| graph.shape(part).and_then(<[_]>::split_last).map(|(_, rest)| rest);
    let applies = attrs.get::<bool>("channels_last")
        && attrs.get::<i64>("group") == 1
        && (axis == -1 || axis == last)
        && kernel.iter().all(|size| *size == 1)
        && widths.iter().sum::<usize>() == channels
        && concat.reads().all(|part| image(part) == concat.input(0).and_then(image))
        && (1..=channels).contains(&(filters * widths.len()));
    if !applies {
        return None;
    }
    let (mut start, mut sum) = (0, None);
    for (part, width) in concat.reads().zip(widths) {
        let own = values.chunks(channels).flat_map(|filter| &filter[start..start + width]);
        let own = Tensor::from_vec([&[filters, width], kernel].concat(), own.copied().collect());
        let bias = node.input(BIAS).filter(|_| sum.is_none());
        let inputs = vec![Some(part), Some(graph.constant(own.ok()?)), bias];
        let Rewrite::Node(mut packed) = conv::pack(graph, &Node { inputs, ..node.clone() })? else {
            return None;
        };
        packed.inputs[RESIDUAL] = match sum.take() {
            Some(earlier) => Some(graph.emit(earlier)?),
            None => None,
        };
        (start, sum) = (start + width, Some(packed));
    }
    sum.map(Rewrite::Node)
}
