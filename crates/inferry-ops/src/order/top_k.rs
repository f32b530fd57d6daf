//! TopK. NaN is larger than any number, and of equal elements the earlier comes first.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor};

use super::keys::sort_keys;
use crate::error::invalid;
use crate::index::gather_runs;
use crate::numeric::Types;
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    // Any order would do without `sorted`, so the results are always sorted.
    ops.add(
        "TopK(X, K) -> (Values, Indices) {axis: int = -1, largest: int = 1, sorted: int = 1}",
        infer,
        eval,
    )
    .sliced_by(slicing::outside_axis);
}

fn infer(site: &Site) -> [Fact; 2] {
    let dims = site.shape(0).and_then(|dims| {
        let (mut dims, k) = (dims.to_vec(), site.input(1).elements().and_then(|mut k| k.pop()));
        let axis = args::from_either_end(site.attr("axis"), dims.len())?;
        dims[axis] = k.map_or_else(Dim::unknown, args::as_size);
        Some(dims)
    });
    [site.shaped(dims.clone()), Fact::partial(DType::I64, dims)]
}

fn eval(call: &mut Call) -> Result<[Tensor; 2]> {
    Types::Numbers.check(call, 0)?;
    let (x, k) = (call.tensor(0)?, call.int(1)?);
    let axis = args::axis(call.attr("axis"), x.rank())?;
    let (_, size, inner) = args::around_axis(x.shape(), axis);
    let k = usize::try_from(k).ok().filter(|k| *k <= size).ok_or_else(|| {
        invalid!("k is {k}, but must be between 0 and the {size} elements of axis {axis}")
    })?;
    let mut shape = Shape::from_slice(x.shape());
    shape[axis] = k;

    let mut indices = call.memory().uninit(DType::I64, &shape)?;
    let out = indices.as_mut_slice::<i64>()?;
    if !out.is_empty() {
        call.memory().check(2 * k, size_of::<(u64, usize)>())?;
        let (keys, mut best) = (sort_keys(call, x)?, Vec::new());
        let flip = if call.attr("largest") { u64::MAX } else { 0 };
        let blocks = keys.as_slice::<u64>()?.chunks_exact(size * inner);
        for (keys, out) in blocks.zip(out.chunks_exact_mut(k * inner)) {
            for lane in 0..inner {
                smallest(keys[lane..].iter().step_by(inner).map(|key| key ^ flip), k, &mut best);
                let places = out[lane..].iter_mut().step_by(inner);
                places.zip(&best).for_each(|(out, (_, index))| *out = *index as i64);
            }
        }
    }
    let mut next = 0;
    let values = gather_runs(call.memory(), x, &shape, 1, || {
        let place = (next / (k * inner) * size + out[next] as usize) * inner + next % inner;
        next += 1;
        Ok(place)
    })?;
    Ok([values, indices.finish()])
}

/// Leaves the `k` smallest keys in `best`, in order and with their positions, in linear time
/// but for their own sorting. Most keys cost one comparison with the worst that is still kept.
fn smallest(keys: impl Iterator<Item = u64>, k: usize, best: &mut Vec<(u64, usize)>) {
    let keep_best = |best: &mut Vec<(u64, usize)>| {
        let worst = best.select_nth_unstable(k - 1).1.0;
        best.truncate(k);
        worst
    };
    let mut worst = u64::MAX;
    best.clear();
    for (position, key) in keys.enumerate() {
        if key < worst || best.len() < k {
            best.push((key, position));
            if best.len() == 2 * k {
                worst = keep_best(best);
            }
        }
    }
    keep_best(best);
    best.sort_unstable();
}
