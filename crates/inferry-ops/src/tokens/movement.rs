//! MoveTokens: packs, unpacks or repacks a tensor.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, Shape, Tensor};

use super::Selection;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // The positions lie along `axis`. A token that `to` has and `from` lacks becomes zeros. An input
    // that is not packed broadcasts to all sequences, and has no batch at all if `axis` is 0.
    ops.add("MoveTokens(input, from?, to?) -> (output) {axis: int = 1}", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let mut dims = site.shape(0)?.to_vec();
        let axis = args::from_either_end(site.attr("axis"), dims.len())?;
        let packed = [Dim::from(1), Dim::unknown()];
        let [batch, positions] = (if site.has(2) { &packed[..] } else { site.shape(1)? }) else {
            return None;
        };
        (dims[0], dims[axis]) = (batch.clone(), positions.clone());
        Some(dims)
    };
    site.shaped(dims())
}

/// Neighbouring tokens of the output that are neighbours in the input too, or are all missing there.
struct Run {
    /// The batch and the position in the input.
    source: Option<[usize; 2]>,
    len: usize,
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let input = call.tensor(0)?;
    let axis = args::axis(call.attr("axis"), input.rank())?;
    let sizes = [if axis == 0 { 1 } else { input.shape()[0] }, input.shape()[axis]];
    let (from, to) = selections(call, sizes)?;
    let mut shape = Shape::from_slice(input.shape());
    [shape[0], shape[axis]] = to.sizes();
    let (outer, _, width) = args::around_axis(input.shape(), axis);
    let lines = outer.checked_div(sizes[0]).unwrap_or(0);
    let is_same = sizes == from.sizes()
        && (0..to.batches * to.positions).all(|token| from.has(token) == to.has(token));
    if input.is_empty() && shape.contains(&0) || is_same && (lines == 1 || to.batches == 1) {
        return Ok(input.reshape(shape)?);
    }
    let runs = runs(from, to, sizes);
    let mut out = Appender::new(call.memory(), input.dtype(), &shape)?;
    // The sequences of a packed output follow one another within each line.
    for sequences in runs.chunks(if to.flags.is_some() { runs.len().max(1) } else { 1 }) {
        for line in 0..shape[..axis].iter().skip(1).product() {
            for Run { source, len } in sequences.iter().flatten() {
                let Some([batch, position]) = source else {
                    out.append_zeros(len * width)?;
                    continue;
                };
                let start = (batch * lines + line) * sizes[1] + position;
                out.append(input, start * width..(start + len) * width)?;
            }
        }
    }
    Ok(out.finish()?)
}

/// The tokens that the input has, and those that the output gets.
fn selections<'a>(call: &'a Call, sizes: [usize; 2]) -> Result<(Selection<'a>, Selection<'a>)> {
    let to = Selection::read(call, 2)?;
    if call.has(1) {
        let from = Selection::of(call, 1, sizes)?;
        let to = to.unwrap_or(Selection { flags: None, ..from });
        ensure!(
            (from.batches, from.positions) == (to.batches, to.positions),
            "the two selections differ in shape"
        );
        return Ok((from, to));
    }
    let to = to.ok_or_else(|| invalid!("no selection is given"))?;
    let from = Selection { flags: None, ..to };
    ensure!(
        sizes.iter().zip(from.sizes()).all(|(size, full)| [1, full].contains(size)),
        "tokens {sizes:?} do not broadcast to {:?}",
        from.sizes()
    );
    Ok((from, to))
}

/// The runs of each sequence, for an input with this batch and these positions.
fn runs(from: Selection, to: Selection, [batches, positions]: [usize; 2]) -> Vec<Vec<Run>> {
    let mut packed_before = 0;
    let of_sequence = |batch: usize| {
        let mut runs: Vec<Run> = Vec::new();
        for position in 0..to.positions {
            let token = batch * to.positions + position;
            let source = match from.flags {
                Some(flags) => flags[token].then_some([0, packed_before]),
                None => Some([batch % batches, position % positions]),
            };
            packed_before += usize::from(from.has(token));
            let continues =
                |run: &Run| run.source.map(|[batch, at]| [batch, at + run.len]) == source;
            match runs.last_mut() {
                _ if !to.has(token) => {}
                Some(run) if continues(run) => run.len += 1,
                _ => runs.push(Run { source, len: 1 }),
            }
        }
        runs
    };
    (0..to.batches).map(of_sequence).collect()
}
